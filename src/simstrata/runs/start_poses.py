"""The start poses of an attempt."""

from typing import TypeAlias

from simstrata.scene import Scene

StartPoses: TypeAlias = dict[str, list[float]]
"""The initial pose of each robot and object, by name."""


def start_poses(scene: Scene) -> StartPoses:
    """Return the initial pose of each robot and object in a scene, rounded to five decimals."""
    movers = (entity.name for entity in scene.entities if entity.role != "background")
    return {name: [round(value, 5) for value in scene.link(name).pose] for name in movers}
