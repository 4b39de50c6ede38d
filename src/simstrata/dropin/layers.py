"""Every layer of one frame of a user's simulation."""

from collections.abc import Mapping

import numpy as np

from simstrata.geometry.mesh import face_normals
from simstrata.geometry.poses import Array
from simstrata.render.classic.draw_list import DrawList
from simstrata.render.classic.painter import Painter
from simstrata.render.classic.store import Store
from simstrata.render.cpu.lanes import LANES
from simstrata.render.frames import COLOR_LAYERS
from simstrata.scene import ROLES, Entity, Link, Scene
from simstrata.utils.errors import InputError, unknown_name_error


class Layers:
    """One frame's layers, from `Renderer.layers`. Its methods are those of `Episode`, with no camera or row.

    Attributes:
        entities: The robots, objects and background entities, by name.
        links: Their links, by name.
        classes: The class names, indexed by the ids of `semantics`. The first is "", for nothing.
    """

    def __init__(
        self,
        outline: Scene,
        colors: Mapping[str, Array],
        painter: Painter,
        store: Store,
        drawn: DrawList,
        part_links: Array,
        labelled: Array,
    ) -> None:
        self.entities: dict[str, Entity] = {entity.name: entity for entity in outline.entities}
        self.links: dict[str, Link] = {link.name: link for link in outline.links}
        self.classes: list[str] = outline.classes
        self._outline = outline
        self._colors = colors
        height, width, _ = colors["composite"].shape

        def draw(chosen: Array) -> tuple[Array, Array]:
            canvas = painter.labels(store, drawn.parts, chosen, drawn.view)
            ids = canvas.ids[:height, :width]
            return ids, np.where(ids > 0, drawn.view.depth(canvas.closeness[:height, :width]), np.float32(0))

        ids, self._depth = draw(labelled)
        counts = drawn.parts["packet_count"][: len(part_links)]
        owners = np.concatenate([[-1], np.repeat(np.arange(len(counts)), counts)]).take(ids // LANES)
        self._link_ids = np.append(part_links, np.uint16(0)).take(owners)
        self._normals = _normals(store, drawn, owners, ids)
        part_entities = outline.link_entities()[part_links[labelled]]
        alone = [entity for entity in outline.entities if entity.role != "background"]
        self._alone = {entity.name: draw(labelled[part_entities == entity.id])[1] for entity in alone}
        self._background = draw(labelled[~np.isin(part_entities, [entity.id for entity in alone])])[1]

    def rgb(self, layer: str = "composite") -> Array:
        """Return a colour layer.

        Args:
            layer: "composite", "robot_only", "object_only" or "background_only".

        Returns:
            The image, (H, W, 3) uint8.
        """
        if layer not in self._colors:
            raise unknown_name_error("colour layer", layer, COLOR_LAYERS)
        return self._colors[layer].copy()

    def depth(self, entity: str | None = None) -> Array:
        """Return a depth image.

        Args:
            entity: A robot, an object or a role, seen as if alone. None is the whole scene.

        Returns:
            Depth along the camera's z axis in metres, or 0 for nothing, (H, W) float32.
        """
        if entity is None:
            return self._depth.copy()
        if entity in self.entities and entity not in self._alone:
            choices = ", ".join([*self._alone, *ROLES])
            raise InputError(
                f"{entity!r} is part of the background and is not drawn alone. Choices: {choices}."
            )
        nearest = np.zeros_like(self._depth)
        for member in self._members(entity):
            own = self._alone.get(member.name, self._background)
            np.copyto(nearest, own, where=(own > 0) & ((nearest == 0) | (own < nearest)))
        return nearest

    def mask(self, entity: str, amodal: bool = False) -> Array:
        """Return an entity's mask.

        Args:
            entity: An entity's name or a role.
            amodal: Include the occluded parts, as if the entity were alone.

        Returns:
            The mask, (H, W) bool.
        """
        if amodal:
            return self.depth(entity) > 0
        return np.isin(self.instances(), [member.id for member in self._members(entity)])

    def link_ids(self) -> Array:
        """Return the visible link's id, or 0 for nothing, (H, W) uint16."""
        return self._link_ids.copy()

    def instances(self) -> Array:
        """Return the visible entity's id, or 0 for nothing, (H, W) uint16."""
        return self._outline.link_entities().take(self._link_ids)

    def semantics(self) -> Array:
        """Return the visible entity's class as an index into `classes`, (H, W) uint16."""
        return self._outline.link_classes().take(self._link_ids)

    def normals(self) -> Array:
        """Return face normals in the camera's frame, facing it, or 0 for nothing, (H, W, 3) float32."""
        return self._normals.copy()

    def _members(self, entity: str) -> list[Entity]:
        if entity in self.entities:
            return [self.entities[entity]]
        if entity not in ROLES:
            raise unknown_name_error("entity or role", entity, [*self.entities, *ROLES])
        return [member for member in self.entities.values() if member.role == entity]


def _normals(store: Store, drawn: DrawList, owners: Array, ids: Array) -> Array:
    """Return each pixel's face normal, given its part and its triangle's id."""
    shown, first, inverse = np.unique(ids, return_index=True, return_inverse=True)
    parts = drawn.parts[owners.ravel()[first[shown > 0]]]
    triangles = shown[shown > 0] - parts["first_id"]
    corners = store.corners[parts["first_packet"] + triangles // LANES, triangles % LANES, :, :3]
    poses = drawn.view.camera_from_world[:3, :3] @ parts["world_from_mesh"]
    points = (
        corners @ poses[..., :3].transpose(0, 2, 1)
        + poses[:, None, :, 3]
        + drawn.view.camera_from_world[:3, 3]
    )
    normals = np.zeros((len(shown), 3), dtype=np.float32)
    faces = face_normals(points)
    away = faces[:, 2] if drawn.view.is_orthographic else (faces * points[:, 0]).sum(1)
    normals[shown > 0] = np.where(away[:, None] > 0, -faces, faces)
    return normals.take(inverse.reshape(ids.shape), axis=0)
