"""CPU rendering for one camera. Only what has changed since its last frame is rendered again."""

from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from simstrata.geometry.poses import Array, invert
from simstrata.render.cpu import memory
from simstrata.render.cpu.ambient_occlusion import pair_offsets
from simstrata.render.cpu.antialias import Antialiaser
from simstrata.render.cpu.blending import MAX_LAYERS, Blender
from simstrata.render.cpu.bvh import flat_hierarchy
from simstrata.render.cpu.labels import fill_depth, fill_link_ids, fill_normals
from simstrata.render.cpu.lanes import LANES, SQUARE
from simstrata.render.cpu.lighting import TILE, resolve_colors
from simstrata.render.cpu.shading import new_sheet, shade
from simstrata.render.cpu.shadow_maps import ShadowMap
from simstrata.render.cpu.shadows import ShadowReceiver
from simstrata.render.cpu.stage import SceneState, ShapeGroup
from simstrata.render.cpu.tables import BLOCK_BITS
from simstrata.render.cpu.visibility import Raster, Rasteriser, Rect
from simstrata.render.frames import ROLE_LAYERS, Frame, Patch
from simstrata.scene import ROLES, Camera, Role

T = TypeVar("T")

BORDER = 3
"""The number of empty pixels around an entity, into which anti-aliasing may spread."""

# A fixed camera shades its background once, so it can afford more than a moving one.
FIXED_PROBES, MOVING_PROBES = 8, 2
"""The maximum texture samples per pixel for anisotropic filtering, for fixed and moving cameras."""
FIXED_PAIRS, MOVING_PAIRS, ENTITY_PAIRS = 48, 12, 20
"""Ambient occlusion sample pairs: for a fixed and a moving camera's background, and for robots and
objects.
"""


class Shaded(NamedTuple):
    """One role, shaded as if it were alone in the scene."""

    raster: Raster
    receiver: ShadowReceiver
    terms: Array
    lit: Array


class View:
    """Renders one camera's layers from a `SceneState`, caching the intermediate results."""

    def __init__(self, stage: SceneState, camera: Camera) -> None:
        self._stage = stage
        self._camera = camera
        self._projection = Rasteriser(stage.tables)
        # Whole groups of pixels across and whole pairs of rows down; the overhang is cropped later.
        width, height = -(-camera.width // LANES) * LANES, max(camera.height + camera.height % 2, SQUARE)
        self._frame = (0, 0, width - 1, height - 1)
        self._smoother = Antialiaser(width, height)
        self._pose = np.zeros((4, 4))
        fixed = camera.link is None
        environment = stage.scene.environment
        self._probes = FIXED_PROBES if fixed else MOVING_PROBES
        self._pairs = dict.fromkeys(ROLES, pair_offsets(ENTITY_PAIRS, camera.fy))
        self._pairs["background"] = pair_offsets(FIXED_PAIRS if fixed else MOVING_PAIRS, camera.fy)
        self._ambient = np.array(
            [environment.ambient_up, environment.ambient_down], dtype=np.float32
        ).T.copy()
        self._sheet = new_sheet()
        self._kept: dict[Hashable, tuple[Hashable, Any]] = {}

    def render(self, layers: Collection[str]) -> Frame:
        self._aim()
        stage = self._stage
        colors = {layer: self._alone(role) for role, layer in ROLE_LAYERS.items() if layer in layers}
        labels: dict[str, Any] = {}
        if "composite" in layers or "ids" in layers or "normals" in layers:
            # These start from the background's raster, so they are drawn before others are laid over it.
            transparent = self._with_transparent(ROLES) if "ids" in layers or "normals" in layers else []
            with self._composed("composite" in layers) as scene:
                if "composite" in layers:
                    colors["composite"] = Patch(0, 0, self._smoother.smooth(self._blended(scene, ROLES)))
                if transparent:
                    scene = scene.copy()
                    for raster in transparent:
                        raster.lay_over(scene)
                if "ids" in layers:
                    labels["link_ids"] = Patch(0, 0, np.empty(scene.closeness.shape, dtype=np.uint16))
                    fill_link_ids(stage.tables, scene.planes[1], labels["link_ids"].pixels)
                if "normals" in layers:
                    labels["normals"] = self._normals(scene)
        if "depth" in layers:
            labels["background_depth"] = self._depth(stage.groups["background"][0])
            labels["entity_depths"] = {
                g.name: self._depth(g) for role in ROLES[:2] for g in stage.groups[role]
            }
        return Frame(self._camera, colors, **labels)

    def surfaces(self, role: Role | None, with_transparent: bool) -> tuple[Array, Array]:
        """Return each pixel's shape index (or -1) and normal, for one role or, with None, for all."""
        self._aim()
        raster = Raster.covering(self._frame)
        roles: tuple[Role, ...] = (role,) if role else ("background", *ROLES[:2])
        for each in roles:
            if own := self._merged(each):
                own.lay_over(raster)
        for own in self._with_transparent(roles) if with_transparent else ():
            own.lay_over(raster)
        ids = Patch(0, 0, raster.planes[1]).whole(self._camera)
        shapes = np.where(ids > 0, self._stage.tables.block_shapes[ids >> BLOCK_BITS], -1)
        return shapes, self._normals(raster).whole(self._camera)

    def _keep(self, name: Hashable, version: Hashable, make: Callable[[], T]) -> T:
        """Return the value cached under `name`, recomputing it if its version has changed."""
        if name not in self._kept or self._kept[name][0] != version:
            self._kept.pop(name, None)
            self._kept[name] = version, make()
        return cast(T, self._kept[name][1])

    def _aim(self) -> None:
        pose = self._stage.camera_pose(self._camera)
        if np.array_equal(pose, self._pose):
            return
        self._kept.clear()
        self._pose = pose
        intrinsics = self._camera.intrinsics
        self._view = intrinsics @ invert(pose)[:3]
        self._world_from_clip = pose.copy()
        self._world_from_clip[:3, :3] = pose[:3, :3] @ np.linalg.inv(intrinsics)

    def _window(self, shapes: Array) -> Rect | None:
        """Return the rectangle around some shapes, with a border, or None if they are out of view."""
        frame = self._frame
        rect = self._projection.extent(shapes, self._stage.links, self._view, self._camera.near, frame)
        if rect is None:
            return None
        left = max(int(rect[0]) - BORDER, 0)
        top = max(int(rect[1]) - BORDER, 0) & -2
        return left, top, min(int(rect[2]) + BORDER, frame[2]), min(int(rect[3]) + BORDER | 1, frame[3])

    def _drawn(self, group: ShapeGroup) -> Raster | None:
        """Rasterise a group's opaque shapes, or return None if it is out of view.

        The raster has room for its transparent shapes too. The background's fills the frame.
        """

        def draw() -> Raster | None:
            where = (self._stage.links, self._view, self._camera.near)
            if group is self._stage.groups["background"][0]:
                return self._projection.draw(self._stage.background(), *where, self._frame)
            if (rect := self._window(group.shapes)) is None:
                return None
            return self._projection.draw(flat_hierarchy(group.shapes), *where, rect)

        return self._keep(("drawn", group), group.version, draw)

    def _nearest(self, group: ShapeGroup) -> Raster | None:
        """Rasterise a group's nearest surfaces, transparent or not. Labels follow these."""

        def draw() -> Raster | None:
            if (opaque := self._drawn(group)) is None:
                return None
            raster = opaque.copy()
            where = (self._stage.links, self._view, self._camera.near)
            self._projection.draw_transparent(raster, group.transparent, *where)
            return raster

        return (
            self._keep(("nearest", group), group.version, draw)
            if len(group.transparent)
            else self._drawn(group)
        )

    def _with_transparent(self, roles: Collection[Role]) -> list[Raster]:
        """Return the nearest surfaces of each of these roles' groups that has transparent shapes."""
        groups = (group for role in roles for group in self._stage.groups[role] if len(group.transparent))
        return [raster for group in groups if (raster := self._nearest(group))]

    def _blended(self, opaque: Raster, roles: Collection[Role]) -> Array:
        """Return a shaded raster's planes, with these roles' transparent surfaces blended over them."""
        stage = self._stage
        if not stage.has_transparency or (rect := self._window(shapes := stage.transparent(roles))) is None:
            return opaque.planes
        blender = Blender(opaque, rect)
        shadows = [shadow for role in roles for shadow in stage.shadows(role)]
        for _ in range(MAX_LAYERS):
            layer = blender.new_layer()
            self._projection.draw_transparent(
                layer, shapes, stage.links, self._view, self._camera.near, blender.limit
            )
            if not (covered := layer.planes[1] > 0).any():
                break
            layer.planes[0] *= covered
            alphas = memory.empty(covered.shape, np.float32)
            self._shade(layer, self._pairs["object"], False, shadows, alphas)
            blender.add(layer, alphas)
        return blender.blended()

    def _merged(self, role: Role) -> Raster | None:
        def merge() -> Raster | None:
            rasters = [raster for group in self._stage.groups[role] if (raster := self._drawn(group))]
            if len(rasters) < 2:
                return rasters[0] if rasters else None
            lefts, tops, rights, bottoms = zip(*(raster.rect for raster in rasters), strict=True)
            merged = Raster.covering((min(lefts), min(tops), max(rights), max(bottoms)))
            for raster in rasters:
                raster.lay_over(merged)
            return merged

        return self._keep(("merged", role), self._stage.version(role), merge)

    def _lights(self) -> Array:
        lights = self._stage.lights.copy()
        lights["position"], lights["direction"] = self._stage.lights_from(self._pose)
        return lights

    def _shaded(self, role: Role) -> Shaded | None:
        """Shade a role with only its own shadows. This fills in its raster's colours."""

        def make() -> Shaded | None:
            stage = self._stage
            raster = self._merged(role)
            if raster is None:
                return None
            sky = role == "background" and stage.scene.environment.sky is not None
            has_details = any(group.has_details for group in stage.groups[role])
            alphas = memory.empty(raster.closeness.shape, np.float32) if has_details else None
            return self._shade(raster, self._pairs[role], sky, stage.shadows(role), alphas)

        return self._keep(("shaded", role), self._stage.version(role), make)

    def _shade(
        self, raster: Raster, pairs: Array, sky: bool, shadows: list[ShadowMap], alphas: Array | None
    ) -> Shaded:
        """Fill in a raster's colours. Surfaces with details need `alphas`, which is filled in too."""
        lights = self._keep("lights", self._stage.light_version, self._lights)
        terms = memory.empty((1 + int(lights["term"].max(initial=0)), *raster.closeness.shape), np.int32)
        if not sky:
            terms.fill(0)
        shade(
            self._stage.tables,
            self._projection.placed,
            lights,
            self._ambient,
            self._world_from_clip.astype(np.float32),
            self._probes,
            pairs,
            sky,
            raster.x,
            raster.y,
            raster.closeness,
            raster.planes[1],
            terms,
            self._sheet,
            alphas,
        )
        receiver = ShadowReceiver(raster, self._world_from_clip)
        lit = np.full(terms[1:].shape, 255, dtype=np.uint8)
        receiver.darken(shadows, terms, lit)
        resolve_colors(terms, lit, receiver.occupied | sky, raster.planes[2])
        return Shaded(raster, receiver, terms, lit)

    def _alone(self, role: Role) -> Patch:
        def make() -> Patch:
            shaded = self._shaded(role)
            if shaded is None:
                return Patch(0, 0, np.zeros((0, 0), dtype=np.int32))
            raster = shaded.raster
            return Patch(raster.x, raster.y, self._smoother.smooth(self._blended(raster, [role])))

        return self._keep(("alone", role), self._stage.version(role), make)

    def _other_shadows(self, role: Role) -> tuple[Array, Array, Array]:
        """Return `resolve_colors` arguments to recolour a role where the other roles' shadows fall."""
        shaded = cast(Shaded, self._shaded(role))
        lit = shaded.lit.copy()
        maps = [shadow for other in ROLES if other != role for shadow in self._stage.shadows(other)]
        return shaded.terms, lit, shaded.receiver.darken(maps, shaded.terms, lit)

    @contextmanager
    def _composed(self, with_color: bool) -> Iterator[Raster]:
        """Yield all roles composited into the background's raster, and restore that raster afterwards."""
        scene = cast(Raster, self._merged("background"))
        saved = list[tuple[Array, Array]]()
        try:
            if with_color:
                terms, lit, tiles = self._other_shadows("background")
                if len(rows := np.flatnonzero(tiles.any(1))):
                    part = scene.planes[2, rows[0] * TILE : (rows[-1] + 1) * TILE]
                    saved.append((part, part.copy()))
                    resolve_colors(terms, lit, tiles, scene.planes[2])
            for role in ROLES[:2]:
                if (raster := self._merged(role)) is None:
                    continue
                colors = raster.planes[2]
                if with_color:
                    terms, lit, tiles = self._other_shadows(role)
                    resolve_colors(terms, lit, tiles, colors := colors.copy())
                part = scene.planes[:, raster.y :, raster.x :][:, : len(colors), : colors.shape[1]]
                saved.append((part, part.copy()))
                raster.lay_over(scene, colors)
            yield scene
        finally:
            for part, before in reversed(saved):
                part[...] = before

    def _depth(self, group: ShapeGroup) -> Patch:
        def make() -> Patch:
            raster = self._nearest(group)
            if raster is None:
                return Patch(0, 0, np.zeros((0, 0), dtype=np.float32))
            depth = memory.empty(raster.closeness.shape, np.float32)
            fill_depth(raster.closeness, depth)
            return Patch(raster.x, raster.y, depth)

        return self._keep(("depth", group), group.version, make)

    def _normals(self, scene: Raster) -> Patch:
        normals = memory.empty((3, *scene.closeness.shape), np.float32)
        rotation = np.ascontiguousarray(self._pose[:3, :3].T, dtype=np.float32)
        shown = (scene.closeness, scene.planes[1])
        above = np.full(normals.shape[2], -1, dtype=np.int32)
        fill_normals(self._stage.tables, self._projection.placed, rotation, *shown, above, normals)
        return Patch(0, 0, normals.transpose(1, 2, 0))
