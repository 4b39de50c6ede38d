"""Exposure, motion blur and sensor noise. None of them changes a label."""

import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simstrata.geometry.poses import Array
from simstrata.render.colors import MIDDLE_GREY, SRGB_TO_LINEAR, linear_to_patch
from simstrata.render.frames import Frame, Patch, Renderer
from simstrata.scene.camera_settings import Effects, ImagingCamera

BLUR_SAMPLES = 9
"""The number of images averaged for motion blur. The middle one is at the row's own time."""
TELEPORT_DISTANCE = 1.0
"""A link that moves this many metres between rows (as a film camera may) was teleported, and is not
blurred.
"""
GREY_LEVEL = 0.00333
"""The step in linear light between two 8-bit levels, at middle grey."""
READ_SHARE = 0.1
"""Read noise, as a fraction of the variance at middle grey. The rest is shot noise, which grows with
light.
"""
DEPTH_EDGE, EDGE_LOSS = 0.03, 0.7
"""The relative depth step that counts as an edge, and the probability that an edge pixel drops out."""


@dataclass(frozen=True)
class PoseWindow:
    """One row's link poses, with those of the rows before and after it where they exist."""

    poses: Array
    before: Array | None
    after: Array | None
    fps: int
    key: Sequence[int]
    """The noise seed. It must differ between rows and between episodes."""

    def at(self, seconds: float) -> Array:
        """Interpolate the poses `seconds` after the row (before, if negative), or extrapolate at an end."""
        sides = [(self.after, 1), (self.before, -1)][:: 1 if seconds > 0 else -1]
        other, sign = next(((poses, sign) for poses, sign in sides if poses is not None), (self.poses, 0))
        moved = (other != self.poses).any(1) & (
            np.linalg.norm((other - self.poses)[:, :3], axis=1) < TELEPORT_DISTANCE
        )
        start = self.poses[moved]
        end = other[moved]
        poses = self.poses.copy()
        end[:, 3:] *= np.where((start[:, 3:] * end[:, 3:]).sum(1, keepdims=True) < 0, -1, 1)
        between = start + (end - start) * (sign * seconds * self.fps)
        between[:, 3:] /= np.linalg.norm(between[:, 3:], axis=1, keepdims=True)
        poses[moved] = between
        return poses


def noise_key(task: str, seed: int, attempt: int, stream: int = 0) -> tuple[int, ...]:
    """Return the part of `PoseWindow.key` that identifies an episode."""
    return zlib.crc32(task.encode()), seed, attempt, stream


def begin_capture(
    renderer: Renderer, moment: PoseWindow, camera: ImagingCamera, layers: Collection[str]
) -> Callable[[], Frame]:
    """Start a frame like `Renderer.begin`, applying the camera's effects."""
    if camera.effects is None:
        return renderer.begin(moment.poses, camera, layers)
    frame = capture(renderer, moment, camera, layers)
    return lambda: frame


def capture(renderer: Renderer, moment: PoseWindow, camera: ImagingCamera, layers: Collection[str]) -> Frame:
    """Render a frame like `Renderer.render`, applying the camera's effects."""
    frame = renderer.render(moment.poses, camera, layers)
    effects = camera.effects
    if effects is None:
        return frame
    key = [*moment.key, zlib.crc32(camera.name.encode()), effects.seed]
    for_color, for_depth = np.random.default_rng(key).spawn(2)
    instants = [frame]
    if effects.shutter and frame.colors:
        times = [effects.shutter * (i - BLUR_SAMPLES // 2) / BLUR_SAMPLES for i in range(BLUR_SAMPLES)]
        instants += [renderer.render(moment.at(time), camera, list(frame.colors)) for time in times if time]
    colors = {layer: _exposed(instants, layer, effects, for_color) for layer in frame.colors}
    noisy = None
    if effects.depth_noise and frame.background_depth is not None:
        noisy = Patch(0, 0, _noisy_depth(frame.depth(), effects.depth_noise, for_depth))
    return replace(frame, colors=colors, noisy_depth=noisy)


def _exposed(instants: list[Frame], layer: str, effects: Effects, rng: np.random.Generator) -> Patch:
    """Apply blur and exposure to a layer. Only the composite gets noise, as the others are ground truth."""
    patch = instants[0].colors[layer]
    noise = effects.noise if layer == "composite" else 0.0
    if all(each.colors[layer] is patch for each in instants):
        if not noise and not effects.exposure:
            return patch
        instants = instants[:1]
    shares = SRGB_TO_LINEAR * (2**effects.exposure / len(instants))
    light = shares.take(instants[0].rgb(layer))
    for each in instants[1:]:
        light += shares.take(each.rgb(layer))
    if noise:
        spread = np.sqrt(light * ((1 - READ_SHARE) / MIDDLE_GREY) + READ_SHARE) * (noise * GREY_LEVEL)
        light += spread * rng.standard_normal(light.shape, dtype=np.float32)
    return linear_to_patch(light)


def _noisy_depth(depth: Array, spread: float, rng: np.random.Generator) -> Array:
    """Add a stereo camera's errors to a depth image: noise in disparity, and holes along edges."""
    beside = np.pad(depth, 1, mode="edge")
    edge = np.zeros(depth.shape, dtype=bool)
    for other in (beside[:-2, 1:-1], beside[2:, 1:-1], beside[1:-1, :-2], beside[1:-1, 2:]):
        edge |= np.abs(other - depth) > DEPTH_EDGE * depth
    factor = 1 + spread * depth * rng.standard_normal(depth.shape, dtype=np.float32)
    kept = (factor > 0.1) & ~(edge & (rng.random(depth.shape, dtype=np.float32) < EDGE_LOSS))
    noisy: Array = np.divide(depth, factor, out=np.zeros_like(depth), where=kept)
    return noisy
