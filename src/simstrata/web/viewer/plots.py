"""The viewer's time-series plots of an episode."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from simstrata.episodes.reader import Episode
from simstrata.episodes.trajectory import contact_records
from simstrata.geometry.poses import Array

CONTACT_FORCE = "Contact force"
MAX_POINTS = 1200
MAX_PAIRS = 8


@dataclass(frozen=True)
class Plot:
    """A set of named time series that share a chart."""

    names: list[str]
    units: list[str]
    values: Array
    """(T, lines): each series' value in each row."""

    def drawn(self) -> dict[str, Any]:
        """Return the plot's data for the page.

        Long series are downsampled by minimum and maximum, so that no peak is lost.
        """
        rows = np.arange(len(self.values))
        values = self.values
        if len(rows) > MAX_POINTS:
            starts = np.linspace(0, len(rows), MAX_POINTS // 2, endpoint=False).astype(int)
            ends = [extreme.reduceat(values, starts) for extreme in (np.minimum, np.maximum)]
            rows = starts.repeat(2)
            values = np.stack(ends, axis=1).reshape(2 * len(starts), len(self.names))
        return {
            "names": self.names,
            "units": self.units,
            "rows": rows.tolist(),
            "lines": values.T.round(5).tolist(),
        }


def plots_of(episode: Episode) -> dict[str, Plot]:
    """Return plots by title: each entity's joints, each robot's state and actions, and contact forces."""
    scene = episode.stored.outline
    positions = episode.joint_positions
    plots = {}
    columns: dict[str, list[int]] = {robot.name: [] for robot in scene.robots}
    for index, joint in enumerate(scene.joints):
        columns.setdefault(scene.link(joint.link).entity, []).append(index)
    for entity, chosen in columns.items():
        if joints := [scene.joints[index] for index in chosen]:
            names = [joint.name.removeprefix(f"{entity}/") for joint in joints]
            units = ["rad" if joint.kind == "hinge" else "m" for joint in joints]
            plots[f"Joints of {entity}"] = Plot(names, units, positions[:, chosen])
    for robot in scene.robots:
        track = episode.robot(robot.name)
        plots[f"State of {robot.name}"] = Plot(track.state_names, track.state_units, track.state)
        plots[f"Actions of {robot.name}"] = Plot(track.action_names, track.action_units, track.actions)
    return plots | {CONTACT_FORCE: _forces(episode)}


def _forces(episode: Episode) -> Plot:
    """Return the contact forces of the pairs of entities that press hardest.

    Each is the sum, over pairs of links, of the magnitude of their net force, so two fingers do not cancel.
    """
    contacts = contact_records(episode.stored.outline, episode.contacts())
    entity_of = episode.stored.outline.link_entities().astype(np.int64)
    rows, a, b = (contacts[name].astype(np.int64) for name in ("frame", "link_a", "link_b"))
    forces = contacts["force"] * np.sign(b - a)[:, None]
    touches, which = np.unique(rows << 32 | _pair(a, b), return_inverse=True)
    net = np.linalg.norm([np.bincount(which, axis, len(touches)) for axis in forces.T], axis=0)
    entities = _pair(entity_of[touches >> 16 & 0xFFFF], entity_of[touches & 0xFFFF])
    pairs, which = np.unique(entities, return_inverse=True)
    values = np.zeros((len(episode), len(pairs)))
    np.add.at(values, (touches >> 32, which), net)
    kept = np.argsort(-values.max(0), kind="stable")[:MAX_PAIRS]
    named = {entity.id: name for name, entity in episode.entities.items()}
    names = [f"{named[pair >> 16]} and {named[pair & 0xFFFF]}" for pair in pairs[kept].tolist()]
    return Plot(names, ["N"] * len(names), values[:, kept])


def _pair(a: Array, b: Array) -> Array:
    """Pack two ids into one integer, regardless of their order."""
    pair: Array = np.minimum(a, b) << 16 | np.maximum(a, b)
    return pair
