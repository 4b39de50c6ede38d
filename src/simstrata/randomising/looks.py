"""Visual randomisation. It needs only a recording, so it applies when collecting and when rendering."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simstrata.episodes.meta import Shot
from simstrata.episodes.recording import Recording
from simstrata.errors import unknown
from simstrata.randomising.boxes import is_scenery, points_of_interest, standing_boxes
from simstrata.randomising.cameras import disturbed, draw_camera
from simstrata.randomising.lights import relit
from simstrata.randomising.settings import Randomise
from simstrata.randomising.surfaces import refurnished, retextured


@dataclass(frozen=True)
class Look:
    """The result of visual randomisation: a recording and cameras to render, and the sampled values."""

    recording: Recording
    """The same rows, in the randomised scene."""
    shots: list[Shot]
    values: dict[str, Any]
    """The sampled values, by kind of randomisation."""


def draw_look(
    recording: Recording, shots: Sequence[Shot], prompt: str, settings: Randomise, key: np.random.SeedSequence
) -> Look:
    """Randomise the lights, textures, room and cameras of a recording, which must be unrandomised."""
    plain = scene = recording.scene
    points = points_of_interest(recording)
    values: dict[str, Any] = {}
    if settings.lights:
        rng = settings.generator(key, "lights")
        scene, values["lights"] = relit(scene, settings.lights, rng, points.mean(0))
    if settings.textures:
        rng = settings.generator(key, "textures")
        scene, values["textures"] = retextured(scene, settings.textures, rng, prompt)
    if settings.room:
        scene, values["room"] = refurnished(scene, settings.room, settings.generator(key, "room"), prompt)
    if wanted := settings.cameras:
        known = dict.fromkeys(camera.name for camera in (*shots, *scene.cameras))
        for name in (name for name in wanted.names or () if name not in known):
            raise unknown("camera in randomise.cameras.names", name, known)
        scenery = standing_boxes(plain, [shape for shape in plain.shapes if is_scenery(plain, shape.link)])
        values["cameras"] = draws = {
            s.name: draw_camera(plain, s, wanted, settings.generator(key, "cameras", s.name), points, scenery)
            for s in shots
            if s.name in (wanted.names or known)
        }
        shots = [disturbed(shot, draws.get(shot.name)) for shot in shots]
        scene = scene.changed(cameras=tuple(disturbed(c, draws.get(c.name)) for c in scene.cameras))
    return Look(replace(recording, scene=scene), list(shots), values)
