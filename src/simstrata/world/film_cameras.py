"""Four automatic cameras that film a fleet. They are on links, so episodes record their paths."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from simstrata.assets.mobile.robot_file import SENSOR_FROM_CAMERA
from simstrata.episodes.recording import Row
from simstrata.geometry.poses import Array
from simstrata.scene import Camera
from simstrata.scene.occupancy import FREE
from simstrata.world.compiled import CompiledWorld, Mechanism
from simstrata.world.mobile import Mobile, heading, pose_from_yaw_pitch
from simstrata.world.sites.height_map import LOW, HeightMap
from simstrata.world.world import World

VIEWS = ("chase", "overhead", "aisle", "wide")
"""The cameras' names, in the order in which a film shows them."""
SHOT = 4.0
"""The length of a shot in seconds. A camera changes its place or subject only between shots."""
SIZE = (1920, 1080)
MAX_BEHIND = 12.0
EYE_LEVEL = 1.6
TRIPOD_DISTANCE = 7.0
FLYING_LAG, PANNING_LAG = 0.7, 0.25
"""The time constants of the cameras' movement and panning, in seconds."""
OVERHEAD_HEIGHT, OVERHEAD_SPAN = 45.0, 20.0
"""The overhead camera's height, and the most ground that its image spans vertically, in metres."""
_FOV_DEGREES = {"chase": 36.0, "aisle": 42.0, "wide": 50.0}
_BEARINGS = np.linspace(0, math.tau, 32, endpoint=False)
_RAYS = np.column_stack([np.cos(_BEARINGS), np.sin(_BEARINGS)])[:, None]
_SHARES = np.linspace(0, 1, 33)[1:]
_SUBJECT = 0
_POSITION = slice(1, 4)
_LEAD = slice(4, 7)
_AIM = slice(7, 10)


def add_film_cameras(world: World, skyline: HeightMap, robots: Sequence[str]) -> None:
    """Add the cameras of `VIEWS`. The overhead camera's near plane clips away the roof."""
    width, depth = np.ptp(skyline.inside, axis=0) + 1.5
    span = min(max(depth, width * SIZE[1] / SIZE[0]), OVERHEAD_SPAN)
    for view in VIEWS:
        carrier = f"{view}_camera"
        world.add_entity(carrier, "background", category="camera").mocap = True
        fov = math.radians(_FOV_DEGREES.get(view, 0)) or 2 * math.atan(span / 2 / OVERHEAD_HEIGHT)
        camera = Camera.with_fov(view, SENSOR_FROM_CAMERA, fov, SIZE, f"{carrier}/{carrier}")
        world.add_camera(
            camera.changed(near=OVERHEAD_HEIGHT - skyline.ceiling if view == "overhead" else 0.1)
        )
    half_frame = np.array([span * SIZE[0] / SIZE[1], span]) / 2 - 0.75
    world.add_mechanism(FilmCameras(skyline, tuple(robots), half_frame))


@dataclass(frozen=True, eq=False)
class FilmCameras(Mechanism):
    """A mechanism that moves the film cameras.

    Its state is the time, then for each view its subject, position, the lead point that the position follows,
    and aim point.
    """

    skyline: HeightMap
    robots: tuple[str, ...]
    half_frame: Array
    """Half the ground that the overhead camera shows along x and y, less a margin, in metres."""

    def start(self, world: CompiledWorld) -> Array:
        views = np.zeros((len(VIEWS), 10))
        poses = world.scene.link_poses()
        self._direct(world, views, poses[self._roots(world)], np.ones(len(self.robots), bool), math.inf, 0)
        return np.append(0.0, views)

    def advance(self, world: CompiledWorld, state: Array, row: Row, actions: Mapping[str, Array]) -> Array:
        views = state[1:].reshape(len(VIEWS), -1).copy()
        roots = self._roots(world)
        before, shot = (math.floor(time / SHOT + 1e-6) for time in (state[0], row.time))
        moving = np.abs(row.velocities[roots, :2]).max(1) > 0.1
        self._direct(
            world, views, row.poses[roots], moving, row.time - state[0], shot if shot > before else None
        )
        return np.append(row.time, views)

    def poses(self, world: CompiledWorld, state: Array, poses: Array) -> Array:
        poses = poses.copy()
        for name, view in zip(VIEWS, state[1:].reshape(len(VIEWS), -1), strict=True):
            x, y, z = (view[_AIM] - view[_POSITION]).tolist()
            yaw = math.pi / 2 if name == "overhead" else math.atan2(y, x)
            pose = pose_from_yaw_pitch(view[_POSITION].tolist(), yaw, math.atan2(-z, math.hypot(x, y)))
            poses[world.scene.link(f"{name}_camera").id - 1] = pose
        return poses

    def _roots(self, world: CompiledWorld) -> list[int]:
        return [world.scene.link(name).id - 1 for name in self.robots]

    def _direct(
        self, world: CompiledWorld, views: Array, poses: Array, moving: Array, step: float, cut: int | None
    ) -> None:
        """Advance the cameras by `step` seconds. `cut` is the index of the shot that begins now, if any."""
        chase, overhead, aisle, wide = views
        candidates = np.flatnonzero(moving) if moving.any() else np.arange(len(poses))
        is_new = cut is not None and not cut % len(VIEWS)
        if cut is not None:
            if is_new:
                chase[_SUBJECT] = candidates[cut // len(VIEWS) % len(candidates)]
            aisle[_SUBJECT] = candidates[cut % len(candidates)]
            aisle[_POSITION] = self._tripod(world, poses[int(aisle[_SUBJECT])], poses[:, :2])
            wide[_POSITION], wide[_AIM] = self._vantage(poses[:, :2])
        self._chase(world, chase, poses[int(chase[_SUBJECT])], math.inf if is_new else step)
        for view, is_cut, height in ((chase, is_new, 0.5), (aisle, cut is not None, 1.0)):
            target = (*poses[int(view[_SUBJECT]), :2], height)
            view[_AIM] += (target - view[_AIM]) * (1 if is_cut else -math.expm1(-step / PANNING_LAG))
        low, high = self.skyline.inside
        middle = self.skyline.inside.mean(0)
        limits = np.minimum(low + self.half_frame, middle), np.maximum(high - self.half_frame, middle)
        if cut is not None:  # Over the robot that has the most others in frame with it.
            company = (np.abs(poses[:, None, :2] - poses[:, :2]) < self.half_frame).all(2)
            centre = np.clip(poses[company[company.sum(1).argmax()], :2].mean(0), *limits)
            overhead[_POSITION] = (*centre, OVERHEAD_HEIGHT)
            overhead[_AIM] = (*centre, 0.0)

    def _viewpoints(self, subject: Array, distance: float) -> tuple[Array, Array, Array]:
        """Return points (bearings, n, 2) around a subject, their distances, and the heights that see it."""
        radii = distance * _SHARES
        points = subject[:2] + _RAYS * radii[:, None]
        slopes = np.maximum.accumulate(self.skyline.height_at(points) / radii, axis=1)
        return points, radii, slopes * radii

    def _chase(self, world: CompiledWorld, view: Array, subject: Array, step: float) -> None:
        skyline = self.skyline
        robot = world.robots[self.robots[int(view[_SUBJECT])]]
        behind = min(4 * robot.model.file.chase.behind, MAX_BEHIND) if isinstance(robot, Mobile) else 4.0
        points, radii, heights = self._viewpoints(subject, behind)
        costs = (
            0.6 * (behind - radii)
            + np.maximum(heights - LOW, 0)
            + 2 * np.cos(_BEARINGS - heading(subject))[:, None]
        )
        if step < math.inf:
            costs += 0.5 * np.linalg.norm(points - view[_LEAD][:2], axis=2)
        costs[heights > skyline.ceiling] = np.inf
        best = np.unravel_index(costs.argmin(), costs.shape)
        target = (*points[best], min(max(heights[best] + 0.3, LOW + 0.06 * radii[best[1]]), skyline.ceiling))
        view[_LEAD] -= (target - view[_LEAD]) * math.expm1(-step / FLYING_LAG)
        position = view[_POSITION] - (view[_LEAD] - view[_POSITION]) * math.expm1(-step / FLYING_LAG)
        offset = position[:2] - subject[:2]
        place = np.clip(
            subject[:2] + offset * MAX_BEHIND / max(math.hypot(*offset), MAX_BEHIND), *skyline.inside
        )
        view[_POSITION] = (*place, max(position[2], skyline.lift_at(*place)))

    def _tripod(self, world: CompiledWorld, subject: Array, robots: Array) -> tuple[float, ...]:
        """Return a camera position ahead of a robot, beside its path and with a clear view of it."""
        assert world.site is not None
        points, radii, heights = self._viewpoints(subject, TRIPOD_DISTANCE)
        occupancy = world.site.occupancy
        gaps = np.linalg.norm(points[:, :, None] - robots, axis=3).min(2)
        costs = -radii - 3 * np.cos(_BEARINGS - heading(subject))[:, None] + 4 * np.maximum(2 - gaps, 0)
        costs += np.abs(np.minimum(occupancy.clearance_at(points), 2) - 0.6)
        costs[(heights > EYE_LEVEL) | (occupancy.at(points) != FREE)] = np.inf
        return (*points[np.unravel_index(costs.argmin(), costs.shape)], min(EYE_LEVEL, self.skyline.ceiling))

    def _vantage(self, robots: Array) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Return the position under the roof that sees the most robots at once, and its aim point."""
        skyline = self.skyline
        best = (-1.0, (0.0, 0.0), (0.0, 0.0))
        places = np.clip(
            np.median(robots, axis=0) + _RAYS[::2] * np.array([[8.0], [14.0], [20.0]]), *skyline.inside
        )
        for place in places.reshape(-1, 2):
            offsets = robots - place
            distances = np.maximum(np.linalg.norm(offsets, axis=1), 1e-6)
            shares = np.linspace(0, 0.97, 64)
            heights = skyline.height_at(place + offsets[:, None] * shares[:, None])
            seen = (heights <= skyline.ceiling * (1 - shares) + 0.3 * shares).all(1)
            worth = (
                (seen + 0.01) * np.minimum(distances / (1.5 * skyline.ceiling), 1) ** 2 / (1 + distances / 40)
            )
            together = (offsets / distances[:, None]) @ (offsets / distances[:, None]).T > math.cos(0.55)
            scores = together @ worth * np.isfinite(heights[0, 0])
            if scores.max() > best[0]:
                weights = together[scores.argmax()] * worth
                best = scores.max(), tuple(place), tuple(np.average(robots, axis=0, weights=weights))
        return (*best[1], skyline.ceiling), (*best[2], 0.0)
