"""Where attempts start."""

from typing import TypeAlias

from simstrata.scene import Scene

Starts: TypeAlias = dict[str, list[float]]
"""The first pose of each robot and object."""


def start_poses(scene: Scene) -> Starts:
    movers = (entity.name for entity in scene.entities if entity.role != "background")
    return {name: [round(value, 5) for value in scene.link(name).pose] for name in movers}
