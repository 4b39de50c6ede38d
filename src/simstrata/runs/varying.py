"""Writing an episode in its drawn look, in such a way that another can be drawn from the same start."""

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
"""The key of the drawn values in an episode's `details`."""
_LOOK = "look_settings"
_STREAM = 1 << 16
"""Apart from the streams of worlds and drivers."""


def randomising_key(task: str, seed: int, attempt: int, stream: int = 0) -> np.random.SeedSequence:
    """It has the task's name in it, so that the runs of a sweep do not all repeat the same draws."""
    return np.random.SeedSequence(seed, spawn_key=(_STREAM + stream, attempt, zlib.crc32(task.encode())))


def drawn_values(origin: Origin) -> dict[str, Any]:
    return dict(origin.details.get(DETAIL, {}))


def with_values(origin: Origin, values: dict[str, Any]) -> Origin:
    others = {key: value for key, value in origin.details.items() if key != DETAIL}
    return origin.model_copy(update={"details": others | ({DETAIL: values} if values else {})})


def in_look(
    recording: Recording, origin: Origin, shots: Sequence[Shot], settings: Randomise | None
) -> tuple[Recording, Origin, Sequence[Shot]]:
    """What to write of a recording whose scene and cameras are plain. Any earlier look is forgotten."""
    values = {kind: value for kind, value in drawn_values(origin).items() if kind not in (*VISUAL, _LOOK)}
    if not (settings and settings.look()):
        return recording, with_values(origin, values), shots
    key = randomising_key(origin.task, origin.seed, origin.stream)
    look = draw_look(recording, shots, origin.prompt, settings, key)
    return look.recording, with_values(origin, values | look.values | {_LOOK: settings.look()}), look.shots


def first_row(simulation: Simulation) -> Recording:
    """A simulation as it stands, so that a look can be drawn before there is a rollout."""
    recorder = Recorder(simulation.world.scene, simulation.fps)
    recorder.add(simulation.row, simulation.states(), simulation.actions, {})
    return recorder.finish()


def keep_plain_scene(plain: Recording, shown: Recording, stage: Path, assets: Path) -> None:
    """Call it before the episode is written, so that the file is listed and checked like the others."""
    if shown is not plain:
        stage.mkdir()
        write_scene(plain.scene, stage / layout.PLAIN_SCENE, assets)


def plain_scene(stored: StoredEpisode, outline: bool = False) -> Scene:
    """An episode's scene before any look was drawn for it."""
    if layout.PLAIN_SCENE not in stored.meta.files:
        return stored.outline if outline else stored.scene
    stored.verify(layout.PLAIN_SCENE)
    return read_scene(stored.file(layout.PLAIN_SCENE), None if outline else stored.assets)


def has_pictures(stored: StoredEpisode, pictures: Pictures, settings: Randomise | None) -> bool:
    """Whether an episode was rendered with just these settings."""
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
