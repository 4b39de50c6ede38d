"""MimicGen's subtask termination signals: 0 before a subtask ends, and 1 from then on."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from simstrata.episodes.reader import Episode
from simstrata.geometry.poses import Array

SIGNAL = "signal."
"""An imported episode keeps its source's signals in channels with this prefix."""
MIN_GRASP_SECONDS = 0.15
"""The shortest contact that counts as a grasp, and gap that counts as a release, in seconds."""


def subtask_signals(episode: Episode) -> dict[str, Array]:
    """Return the signals `grasp_<object>` and `release_<object>`, in order of time.

    They come from the contacts, whatever drove the arms. An object's second grasp is `grasp_<object>_2`, and
    so on. An imported episode keeps its source's signals.
    """
    if episode.stored.meta.imported:
        return {
            name.removeprefix(SIGNAL): values
            for name, values in episode.channels.items()
            if name.startswith(SIGNAL)
        }
    contacts = episode.contacts()
    brief = MIN_GRASP_SECONDS * episode.meta["fps"]
    changes = []
    grippers = [
        robot.arm.fingers for robot in episode.stored.outline.robots if robot.arm and robot.arm.fingers
    ]
    for name in (name for name, entity in episode.entities.items() if entity.role == "object"):
        object_contacts = contacts.filter(pc.field("entity_a") == name)  # Side a is an object before a robot.
        for fingers in grippers:
            held = np.flatnonzero(
                np.logical_and.reduce(
                    [_touching(object_contacts, finger, len(episode)) for finger in fingers]
                )
            )
            for spell in np.split(held, np.flatnonzero(np.diff(held) - 1 > brief) + 1):
                if len(spell) >= brief:
                    changes += [(spell[0], f"grasp_{name}"), (spell[-1] + 1, f"release_{name}")]
    signals = {}
    seen = Counter[str]()
    for row, name in sorted(change for change in changes if change[0] < len(episode)):
        seen[name] += 1
        signals[name if seen[name] == 1 else f"{name}_{seen[name]}"] = (
            np.arange(len(episode)) >= row
        ).astype(np.int64)
    return signals


def _touching(contacts: pa.Table, link: str, length: int) -> Array:
    entity, _, body = link.partition("/")
    touches = contacts.filter((pc.field("entity_b") == entity) & (pc.field("body_b") == body))
    return np.isin(np.arange(length), touches["frame"].to_numpy())
