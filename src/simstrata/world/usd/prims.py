"""Opens USD stages, and reads their geometry and materials as shapes."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pxr import Ar, Sdf, Tf, Usd, UsdGeom, UsdShade, UsdUtils

from simstrata.assets.meshes.images import CLEAR_OPACITY, to_texture, with_alpha, within_budget
from simstrata.assets.meshes.polygons import triangulate
from simstrata.geometry.mesh import Mesh, make_mesh
from simstrata.geometry.poses import Array, as_pose, as_vector, from_matrix
from simstrata.geometry.primitives import primitive_mesh
from simstrata.render.colors import to_srgb
from simstrata.scene import Material, Shape, Texture
from simstrata.utils.errors import InputError, Notice

TIME = Usd.TimeCode.EarliestTime()
NO_SHADOW = "primvars:doNotCastShadows"
"""Omniverse's attribute for turning off a prim's shadow."""
REFLECTANCE = 0.08
"""The reflectance at normal incidence of a surface whose `specular` is 1."""
MAX_TEXELS = 1024 * 1024
"""The texel budget of each texture."""

_ALONG = {"X": np.array([(0, 0, 1), (1, 0, 0), (0, 1, 0)]), "Y": np.array([(0, 1, 0), (0, 0, 1), (1, 0, 0)])}
"""Rotations that take z to a primitive's axis."""


@contextmanager
def open_usd_stage(path: Path, without: str | None = None) -> Iterator[Any]:
    """Open a stage with the prim `without` deactivated, and keep USD's warnings off the terminal.

    A damaged file or a missing reference raises an `InputError`.
    """
    quiet = UsdUtils.CoalescingDiagnosticDelegate()
    try:
        layer = Sdf.Layer.Find(str(path))
        if layer:  # USD would keep what the file held before.
            layer.Reload(force=True)
        stage = Usd.Stage.Open(str(path))
        if without and stage.GetPrimAtPath(without):
            with Usd.EditContext(stage, stage.GetSessionLayer()):
                stage.GetPrimAtPath(without).SetActive(False)
        errors = stage.GetCompositionErrors()
        if errors := [error for error in errors if not (without and error.rootSite.path.HasPrefix(without))]:
            raise InputError(
                f"{path} lacks parts: {' '.join(str(errors[0]).split())[:300]} "
                "Nothing is fetched: collect or flatten the stage first."
            )
        yield stage
    except Tf.ErrorException as error:
        raise InputError(f"Cannot read {path}: it is damaged, cut short or not USD.") from error
    finally:
        quiet.TakeUncoalescedDiagnostics()


def open_image(file: Any) -> Image.Image:
    """Open the image at an asset path, which may lie inside a USDZ package."""
    asset = Ar.GetResolver().OpenAsset(Ar.ResolvedPath(file.resolvedPath))
    return Image.open(io.BytesIO(asset.Read(asset.GetSize(), 0)))


def descendants(prim: Any) -> Any:
    """Return an iterator over a prim and its descendants, including those inside instances."""
    return iter(Usd.PrimRange(prim, Usd.TraverseInstanceProxies()))


def is_rendered(prim: Any) -> bool:
    """Return whether a prim is visible and has the default or render purpose."""
    image = UsdGeom.Imageable(prim)
    return bool(
        image.ComputeVisibility(TIME) != "invisible" and image.ComputePurpose() in ("default", "render")
    )


def rigid_part(matrix: Array) -> Array:
    """Return a transform (4, 4) without its scale and shear."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    left[:, 2] *= np.sign(np.linalg.det(left @ right))
    rigid = matrix.copy()
    rigid[:3, :3] = left @ right
    return rigid


class ShapeReader:
    """Reads geometric prims as shapes, converting each mesh, material and texture once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._transforms = UsdGeom.XformCache(TIME)
        self._meshes: dict[Any, list[tuple[Mesh, Any]]] = {}
        self._materials: dict[Any, Material] = {}
        self._textures: dict[str, Texture | None] = {}
        self._left_out: dict[str, str] = {}

    def world_from(self, prim: Any) -> Array:
        """Return a prim's world transform (4, 4), for column vectors."""
        return np.array(self._transforms.GetLocalToWorldTransform(prim)).T

    def shapes(self, prim: Any, matrix: Array) -> list[Shape]:
        """Convert a geometric prim to shapes. `matrix` (4, 4) is its transform in its link's frame."""
        if abs(np.linalg.det(matrix[:3, :3])) < 1e-30:
            return []
        shadow = not (prim.HasAttribute(NO_SHADOW) and prim.GetAttribute(NO_SHADOW).Get())
        if prim.IsA(UsdGeom.Mesh):
            key = (prim.GetPrimInPrototype() if prim.IsInstanceProxy() else prim).GetPath()
            if key not in self._meshes:
                self._meshes[key] = self._read_mesh(prim)
            looks = [
                (m, self._material(prim.GetChild(part) if part else prim, prim))
                for m, part in self._meshes[key]
            ]
            return [_placed("mesh", np.ones(3), mesh, matrix, look, shadow) for mesh, look in looks]
        if (primitive := _primitive(prim)) is None:
            self._left_out.setdefault(f"prims of type {prim.GetTypeName()}", str(prim.GetPath()))
            return []
        turned = matrix.copy()
        axis = prim.GetAttribute("axis")
        turned[:3, :3] = matrix[:3, :3] @ _ALONG.get(axis.Get() if axis else "Z", np.eye(3))
        return [_placed(*primitive, turned, self._material(prim, prim), shadow)]

    def report(self) -> None:
        """Issue a notice for each kind of content that was left out."""
        for what, example in self._left_out.items():
            warnings.warn(
                f"{self._path.name}: {what}, such as {example}, are left out.", Notice, stacklevel=2
            )

    def _read_mesh(self, prim: Any) -> list[tuple[Mesh, str]]:
        """Read a mesh prim as one mesh per material subset, each with the subset's name or ""."""
        usd = UsdGeom.Mesh(prim)
        points, counts, indices = (
            np.array(attribute.Get(TIME) or [])
            for attribute in (
                usd.GetPointsAttr(),
                usd.GetFaceVertexCountsAttr(),
                usd.GetFaceVertexIndicesAttr(),
            )
        )
        if not (len(points) and (counts >= 3).any()):
            return []
        if counts.sum() != len(indices) or not 0 <= indices.min() <= indices.max() < len(points):
            raise InputError(f"{self._path}: the faces of {prim.GetPath()} do not fit its points.")
        if not np.isfinite(points).all():
            raise InputError(f"{self._path}: some points of {prim.GetPath()} are not finite.")
        faces, corners = triangulate(points[indices], counts)
        corners = corners[:, ::-1] if usd.GetOrientationAttr().Get() == "leftHanded" else corners
        places = {"faceVarying": corners, "uniform": faces[:, None].repeat(3, 1), "constant": 0 * corners}

        def at_corners(values: Any, interpolation: str) -> Array | None:
            where = places.get(interpolation, indices[corners])
            return np.array(values)[where] if values and where.max() < len(values) else None

        variables = UsdGeom.PrimvarsAPI(prim)
        own = variables.GetPrimvar("normals")
        normals = (usd.GetNormalsAttr().Get(TIME), usd.GetNormalsInterpolation())
        shading = at_corners(*((own.ComputeFlattened(TIME), own.GetInterpolation()) if own else normals))
        pairs = (
            v
            for v in variables.GetPrimvarsWithValues()
            if v.GetTypeName().type == Sdf.ValueTypeNames.Float2Array.type
        )
        st = min(pairs, key=lambda variable: variable.GetPrimvarName() != "st", default=None)
        uvs = None if st is None else at_corners(st.ComputeFlattened(TIME), st.GetInterpolation())
        parts = np.full(len(counts), "", dtype=object)
        for subset in UsdShade.MaterialBindingAPI(prim).GetMaterialBindSubsets():
            parts[np.isin(np.arange(len(counts)), subset.GetIndicesAttr().Get(TIME) or [])] = (
                subset.GetPrim().GetName()
            )
        meshes = []
        for part in dict.fromkeys(parts[faces]):
            mine = parts[faces] == part
            used, triangles = np.unique(indices[corners[mine]], return_inverse=True)
            flipped = None if uvs is None else uvs[mine] * (1, -1) + (0, 1)
            mesh = make_mesh(
                points[used], triangles.reshape(-1, 3), None if shading is None else shading[mine], flipped
            )
            meshes.append(
                (mesh.smoothed() if shading is None else mesh.transformed(np.eye(3)).with_creases(), part)
            )
        return meshes

    def _material(self, bound: Any, prim: Any) -> Material:
        material = UsdShade.MaterialBindingAPI(bound).ComputeBoundMaterial()[0]
        if not material:
            colors = UsdGeom.Gprim(prim).GetDisplayColorAttr().Get(TIME)
            return Material(color=_srgb(np.mean(colors, axis=0)) if colors else (0.7, 0.7, 0.7))
        source = material.GetPrim()
        key = (source.GetPrimInPrototype() if source.IsInstanceProxy() else source).GetPath()
        if key not in self._materials:
            shader = material.ComputeSurfaceSource()[0] or material.ComputeSurfaceSource("mdl")[0]
            self._materials[key] = self._read_shader(shader) if shader else Material(color=(0.7, 0.7, 0.7))
        return self._materials[key]

    def _read_shader(self, shader: Any) -> Material:
        """Convert a UsdPreviewSurface, or the equivalent inputs of Omniverse's OmniPBR, to a material."""
        color, reader = _input(shader, "diffuseColor", "diffuse_color_constant")
        file = _input(reader, "file")[0] if reader else _input(shader, "diffuse_texture")[0]
        image = self._image(file) if file else None
        texture = image and Texture(image.pixels)
        if texture:
            color = (reader and _input(reader, "scale")[0]) or (1, 1, 1)
        linear = np.array((0.45,) * 3 if color is None else color)[:3]
        glow = _input(shader, "emissiveColor")[0]
        rough, metal = (
            _input(shader, *n)[0] for n in (("roughness", "reflection_roughness_constant"), ("metallic",))
        )
        ior = max(_input(shader, "ior")[0] or 1.5, 1)
        material = Material(
            specular=min(round(((ior - 1) / (ior + 1)) ** 2 / REFLECTANCE, 4), 1),
            color=_srgb(linear),
            texture=texture,
            roughness=float(np.clip(0.5 if rough is None else rough, 0, 1)),
            metallic=float(np.clip(metal or 0, 0, 1)),
            emission=max(max(glow) / max(linear.max(), 1e-3), 0) if glow else 0,
        )
        return self._with_opacity(material, shader)

    def _with_opacity(self, material: Material, shader: Any) -> Material:
        """Add a UsdPreviewSurface's opacity, which cuts holes if it has a threshold, or else is blended."""
        opacity, reader = _input(shader, "opacity")
        file = _input(reader, "file")[0] if reader else None
        if file and (image := self._image(file)):
            channel = shader.GetInput("opacity").GetValueProducingAttributes()[0].GetBaseName()
            index = {"g": 1, "b": 2, "a": 3}.get(channel, 0)
            opacity = (_input(reader, "scale")[0] or (1, 1, 1, 1))[index]
            alpha = image.alpha if index == 3 else image.pixels[..., index]
            material = (
                material if alpha is None else material.changed(texture=with_alpha(material.texture, alpha))
            )
        elif opacity is None or opacity >= 1:
            return material
        threshold = _input(shader, "opacityThreshold")[0]
        if not threshold:
            return material.changed(alpha_mode="blend", opacity=np.clip(opacity or CLEAR_OPACITY, 0, 1))
        return material.changed(alpha_mode="mask", opacity=np.clip(opacity, 0, 1), alpha_cutoff=threshold)

    def _image(self, file: Any) -> Texture | None:
        name = file.resolvedPath or file.path
        if name not in self._textures:
            try:
                with open_image(file) as image:
                    self._textures[name] = within_budget(to_texture(image), MAX_TEXELS)
            except (AttributeError, OSError, RuntimeError, ValueError):
                self._textures[name] = None
                self._left_out.setdefault("textures that are missing or cannot be read", file.path)
        return self._textures[name]


def _input(shader: Any, *names: str) -> tuple[Any, Any]:
    """Return (value, None) for the first of these inputs that is set, or (None, shader) if connected."""
    for given in filter(None, map(shader.GetInput, names)):
        for source in given.GetValueProducingAttributes():
            is_output = UsdShade.Output.IsOutput(source)
            return (None, UsdShade.Shader(source.GetPrim())) if is_output else (source.Get(TIME), None)
    return None, None


def _srgb(linear: Array) -> tuple[float, float, float]:
    return as_vector(to_srgb(linear).round(4))


def _primitive(prim: Any) -> tuple[str, Array, Mesh | None] | None:
    """Return a primitive's kind, size and mesh with its axis along z, or None for other prim types."""

    def get(name: str) -> float:
        return float(prim.GetAttribute(name).Get(TIME))

    kind = prim.GetTypeName()
    if kind in ("Cube", "Sphere"):
        return (
            ("box", np.full(3, get("size") / 2), None)
            if kind == "Cube"
            else ("ellipsoid", np.full(3, get("radius")), None)
        )
    if kind in ("Cylinder", "Capsule", "Cone"):
        size = np.array([get("radius"), get("radius"), get("height") / 2])
        return (
            ("mesh", size, primitive_mesh("cone", (1, 1, 1))[0])
            if kind == "Cone"
            else (kind.lower(), size, None)
        )
    if kind == "Plane":
        sides = (
            (get("length"), get("width"))
            if prim.GetAttribute("axis").Get() == "Y"
            else (get("width"), get("length"))
        )
        return "plane", np.array([*sides, 0]) / 2, None
    return None


def _placed(kind: str, size: Array, mesh: Mesh | None, matrix: Array, look: Material, shadow: bool) -> Shape:
    """Return a transformed shape. Scale or shear that its size cannot express is baked into a mesh."""
    rigid = rigid_part(matrix)
    stretch = rigid[:3, :3].T @ matrix[:3, :3]
    scale = np.diag(stretch)
    round_axes = {"cylinder": 2, "capsule": 3}.get(kind, 1)
    is_plain = scale.min() > 0 and np.abs(stretch - np.diag(scale)).max() < 1e-6 * scale.max()
    if is_plain and np.ptp(scale[:round_axes]) < 1e-6 * scale.max():
        size = size * scale
    else:
        unit, own = (mesh, size) if mesh else primitive_mesh(kind, as_vector(size))
        kind = "mesh"
        size = np.ones(3)
        mesh = unit.transformed(stretch * own)
    if look.texture and mesh and mesh.uvs is None:
        look = look.changed(mapping="planar")
    fields = {"kind": kind, "size": as_vector(size), "pose": as_pose(from_matrix(rigid)), "mesh": mesh}
    return Shape.model_validate(fields | {"link": "", "material": look, "casts_shadow": shadow})
