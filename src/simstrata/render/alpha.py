"""What a surface's alpha does to it: the rules that every renderer and the ray caster share."""

from simstrata.geometry.mesh import Mesh
from simstrata.scene import Material

SOLID, MASKED, BLENDED = range(3)

MIN_BLENDED_ALPHA = 0.02
"""A blended surface has a hole where its texture's and vertex colours' alpha is below this."""
SHADOW_ALPHA = 0.501
"""The alpha from which a blended surface casts a shadow in the rasterisers."""
_ROUNDING = 1e-5
"""An alpha that equals the cutoff stays solid, however its interpolation rounds."""


def alpha_varies(material: Material, mesh: Mesh | None) -> bool:
    """Return whether a texture's or vertex colours' alpha has an effect on the surface."""
    return material.alpha_mode != "opaque" and _least_share(material, mesh) < 1


def hole_cutoff(material: Material) -> float:
    """Return the alpha below which the surface has a hole."""
    if material.alpha_mode == "blend":
        return MIN_BLENDED_ALPHA * (material.opacity or 1.0)
    return material.alpha_cutoff - _ROUNDING if material.alpha_mode == "mask" else 0.0


def has_holes(material: Material, mesh: Mesh | None) -> bool:
    """Return whether any part of the surface may be a hole."""
    if material.alpha_mode == "opaque":
        return False
    return material.opacity * _least_share(material, mesh) < hole_cutoff(material)


def alpha_kind(material: Material, mesh: Mesh | None) -> int:
    """Return `BLENDED` for a surface that can be seen through, `MASKED` for one with holes, or `SOLID`."""
    if material.alpha_mode == "blend" and material.opacity * _least_share(material, mesh) < 1:
        return BLENDED
    return MASKED if has_holes(material, mesh) else SOLID


def is_too_clear_for_shadows(material: Material) -> bool:
    """Return whether the rasterisers let all light through the surface."""
    return material.alpha_mode == "blend" and material.opacity < SHADOW_ALPHA


def _least_share(material: Material, mesh: Mesh | None) -> float:
    """Return a lower bound of the texture's alpha times the vertex colours' alpha."""
    share = 1.0 if material.texture is None else material.texture.least_alpha
    return share if mesh is None or mesh.colors is None else share * float(mesh.colors[..., 3].min())
