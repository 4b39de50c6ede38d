"""The model of a rigid object: visual meshes, collision parts, mass and stable poses."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstrata.assets.meshes.hulls import mass_properties
from simstrata.assets.meshes.stable_poses import RestingPose, most_upright, resting_poses
from simstrata.assets.meshes.surface import Surface
from simstrata.geometry.mesh import Mesh
from simstrata.geometry.poses import Array
from simstrata.scene import Shape

DEFAULT_DENSITY = 500.0
"""The density of the collision parts in kg/m³, assumed when an object's mass is unknown."""


@dataclass(frozen=True)
class Geometry:
    """The meshes and mass read from an object file, before preparation."""

    surfaces: list[Surface]
    solids: tuple[Mesh, ...] = ()
    """The collision meshes, if they differ from the visual ones."""
    mass: float | None = None
    centre_of_mass: Array | None = None

    def transformed(self, linear: Array) -> "Geometry":
        """Return a copy rotated or scaled by a matrix (3, 3), with the same mass."""
        surfaces = [(mesh.transformed(linear), material) for mesh, material in self.surfaces]
        centre = None if self.centre_of_mass is None else linear @ self.centre_of_mass
        return Geometry(surfaces, tuple(mesh.transformed(linear) for mesh in self.solids), self.mass, centre)


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """A rigid object. Its origin is the centre of its bounding box, and z is up as it normally stands."""

    key: str
    """Its id, such as "ycb/013_apple" or "builtin/apple". Grasps are stored under this key."""
    category: str
    """The semantic class of its entities."""
    label: str
    """Its name in language prompts."""
    shapes: tuple[Shape, ...]
    """The visual meshes, unscaled and in the object's frame. Their `link` is a placeholder."""
    parts: tuple[Array, ...]
    """The vertices (n, 3) of each convex collision part."""
    mass: float
    centre_of_mass: Array
    inertia: Array
    """The inertia tensor (3, 3) about the centre of mass, in kg m²."""
    bounds: Array
    """The lowest and highest corner (2, 3) of its bounding box, in metres."""
    resting: tuple[RestingPose, ...]
    """Its stable poses, likeliest first."""
    upright: RestingPose
    """The stable pose nearest to how it normally stands."""
    source: str
    """Where it came from, for `meta.json`. A stand-in says what it stands in for."""
    notes: tuple[str, ...] = ()
    """Notes on what was repaired or assumed during preparation."""

    @cached_property
    def digest(self) -> str:
        """A hash of its geometry, parts and mass."""
        digest = hashlib.sha256(repr(self.mass).encode())
        for array in (*(mesh.vertices[mesh.faces] for mesh, _ in self.surfaces), *self.parts):
            digest.update(repr(array.shape).encode() + array.tobytes())
        return digest.hexdigest()[:24]

    @property
    def surfaces(self) -> list[Surface]:
        """The mesh and material of each shape."""
        return [(shape.mesh, shape.material) for shape in self.shapes if shape.mesh is not None]

    @property
    def size(self) -> Array:
        """The side lengths of its bounding box, in metres."""
        size: Array = self.bounds[1] - self.bounds[0]
        return size


def make_model(
    key: str,
    surfaces: Sequence[Surface],
    parts: Sequence[Array],
    mass: float | None,
    *,
    category: str,
    label: str,
    source: str,
    centre_of_mass: Array | None = None,
) -> ObjectModel:
    """Build an object from surfaces and convex parts in one frame.

    This centres them, and computes the mass properties and stable poses.
    """
    low, high = bounds_of(surfaces)
    middle = (low + high) / 2
    parts = [np.asarray(part - middle, dtype=np.float64) for part in parts]
    volume, centre, inertia = mass_properties(parts)
    centre = centre if centre_of_mass is None else centre_of_mass - middle
    mass = float(f"{DEFAULT_DENSITY * volume:.3g}") if mass is None else float(mass)
    resting = resting_poses(np.concatenate(parts), centre)
    shapes = tuple(
        Shape(link="object", kind="mesh", mesh=mesh.transformed(offset=-middle), material=material)
        for mesh, material in surfaces
    )
    bounds = np.stack([low, high]) - middle
    upright = most_upright(resting)
    return ObjectModel(
        key,
        category,
        label,
        shapes,
        tuple(parts),
        mass,
        centre,
        mass * inertia,
        bounds,
        resting,
        upright,
        source,
    )


def bounds_of(surfaces: Sequence[Surface]) -> Array:
    """Return the lowest and highest corner (2, 3) of the surfaces' bounding box."""
    points = np.concatenate([mesh.vertices for mesh, _ in surfaces]).astype(np.float64)
    return np.stack([points.min(0), points.max(0)])
