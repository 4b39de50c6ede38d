"""The driver of a fleet: mobile robots that travel between goals, and arms that work at stations."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, groupby
from typing import Any

import numpy as np

from simstrata.drivers.scripted import ScriptedDriver
from simstrata.episodes.recording import END
from simstrata.geometry.poses import Array
from simstrata.motion import Segment
from simstrata.motion.following import Point, WaypointFollower
from simstrata.motion.traffic.dispatcher import Dispatcher
from simstrata.motion.traffic.roadmap import MARGIN, Roadmap
from simstrata.motion.traffic.sipp import MotionLimits
from simstrata.rollout import Command, DriverGaveUp, Simulation
from simstrata.scene.occupancy import UNKNOWN
from simstrata.world.mobile import Mobile

GOAL, REACHED, ABANDONED, DEAD = "goal", "reached", "abandoned", "dead"
"""Prefixes of event and channel names, which are `<prefix>_<robot>`."""
DWELL, RETRY = 1.0, 1.0
"""Seconds for which a robot waits at a goal, and seconds before it asks again for a blocked route."""
GOAL_TIMEOUT = 30.0
"""A random goal that has no route for this many seconds is abandoned for another."""
STUCK_SECONDS = 20.0
"""A robot that is free to drive but reaches no waypoint in this many seconds counts as dead."""
DEADLOCK_SECONDS = 90.0
"""It is a deadlock if an assigned goal has no route, or no robot makes progress, for this many seconds."""
FALL_SECONDS, FALL_DEGREES = 2.0, 20.0
"""Seconds until a dead robot lies still, and the tilt in degrees beyond which a live one is falling."""
_SITE = -1
_FLOOR = -2


@dataclass(frozen=True)
class ArmStation:
    """The work of one arm in a fleet."""

    jobs: Iterable[Iterable[Segment]]
    """The scripts to execute in turn. Each one finished counts as a goal reached."""
    things: Sequence[str]
    """The names of the entities that the arm may touch."""


@dataclass
class _MobileState:
    robot: Mobile
    dispatcher: Dispatcher
    follower: WaypointFollower
    assigned: Iterator[int] | None
    """The nodes of its assigned goals, or None if its goals are random."""
    goal: int | None = None
    arrival: int | None = None
    """The index of the goal among its waypoints, once a route is planned."""
    since: float = 0.0
    """The time at which it received its goal."""
    due: float = 0.0
    """The time at which it next asks for a goal or a route."""
    moved: float = 0.0
    """The time at which it last reached a waypoint, or had none to drive to."""
    points: list[Point] = field(default_factory=list)
    """The waypoint that it last reached, followed by those that it has been granted."""


class FleetDriver:
    """Drives every robot of a fleet for a fixed time.

    A robot that falls, leaves the map or gets stuck is dead: it stops, and the others drive round it. A
    collision of a live robot ends the attempt.
    """

    def __init__(
        self,
        simulation: Simulation,
        seconds: float,
        rng: np.random.Generator,
        stations: Mapping[str, ArmStation],
        goals: Mapping[str, Sequence[Point]],
        groups: Mapping[str, int],
    ) -> None:
        """Set up the fleet.

        A robot in `goals` visits them in a cycle, and the rest get random goals. Robots in different `groups`
        are planned independently, as they cannot collide.
        """
        world = simulation.world
        assert world.site is not None
        self._simulation = simulation
        self._rng = rng
        self._map = world.site.occupancy
        self._row = 0
        self._rows = round(seconds * simulation.fps)
        self._names = list(world.robots)
        self._events: dict[str, str] = {}
        self._channels: dict[str, Any] = {f"{DEAD}_{name}": False for name in world.robots}
        self._arms = {
            name: ScriptedDriver(simulation, self._work(name, station), station_rng)
            for (name, station), station_rng in zip(stations.items(), rng.spawn(len(stations)), strict=True)
        }
        mobiles = {name: robot for name, robot in world.robots.items() if isinstance(robot, Mobile)}
        radii = [robot.model.file.radius for robot in mobiles.values()]
        dispatchers = {group: Dispatcher(Roadmap(self._map, radii)) for group in {groups[n] for n in mobiles}}
        self._mobiles = {n: self._join(r, dispatchers[groups[n]], goals.get(n)) for n, r in mobiles.items()}
        self._owners = np.full(len(world.scene.links) + 1, _SITE)
        self._owners[world.scene.links[world.site.floor].id] = _FLOOR
        for index, name in enumerate(self._names):
            for entity in (name, *(stations[name].things if name in stations else ())):
                self._owners[world.scene.link_entities() == world.scene.entity(entity).id] = index
        self._allowed_contacts: set[frozenset[str]] = set()
        self._falling: list[tuple[float, _MobileState]] = []
        self._last_progress = 0.0

    def act(self) -> Command | None:
        """Return every robot's action for this row, or None when the time is up."""
        self._row += 1
        if self._row >= self._rows:
            self._check_collisions(self._simulation.row.time)
            return None
        now = self._simulation.row.time
        poses = self._simulation.row.poses
        places = {name: state.robot.place(poses) for name, state in self._mobiles.items()}
        actions = self._watch(now, places)
        self._dispatch(now, {name: place[2] for name, place in places.items()})
        actions |= {name: self._drive(name, now, *places[name]) for name in self._mobiles}
        actions |= self._run_arms()
        if self._row + 1 == self._rows:
            self._events[END] = "finished"
        command = Command(actions, self._channels, self._events)
        self._channels = {}
        self._events = {}
        return command

    def _join(self, robot: Mobile, dispatcher: Dispatcher, goals: Sequence[Point] | None) -> _MobileState:
        file = robot.model.file
        place = robot.place(self._simulation.row.poses)[:2]
        limits = MotionLimits(file.cruising_speed, file.max_turn_rate, file.max_acceleration)
        dispatcher.add(robot.name, MARGIN * file.radius, limits, place)
        nodes = [
            node for node, _ in groupby(int(dispatcher.roadmap.gaps(goal).argmin()) for goal in goals or ())
        ]
        visits = (node for node, _ in groupby(cycle(nodes) if nodes[1:] else nodes))
        self._channels[f"{GOAL}_{robot.name}"] = place
        return _MobileState(robot, dispatcher, WaypointFollower(file), visits if nodes else None)

    def _watch(self, now: float, places: Mapping[str, tuple[float, float, float]]) -> dict[str, Array]:
        """Detect deaths, collisions and deadlock. Return stop actions for the robots that just died."""
        poses = self._simulation.row.poses
        stopped = {}
        cells = self._map.at(np.reshape([place[:2] for place in places.values()], (-1, 2))).tolist()
        for (name, state), cell in zip(list(self._mobiles.items()), cells, strict=True):
            fall = state.robot.fall(poses)
            if not fall and (sag := state.robot.sag(self._simulation.row.joint_positions)):
                raise DriverGaveUp("lost its pose", sag)
            if fall or cell == UNKNOWN or now - state.moved > STUCK_SECONDS:
                self._note_death(name, "fell" if fall else "left the map" if cell == UNKNOWN else "stuck")
                stopped[name] = np.zeros(2)
                self._falling += [(now, self._mobiles.pop(name)), (now + FALL_SECONDS, state)]
        for _, state in (entry for entry in self._falling if entry[0] <= now):
            self._mark_as_obstacle(state, now)
        self._falling = [entry for entry in self._falling if entry[0] > now]
        self._check_collisions(now)
        if not self._mobiles and not self._arms:
            raise DriverGaveUp("all dead", "no robot is left")
        has_goals = (state.due < math.inf for state in self._mobiles.values())
        if now - self._last_progress > DEADLOCK_SECONDS and any(has_goals):
            raise DriverGaveUp("deadlock", f"no robot has found a way to a goal for {DEADLOCK_SECONDS:g} s")
        return stopped

    def _note_death(self, name: str, cause: str) -> None:
        self._events[f"{DEAD}_{name}"] = cause
        self._channels[f"{DEAD}_{name}"] = True

    def _mark_as_obstacle(self, dead: _MobileState, now: float) -> None:
        name = dead.robot.name
        dispatcher = dead.dispatcher
        links = self._simulation.row.poses[self._owners[1:] == self._names.index(name), :2]
        dispatcher.add_dead_robot(name, links, dead.robot.model.file.radius)
        for other, state in self._mobiles.items():
            if state.dispatcher is dispatcher:
                state.arrival = None
                state.since = now
                state.due = now
                plan = dispatcher.timetable.plans[other]
                del state.points[plan.granted - plan.at + 1 :]

    def _check_collisions(self, now: float) -> None:
        """Raise `DriverGaveUp` if a working robot has collided, unless a fall caused the contact."""
        contacts = self._simulation.row.all_contacts.contacts
        links = self._simulation.world.scene.links
        a = self._owners[contacts["link_a"]]
        b = self._owners[contacts["link_b"]]
        for i in np.flatnonzero((a != b) & (np.minimum(a, b) != _FLOOR)).tolist():
            names = frozenset(self._names[index] for index in (a[i], b[i]) if index != _SITE)
            if names & {dead.robot.name for _, dead in self._falling} or any(map(self._is_toppling, names)):
                self._allowed_contacts.add(names)
            if names not in self._allowed_contacts and names & (self._mobiles.keys() | self._arms.keys()):
                first, second = (links[contacts[side][i] - 1].name for side in ("link_a", "link_b"))
                raise DriverGaveUp("collision", f"{first} touched {second} at {now:.2f} s")

    def _is_toppling(self, name: str) -> bool:
        state = self._mobiles.get(name)
        return state is not None and state.robot.lean(self._simulation.row.poses) > FALL_DEGREES

    def _dispatch(self, now: float, headings: Mapping[str, float]) -> None:
        """Assign goals and routes to the robots that need them, longest waiting first."""
        asking = [t for t in self._mobiles.values() if t.arrival is None and t.due <= now]
        for state in sorted(asking, key=lambda t: now if t.goal is None else t.since):
            name = state.robot.name
            dispatcher = state.dispatcher
            timeout = DEADLOCK_SECONDS if state.assigned else GOAL_TIMEOUT
            if state.goal is not None and now - state.since > timeout:
                if state.assigned and not dispatcher.has_dead_robots:
                    raise DriverGaveUp(
                        "deadlock", f"no way has opened to the goal of {name} in {DEADLOCK_SECONDS:g} s"
                    )
                self._record_goal(ABANDONED, state)
                state.goal = None
            if state.goal is None:
                assigned = state.assigned
                state.since = now
                state.goal = next(assigned, None) if assigned else dispatcher.sample_goal(name, self._rng)
                if assigned and state.goal is None:
                    state.due = math.inf
                    continue
                self._record_goal(GOAL, state)
            if state.goal is not None and dispatcher.send(name, state.goal, now, headings):
                state.arrival = len(dispatcher.timetable.plans[name].steps) - 1
            state.due = now + RETRY

    def _record_goal(self, what: str, state: _MobileState) -> None:
        if state.goal is not None:
            name = state.robot.name
            point = state.dispatcher.roadmap.points[state.goal].round(6)
            self._events[f"{what}_{name}"] = json.dumps(point.tolist())
            self._channels[f"{GOAL}_{name}"] = tuple(point.tolist())

    def _drive(self, name: str, now: float, x: float, y: float, yaw: float) -> Array:
        state = self._mobiles[name]
        timetable = state.dispatcher.timetable
        roadmap = state.dispatcher.roadmap
        plan = timetable.plans[name]
        follower = state.follower
        points = state.points
        if not points:
            points.append(tuple(roadmap.points[plan.steps[plan.at].node].tolist()))
        if len(points) == 1:
            state.moved = now
        elif follower.has_reached(x, y, *points[:2]):
            timetable.advance(name)
            del points[0]
            state.moved = self._last_progress = now
        if state.arrival is not None and plan.at >= state.arrival:
            self._record_goal(REACHED, state)
            state.goal = None
            state.arrival = None
            state.due = now + DWELL
            self._last_progress = now
        while (len(points) - 2) * roadmap.pitch < follower.horizon and timetable.grant(name):
            points.append(tuple(roadmap.points[plan.steps[plan.granted].node].tolist()))
        last = self._simulation.actions[name]
        return state.robot.limited(follower.steer(x, y, yaw, last[0], points), last, self._simulation.fps)

    def _work(self, name: str, station: ArmStation) -> Iterator[Segment]:
        for number, job in enumerate(station.jobs):
            yield from job
            self._events[f"{REACHED}_{name}"] = str(number)

    def _run_arms(self) -> dict[str, Array]:
        actions: dict[str, Array] = {}
        for name, driver in list(self._arms.items()):
            try:
                command = driver.act()
            except DriverGaveUp as failure:
                self._note_death(name, f"{failure.cause}: {failure.detail}")
                del self._arms[name]
                continue
            if command is not None:
                actions |= command.actions
                self._channels[f"subtask_{name}"] = command.channels["subtask"]
                self._events |= command.events
        return actions
