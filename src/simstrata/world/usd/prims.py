"""Opens USD stages, and reads their geometry and materials as shapes."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pxr import Sdf, Tf, Usd, UsdGeom, UsdShade, UsdUtils

from simstrata.assets.meshes.polygons import triangulate
from simstrata.geometry.mesh import Mesh, make_mesh
from simstrata.geometry.poses import Array, as_pose, as_vector, from_matrix
from simstrata.geometry.primitives import primitive_mesh
from simstrata.scene import Material, Shape
from simstrata.utils.errors import InputError, Notice
from simstrata.world.usd.materials import BoundMaterial, ShaderReader, srgb
from simstrata.world.usd.splines import SPLINE_TYPES, spline_mesh

TIME = Usd.TimeCode.EarliestTime()
NO_SHADOW = "primvars:doNotCastShadows"
"""Omniverse's attribute for turning off a prim's shadow."""
ONE_SIDED = "singleSided"
"""Omniverse's attribute for hiding a prim's back faces. Like Omniverse, simstrata ignores `doubleSided`."""

_GREY = Material(color=(0.7, 0.7, 0.7))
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
        self._meshes: dict[Any, list[tuple[Mesh, str]]] = {}
        self._materials: dict[Any, BoundMaterial] = {}
        self._shaders = ShaderReader(self._note_missing)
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
            subsets = (
                subset.GetPrim() for subset in UsdShade.MaterialBindingAPI(prim).GetMaterialBindSubsets()
            )
            bound = {"": self._material(prim, prim)} | {s.GetName(): self._material(s, prim) for s in subsets}
            source = prim.GetPrimInPrototype() if prim.IsInstanceProxy() else prim
            key = (source.GetPath(), *(one[1:] for one in bound.values()))
            if key not in self._meshes:
                self._meshes[key] = self._read_mesh(prim, bound)
            return [
                _placed("mesh", np.ones(3), mesh, matrix, bound[part].material, shadow)
                for mesh, part in self._meshes[key]
            ]
        if prim.GetTypeName() in SPLINE_TYPES:
            return self._spline_shapes(prim, matrix, shadow)
        if (primitive := _primitive(prim)) is None:
            self._left_out.setdefault(f"prims of type {prim.GetTypeName()}", str(prim.GetPath()))
            return []
        turned = matrix.copy()
        axis = prim.GetAttribute("axis")
        turned[:3, :3] = matrix[:3, :3] @ _ALONG.get(axis.Get() if axis else "Z", np.eye(3))
        return [_placed(*primitive, turned, self._material(prim, prim).material, shadow)]

    def report(self) -> None:
        """Issue a notice for each kind of content that was left out."""
        for what, example in self._left_out.items():
            warnings.warn(
                f"{self._path.name}: {what}, such as {example}, are left out.", Notice, stacklevel=2
            )

    def _spline_shapes(self, prim: Any, matrix: Array, shadow: bool) -> list[Shape]:
        try:
            mesh = spline_mesh(prim)
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(
                f"{self._path}: cannot read the {prim.GetTypeName()} {prim.GetPath()}: {error}. Convert it "
                "to a mesh, or hide it."
            ) from error
        if mesh is None:
            self._left_out.setdefault("curves and patches that have no width or points", str(prim.GetPath()))
            return []
        return [_placed("mesh", np.ones(3), mesh, matrix, self._material(prim, prim).material, shadow)]

    def _note_missing(self, file: str) -> None:
        self._left_out.setdefault("textures that are missing or cannot be read", file)

    def _read_mesh(self, prim: Any, bound: dict[str, BoundMaterial]) -> list[tuple[Mesh, str]]:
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
        normals_primvar = variables.GetPrimvar("normals")
        normals = (usd.GetNormalsAttr().Get(TIME), usd.GetNormalsInterpolation())
        shading = at_corners(
            *(
                (normals_primvar.ComputeFlattened(TIME), normals_primvar.GetInterpolation())
                if normals_primvar
                else normals
            )
        )
        pairs = (
            v
            for v in variables.GetPrimvarsWithValues()
            if v.GetTypeName().type == Sdf.ValueTypeNames.Float2Array.type
        )
        st = min(pairs, key=lambda variable: variable.GetPrimvarName() != "st", default=None)

        def read(variable: Any) -> Array | None:
            return (
                at_corners(variable.ComputeFlattened(TIME), variable.GetInterpolation()) if variable else None
            )

        @cache
        def per_corner(uvs: tuple[str, ...], colors: str, opacities: str) -> list[Array | None]:
            """Return the normals, both UV sets and the vertex colours that a material reads."""
            sets = [read((name and variables.FindPrimvarWithInheritance(name)) or st) for name in uvs or [""]]
            sets = [None if part is None else part[..., :2] * (1, -1) + (0, 1) for part in (*sets, None)[:2]]
            rgba = np.ones((*corners.shape, 4)) if colors or opacities else None
            for name, channels in ((colors, np.s_[..., :3]), (opacities, np.s_[..., 3:])):
                if (
                    rgba is not None
                    and name
                    and (values := read(variables.FindPrimvarWithInheritance(name))) is not None
                ):
                    rgba[channels] = np.atleast_3d(values)[..., :3]
            return [shading, *sets, rgba]

        parts = np.full(len(counts), "", dtype=object)
        for subset in UsdShade.MaterialBindingAPI(prim).GetMaterialBindSubsets():
            parts[np.isin(np.arange(len(counts)), subset.GetIndicesAttr().Get(TIME) or [])] = (
                subset.GetPrim().GetName()
            )
        meshes = []
        for part in dict.fromkeys(parts[faces]):
            in_part = parts[faces] == part
            used, triangles = np.unique(indices[corners[in_part]], return_inverse=True)
            others = (None if values is None else values[in_part] for values in per_corner(*bound[part][1:]))
            mesh = make_mesh(points[used], triangles.reshape(-1, 3), *others)
            meshes.append(
                (mesh.smoothed() if shading is None else mesh.transformed(np.eye(3)).with_creases(), part)
            )
        return meshes

    def _material(self, target: Any, prim: Any) -> BoundMaterial:
        material = UsdShade.MaterialBindingAPI(target).ComputeBoundMaterial()[0]
        if material:
            source = material.GetPrim()
            key = (source.GetPrimInPrototype() if source.IsInstanceProxy() else source).GetPath()
            if key not in self._materials:
                shader = material.ComputeSurfaceSource()[0] or material.ComputeSurfaceSource("mdl")[0]
                self._materials[key] = self._shaders.read(shader) if shader else BoundMaterial(_GREY)
        bound = self._materials[key] if material else _displayed(prim)
        if prim.HasAttribute(ONE_SIDED) and prim.GetAttribute(ONE_SIDED).Get():
            return bound._replace(material=bound.material.changed(double_sided=False))
        return bound


def _displayed(prim: Any) -> BoundMaterial:
    """Return the material of a prim that has only display colours and opacities."""
    colors = np.array(UsdGeom.Gprim(prim).GetDisplayColorAttr().Get(TIME) or [])
    opacities = np.clip(UsdGeom.Gprim(prim).GetDisplayOpacityAttr().Get(TIME) or [1.0], 0, 1)
    material = _GREY.changed(alpha_mode="blend") if opacities.min() < 1 else _GREY
    if prim.IsA(UsdGeom.Mesh) and len(colors) and (np.ptp(colors, axis=0).any() or np.ptp(opacities)):
        return BoundMaterial(material.changed(color=(1, 1, 1)), (), "displayColor", "displayOpacity")
    color = srgb(colors.mean(0)) if len(colors) else material.color
    return BoundMaterial(material.changed(color=color, opacity=opacities.mean()))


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


def _placed(
    kind: str, size: Array, mesh: Mesh | None, matrix: Array, material: Material, shadow: bool
) -> Shape:
    """Return a transformed shape. Scale or shear that its size cannot express is baked into a mesh."""
    rigid = rigid_part(matrix)
    stretch = rigid[:3, :3].T @ matrix[:3, :3]
    scale = np.diag(stretch)
    round_axes = {"cylinder": 2, "capsule": 3}.get(kind, 1)
    is_plain = scale.min() > 0 and np.abs(stretch - np.diag(scale)).max() < 1e-6 * scale.max()
    if is_plain and np.ptp(scale[:round_axes]) < 1e-6 * scale.max():
        size = size * scale
    else:
        unit, mesh_scale = (mesh, size) if mesh else primitive_mesh(kind, as_vector(size))
        kind = "mesh"
        size = np.ones(3)
        mesh = unit.transformed(stretch * mesh_scale)
    if mesh is None or mesh.uvs2 is None:
        maps = {name: used.changed(uv_set=0) for name, used in material.maps().items() if used.uv_set}
        material = (
            material.changed(**maps) if maps else material
        )  # The colour texture always has the first set.
    if material.textures() and mesh and mesh.uvs is None:
        material = material.changed(mapping="planar")
    fields = {"kind": kind, "size": as_vector(size), "pose": as_pose(from_matrix(rigid)), "mesh": mesh}
    return Shape.model_validate(fields | {"link": "", "material": material, "casts_shadow": shadow})
