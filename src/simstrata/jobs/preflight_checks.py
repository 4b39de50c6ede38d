"""A job's preflight checks. Each tests one requirement, and returns what it measured or raises."""

import math
from collections.abc import Iterable

import numpy as np

from simstrata.gates import check_divergence
from simstrata.geometry.poses import Array
from simstrata.render.registry import make_renderer
from simstrata.rollout import Simulation
from simstrata.scene import Camera
from simstrata.utils.errors import SimstrataError
from simstrata.world.mobile import Mobile
from simstrata.world.robots import Arm

STILL, SETTLING = 0.05, (0.5, 5.0)
"""The speed in m/s below which an object is at rest, and the least and most seconds to settle."""
NUDGE, NUDGING = 0.15, 1.5
"""The angle in radians by which an arm is told to turn, and the seconds that every robot has to respond."""
THUMBNAIL = 240
"""The image height, in pixels, at which cameras are tested."""


def scene_settles(simulation: Simulation) -> str:
    """Check that, with every robot holding still, objects come to rest and no robot falls."""
    world = simulation.world
    first = simulation.row
    fps = simulation.fps
    loose = [link for link in world.scene.moving_links if world.scene.entity(link.entity).role == "object"]
    for row in range(1, round(SETTLING[1] * fps) + 1):
        simulation.step({})
        if rejection := check_divergence(world.scene, first, simulation.row, row, 10.0):
            raise SimstrataError(f"With nothing driving it, {rejection.detail}.")
        for robot in world.robots.values():
            if isinstance(robot, Mobile) and (fall := robot.fall(simulation.row.poses)):
                raise SimstrataError(f"With nothing driving it, {fall}.")
        speeds = np.linalg.norm(simulation.row.velocities[[link.id - 1 for link in loose], :3], axis=1)
        if row >= SETTLING[0] * fps and speeds.max(initial=0) < STILL:
            return f"at rest after {row / fps:.1f} s"
    raise SimstrataError(
        f"After {SETTLING[1]:g} s, {loose[speeds.argmax()].name} still moves at {speeds.max():.2f} m/s."
    )


def robots_respond(simulation: Simulation) -> str:
    """Check that each arm moves its first joint, and each mobile robot turns on the spot, when commanded."""
    world = simulation.world
    before = simulation.states()
    actions: dict[str, Array] = {}
    for name, robot in world.robots.items():
        actions[name] = simulation.actions[name].copy()
        if isinstance(robot, Mobile):
            actions[name][1] = robot.model.file.max_turn_rate / 2
        elif isinstance(robot, Arm):
            limits = world.scene.joints[robot.joint_columns[0]].limits or (-1.0, 1.0)
            actions[name][0] += math.copysign(NUDGE, sum(limits) / 2 - actions[name][0])
    for _ in range(round(NUDGING * simulation.fps)):
        simulation.step(actions)
    shares = {}
    for name, state in simulation.states().items():
        if isinstance(world.robots[name], Mobile):
            shares[name] = math.remainder(state[2] - before[name][2], math.tau) / (actions[name][1] * NUDGING)
        else:
            shares[name] = (state[0] - before[name][0]) / (actions[name][0] - before[name][0])
    if not shares:
        return "there is no robot"
    if not shares[worst := min(shares, key=shares.__getitem__)] > 0.25:
        raise SimstrataError(f"{worst} moved by {shares[worst]:.0%} of what it was told to.")
    return f"{worst} follows least, by {shares[worst]:.0%} of a commanded turn"


def cameras_see(simulation: Simulation, cameras: Iterable[Camera]) -> str:
    """Check the first frame: a robot's camera must see something, and any other a robot or an object."""
    scene = simulation.world.scene
    shares = {}
    renderer = make_renderer("cpu", scene)
    roles = np.array(["", *(e.role for e in scene.entities)])
    for camera in cameras:
        small = camera.resized(2 * math.ceil(THUMBNAIL * camera.width / camera.height / 2), THUMBNAIL)
        ids = renderer.render(simulation.row.poses, small, ["ids"]).link_ids
        assert ids is not None
        seen = roles[scene.link_entities()[ids.whole(small)]]
        is_carried = camera.link is not None and scene.entity(scene.link(camera.link).entity).role == "robot"
        shares[camera.name] = np.mean(seen != "" if is_carried else np.isin(seen, ("robot", "object")))
        if not shares[camera.name]:
            words = "nothing" if is_carried else "no robot and no object"
            raise SimstrataError(f"Camera {camera.name!r} sees {words} at the start.")
    worst = min(shares, key=shares.__getitem__)
    return f"{len(shares)} tried; {worst} sees least, in {shares[worst]:.1%} of its image"
