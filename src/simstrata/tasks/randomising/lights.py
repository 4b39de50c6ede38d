"""Randomises the brightness, colour, direction and softness of a scene's lights."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from simstrata.geometry.poses import Array, as_vector, to_matrix, upright
from simstrata.scene import Light, Scene
from simstrata.tasks.randomising.settings import Lights, cannot_apply, sample_log_uniform, sample_uniform

SHARES = (0.6, 1.6)
"""The range of factors on each light, and on the ambient light, relative to the others."""
TILT = 15.0
"""The largest change in a directional light's elevation, in degrees."""
SHIFT = 0.4
"""Metres by which a lamp may move along x and y, or a fifth of its distance if that is less."""

_LUMINANCE = np.array([0.2126, 0.7152, 0.0722])


def randomise_lights(
    scene: Scene, settings: Lights, rng: np.random.Generator, focus: Array
) -> tuple[Scene, dict[str, Any]]:
    """Return the scene with randomised lights, and the sampled values.

    The lights are rescaled together at the end, so that the light at `focus` has the sampled brightness.
    """
    before = _illuminance(scene, scene.lights, scene.environment.ambient_up, focus)
    if before <= 0:
        raise cannot_apply("lights", "no light falls on the task's objects")
    brightness = sample_log_uniform(rng, settings.brightness)
    warmth = sample_uniform(rng, settings.warmth)
    turn = sample_uniform(rng, settings.turn_degrees)
    softness = sample_log_uniform(rng, settings.softness)
    tint = np.exp(warmth * np.array([0.3, 0.0, -0.5]))
    shares = [sample_log_uniform(rng, SHARES) for _ in range(len(scene.lights) + 1)]
    lights = [
        _moved(light, rng, math.radians(turn), focus).changed(
            color=as_vector(share * tint * light.color), radius=light.radius * softness
        )
        for light, share in zip(scene.lights, shares[1:], strict=True)
    ]
    up, down = (shares[0] * tint * c for c in (scene.environment.ambient_up, scene.environment.ambient_down))
    gain = brightness * before / max(_illuminance(scene, lights, as_vector(up), focus), before / 4)
    changed = scene.changed(
        lights=tuple(light.changed(color=as_vector(np.multiply(light.color, gain))) for light in lights),
        environment=scene.environment.changed(
            ambient_up=as_vector(gain * up), ambient_down=as_vector(gain * down)
        ),
    )
    values = {"brightness": brightness, "warmth": warmth, "turn_degrees": turn, "softness": softness}
    return changed, values | {"ambient_share": shares[0], "shares": shares[1:]}


def _moved(light: Light, rng: np.random.Generator, turn: float, focus: Array) -> Light:
    """Rotate a light about `focus` and jitter it. Headlights and lights on links do not move."""
    tilt = math.radians(rng.uniform(-TILT, TILT))
    shift = rng.uniform(-1, 1, 2)
    if light.link is not None or light.kind == "headlight":
        return light
    rotation = to_matrix(upright((0, 0, 0), turn))[:3, :3]
    x, y, z = rotation @ light.direction
    if light.kind == "directional":
        heading = math.atan2(y, x)
        height = math.atan2(-z, math.hypot(x, y))
        height = min(max(height + tilt, min(height, math.radians(30))), math.pi / 2)
        level = math.cos(height)
        return light.changed(
            direction=(level * math.cos(heading), level * math.sin(heading), -math.sin(height))
        )
    offset = rotation @ (light.position - focus)
    offset[:2] += shift * min(SHIFT, float(np.linalg.norm(offset)) / 5)
    return light.changed(position=as_vector(focus + offset), direction=as_vector((x, y, z)))


def _illuminance(scene: Scene, lights: Sequence[Light], ambient: Sequence[float], point: Array) -> float:
    """Return the illuminance on a level surface at a point, ignoring shadows."""
    total = float(_LUMINANCE @ ambient)
    for light in lights:
        frame = np.eye(4) if light.link is None else to_matrix(scene.link(light.link).pose)
        axis = frame[:3, :3] @ light.direction / (np.linalg.norm(light.direction) or 1)
        share = 0.6 if light.kind == "headlight" else -axis[2]
        if light.kind in ("spot", "point"):
            way = point - frame[:3] @ (*light.position, 1)
            distance = max(float(np.linalg.norm(way)), 1e-3)
            share = -way[2] / distance / max(np.dot(light.attenuation, (1, distance, distance**2)), 1e-6)
            if light.kind == "spot":
                cosine = float(axis @ way) / distance
                share *= cosine**light.exponent if cosine > max(math.cos(light.cutoff), 0) else 0
        total += max(share, 0) * float(_LUMINANCE @ light.color)
    return total
