"""A world that is ready to be stepped."""

from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from simstrata.assets.model import ObjectModel
from simstrata.errors import unknown
from simstrata.geometry.poses import Array
from simstrata.scene import Scene
from simstrata.world.mechanisms import Mechanism
from simstrata.world.mobile import Mobile
from simstrata.world.robots import Arm, PlacedRobot
from simstrata.world.sites.placing import PlacedSite


@dataclass(frozen=True)
class CompiledWorld:
    """The model that engines and planners are built from, and the scene that describes it."""

    model: mujoco.MjModel
    scene: Scene
    start: Array
    """The model's `qpos` at the start."""
    robots: dict[str, PlacedRobot]
    link_bodies: Array
    """The body of each link."""
    geom_links: Array
    """The link id of each geom."""
    joints: Array
    """The model's joint for each of the scene's."""
    sources: dict[str, str]
    """By entity, where its model came from if it was not generated."""
    objects: dict[str, ObjectModel]
    """By entity, the models that were added with `World.add_object`."""
    mechanisms: tuple[Mechanism, ...]
    welds: dict[tuple[str, str], int]
    """The model's equality for each pair of links that a mechanism may weld."""
    details: dict[str, Any]
    """What `meta.json` records of how this world was drawn."""
    built_masses: Array
    """Each body's, before any randomising. Grasps are searched for these, so that one search serves a run."""
    site: PlacedSite | None = None
    """Its pieces are the scene's last links. They belong to the world's body, but have poses of their own."""

    def mobile(self, name: str) -> Mobile:
        """The wheeled or legged robot of that name."""
        if not isinstance(robot := self.robots.get(name), Mobile):
            raise unknown("mobile robot", name, (n for n, r in self.robots.items() if isinstance(r, Mobile)))
        return robot

    def arm(self, name: str) -> Arm:
        """The arm of that name."""
        arms = {key: robot for key, robot in self.robots.items() if isinstance(robot, Arm)}
        if name not in arms:
            raise unknown("arm", name, arms)
        return arms[name]

    def link_poses(self, data: mujoco.MjData) -> Array:
        """(links, 7): the poses that renderers take, from MuJoCo data that has been brought forward."""
        poses = np.concatenate([data.xpos, data.xquat], axis=1)
        if self.site is None:
            return poses[self.link_bodies]
        return np.concatenate([poses[self.link_bodies[: -len(self.site.poses)]], self.site.poses])
