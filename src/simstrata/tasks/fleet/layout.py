"""Placement of a fleet's robots at the start."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from simstrata.assets.arms import ArmModel
from simstrata.assets.mobile.loader import MobileModel
from simstrata.geometry.poses import Array
from simstrata.motion.following import Point
from simstrata.motion.traffic.roadmap import GRID, MARGIN, Roadmap
from simstrata.scene.occupancy import FREE, OCCUPIED, OccupancyMap
from simstrata.tasks.fleet.options import FleetOptions, Model
from simstrata.utils.errors import InputError, unknown_name_error

APART = 2.0
"""The least distance between two automatically placed mobile robots, in metres."""
SNAP = 1.0
"""How many metres a given start or goal may be moved to the nearest node at which the robot fits."""


@dataclass(frozen=True)
class FleetLayout:
    """A fleet's starting poses, assigned goals and map."""

    starts: dict[str, tuple[float, float, float]]
    """Each robot's x, y and heading."""
    goals: dict[str, list[Point]]
    occupancy: OccupancyMap
    """The map, with everything that an arm can reach marked as occupied."""


def _size(model: Model) -> float:
    """Return the radius that no other robot's may overlap. Arms stand over twice their reach apart."""
    return MARGIN * model.file.radius if isinstance(model, MobileModel) else 1.1 * model.reach


def lay_out(options: FleetOptions, occupancy: OccupancyMap, rng: np.random.Generator) -> FleetLayout:
    """Place a fleet: first arms, in the most open places, and then mobile robots, largest first."""
    members = options.members()
    mobiles = options.mobiles()
    for key, positions, choices in (("starts", options.starts, members), ("goals", options.goals, mobiles)):
        for name in positions.keys() - choices.keys():
            raise unknown_name_error(f"robot in `{key}`", name, choices)
    radii = [model.file.radius for model in mobiles.values()]
    placer = _Placer(options, members, Roadmap(occupancy, radii), rng)
    if arms := {name: model for name, model in members.items() if isinstance(model, ArmModel)}:
        placer.place(arms)
        occupancy = _occupied(
            occupancy, [(placer.starts[name][:2], _size(arm)) for name, arm in arms.items()]
        )
        placer.roadmap = Roadmap(occupancy, radii)
    placer.place(mobiles)
    goals = {name: [placer.goal(name, point) for point in points] for name, points in options.goals.items()}
    return FleetLayout({name: placer.starts[name] for name in members}, goals, occupancy)


def _occupied(occupancy: OccupancyMap, discs: Iterable[tuple[Point, float]]) -> OccupancyMap:
    cells = occupancy.cells.copy()
    for centre, radius in discs:
        row, column = occupancy.to_cells(centre)
        rows, columns = np.ogrid[: len(cells), : cells.shape[1]]
        inside = np.hypot(rows - row, columns - column) * occupancy.resolution <= radius
        cells[inside & (cells == FREE)] = OCCUPIED
    return replace(occupancy, cells=cells)


class _Placer:
    def __init__(
        self, options: FleetOptions, members: Mapping[str, Model], roadmap: Roadmap, rng: np.random.Generator
    ) -> None:
        self._options = options
        self._members = members
        self.roadmap = roadmap
        self._rng = rng
        self.starts: dict[str, tuple[float, float, float]] = {}
        roomy = roadmap.room >= 0.8 * roadmap.room.max()
        every = round(GRID / roadmap.pitch)
        anchor = int(np.where(roomy, roadmap.gaps(roadmap.points.mean(0)), np.inf).argmin())
        rows, columns = np.divmod(np.arange(len(roadmap.room)), roadmap.shape[1])
        self._on_grid = ((rows - rows[anchor]) % every == 0) & ((columns - columns[anchor]) % every == 0)
        self._from_anchor = roadmap.gaps(roadmap.points[anchor])

    def place(self, robots: Mapping[str, Model]) -> None:
        roadmap = self.roadmap
        requested = self._options.starts
        areas = {size: roadmap.largest_area(size) for size in set(map(_size, robots.values()))}
        # Metres from each node to the nearest robot's disc, and to the nearest mobile robot.
        spare, apart = np.full((2, len(roadmap.room)), np.inf)
        for name in sorted(robots, key=lambda name: (name not in requested, -_size(robots[name]))):
            size = _size(robots[name])
            is_mobile = isinstance(robots[name], MobileModel)
            if name in requested:
                node = self._nearest(
                    roadmap.fits(size) & (spare > size + 1e-3), requested[name][:2], f"start of {name}"
                )
                yaw = requested[name][2]
            else:
                node = self._choose(name, areas[size] & (spare > size + 1e-3) & (apart >= APART), is_mobile)
                yaw = self._rng.uniform(-math.pi, math.pi) if self._options.placement == "random" else 0.0
            x, y = roadmap.points[node].tolist()
            gaps = roadmap.gaps(roadmap.points[node])
            self.starts[name] = (x, y, yaw)
            spare = np.minimum(spare, gaps - size)
            apart = np.minimum(apart, gaps) if is_mobile else apart

    def goal(self, name: str, point: Point) -> Point:
        roadmap = self.roadmap
        size = _size(self._members[name])
        metres = roadmap.shortest_paths(int(roadmap.gaps(self.starts[name][:2]).argmin()), size)[0]
        x, y = roadmap.points[self._nearest(np.isfinite(metres), point, f"goal of {name}")].tolist()
        return x, y

    def _choose(self, name: str, free: Array, is_mobile: bool) -> int:
        is_grid = self._options.placement == "grid"
        nodes = np.flatnonzero(free & self._on_grid if is_grid else free)
        if not len(nodes):
            advice = "Random placement packs them closer. " if is_grid and free.any() else ""
            raise InputError(
                f"{self._options.scene_name} has no place left for {name}, which needs a free disc of "
                f"{2 * _size(self._members[name]):.2f} m: {len(self.starts)} of the "
                f"{len(self._members)} robots fit. {advice}Use fewer robots, or a larger scene."
            )
        if not is_mobile:  # An arm in an aisle would shut it.
            nodes = nodes[self.roadmap.room[nodes] >= 0.8 * self.roadmap.room[nodes].max()]
        return int(nodes[self._from_anchor[nodes].argmin()] if is_grid else self._rng.choice(nodes))

    def _nearest(self, allowed: Array, point: Point, what: str) -> int:
        gaps = np.where(allowed, self.roadmap.gaps(point), np.inf)
        if gaps.min() > SNAP:
            raise InputError(
                f"The {what} at {list(point)} cannot be used: within {SNAP:g} m of it there is no place that "
                "the robot fits in, can reach, and has to itself."
            )
        return int(gaps.argmin())
