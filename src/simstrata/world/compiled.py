"""A compiled world, ready to be simulated."""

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
    """The result of `World.compile`: a MuJoCo model for engines and planners, and its scene description."""

    model: mujoco.MjModel
    scene: Scene
    start: Array
    """The initial `qpos`."""
    robots: dict[str, PlacedRobot]
    link_bodies: Array
    """The MuJoCo body id of each link."""
    geom_links: Array
    """The link id of each geom."""
    joints: Array
    """The MuJoCo joint id of each of the scene's joints."""
    sources: dict[str, str]
    """The source of each entity's model, by entity name. Procedural scenery has no entry."""
    objects: dict[str, ObjectModel]
    """The models added with `World.add_object`, by entity name."""
    mechanisms: tuple[Mechanism, ...]
    welds: dict[tuple[str, str], int]
    """The MuJoCo equality id for each pair of links that a mechanism may weld."""
    details: dict[str, Any]
    """The values sampled for this world, for `meta.json`."""
    built_masses: Array
    """Body masses before randomisation. Grasp search uses these, so that one search serves a whole run."""
    site: PlacedSite | None = None
    """The site, if any. Its pieces are the scene's last links: on the world body, with their own poses."""

    def mobile(self, name: str) -> Mobile:
        """Return the wheeled or legged robot of this name."""
        if not isinstance(robot := self.robots.get(name), Mobile):
            raise unknown("mobile robot", name, (n for n, r in self.robots.items() if isinstance(r, Mobile)))
        return robot

    def arm(self, name: str) -> Arm:
        """Return the arm of this name."""
        arms = {key: robot for key, robot in self.robots.items() if isinstance(robot, Arm)}
        if name not in arms:
            raise unknown("arm", name, arms)
        return arms[name]

    def link_poses(self, data: mujoco.MjData) -> Array:
        """Return the link poses (links, 7) for rendering. `data` must have up-to-date kinematics."""
        poses = np.concatenate([data.xpos, data.xquat], axis=1)
        if self.site is None:
            return poses[self.link_bodies]
        return np.concatenate([poses[self.link_bodies[: -len(self.site.poses)]], self.site.poses])
