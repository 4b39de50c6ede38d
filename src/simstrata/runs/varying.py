"""Applying visual randomisation to an episode, keeping its plain scene so that it can be randomised anew."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simstrata.episodes import layout
from simstrata.episodes.meta import Origin, Shot
from simstrata.episodes.recording import Recorder, Recording
from simstrata.episodes.scene_files import read_scene, write_scene
from simstrata.episodes.stored import StoredEpisode
from simstrata.randomising.cameras import disturbed
from simstrata.randomising.looks import draw_look
from simstrata.randomising.settings import VISUAL, Randomise
from simstrata.rollout import Simulation
from simstrata.runs.pictures import Pictures
from simstrata.scene import Scene

DETAIL = "randomised"
"""The key of the sampled randomisation values in an episode's `details`."""
_LOOK = "look_settings"
_STREAM = 1 << 16
"""An offset that separates randomisation's random streams from those of worlds and drivers."""


def randomising_key(task: str, seed: int, attempt: int, stream: int = 0) -> np.random.SeedSequence:
    """Return the seed of an attempt's randomisation. It includes the task name, so a sweep's runs differ."""
    return np.random.SeedSequence(seed, spawn_key=(_STREAM + stream, attempt, zlib.crc32(task.encode())))


def drawn_values(origin: Origin) -> dict[str, Any]:
    """Return the randomisation values stored with an episode, by kind."""
    return dict(origin.details.get(DETAIL, {}))


def with_values(origin: Origin, values: dict[str, Any]) -> Origin:
    """Return `origin` with its randomisation values replaced."""
    others = {key: value for key, value in origin.details.items() if key != DETAIL}
    return origin.model_copy(update={"details": others | ({DETAIL: values} if values else {})})


def in_look(
    recording: Recording, origin: Origin, shots: Sequence[Shot], settings: Randomise | None
) -> tuple[Recording, Origin, Sequence[Shot]]:
    """Apply visual randomisation to a plain recording, and return the recording, origin and shots to write.

    The values of any earlier visual randomisation are dropped from the origin.
    """
    values = {kind: value for kind, value in drawn_values(origin).items() if kind not in (*VISUAL, _LOOK)}
    if not (settings and settings.look()):
        return recording, with_values(origin, values), shots
    key = randomising_key(origin.task, origin.seed, origin.stream)
    look = draw_look(recording, shots, origin.prompt, settings, key)
    return look.recording, with_values(origin, values | look.values | {_LOOK: settings.look()}), look.shots


def first_row(simulation: Simulation) -> Recording:
    """Return the current state as a one-row recording, so that appearance can be sampled before a rollout."""
    recorder = Recorder(simulation.world.scene, simulation.fps)
    recorder.add(simulation.row, simulation.states(), simulation.actions, {})
    return recorder.finish()


def keep_plain_scene(plain: Recording, shown: Recording, stage: Path, assets: Path) -> None:
    """Write the unrandomised scene into a staged episode, if its appearance was randomised.

    Call it before writing the episode, so that the file is listed and checksummed like the others.
    """
    if shown is not plain:
        stage.mkdir()
        write_scene(plain.scene, stage / layout.PLAIN_SCENE, assets)


def plain_scene(stored: StoredEpisode, outline: bool = False) -> Scene:
    """Return an episode's scene as it was before visual randomisation. With `outline`, load no assets."""
    if layout.PLAIN_SCENE not in stored.meta.files:
        return stored.outline if outline else stored.scene
    stored.verify(layout.PLAIN_SCENE)
    return read_scene(stored.file(layout.PLAIN_SCENE), None if outline else stored.assets)


def has_pictures(stored: StoredEpisode, pictures: Pictures, settings: Randomise | None) -> bool:
    """Return whether an episode was rendered with exactly these settings."""
    values = drawn_values(stored.meta)
    draws, shots = values.get("cameras", {}), pictures.shots(plain_scene(stored, outline=True))
    same_look = values.get(_LOOK, {}) == (settings.look() if settings else {})
    same_sensors = list(stored.meta.sensors.values()) == pictures.readers(stored.outline)
    return (
        stored.meta.renderer == pictures.renderer
        and same_look
        and same_sensors
        and list(stored.meta.cameras.values()) == [disturbed(s, draws.get(s.name)) for s in shots]
    )
