"""Path tracing of selected pixels of an image, and merging of the partial images."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter

from simstrata.geometry.poses import Array
from simstrata.render.pathtrace.libraries import load, mitsuba, rgb, transform
from simstrata.scene import Camera
from simstrata.scene.camera_settings import PathTracing
from simstrata.utils.heartbeat import heartbeat

LIGHT, COVER = np.s_[..., :3], np.s_[..., 3:]
"""The channels of a traced image: light, premultiplied by coverage, and the pixel's coverage (alpha)."""
TILE = 16
_OPENCV_FROM_MITSUBA = np.diag([-1.0, -1.0, 1.0, 1.0])


class Film:
    """Traces images for a camera with square pixels. Its random numbers are the same in every frame."""

    def __init__(self, camera: Camera, pose: Array, settings: PathTracing, has_alpha: bool) -> None:
        self._has_alpha = has_alpha
        self._camera = camera
        self._pose = pose
        self._settings = settings

    def trace(self, things: list[Any], wanted: Array, with_sky: bool = False) -> Array:
        """Trace Mitsuba shapes and emitters at the `wanted` pixels. Return (H, W, 4), with 0 elsewhere."""
        image = np.zeros((*wanted.shape, 4), dtype=np.float32)
        if not wanted.any():
            return image
        # Mitsuba's `hide_emitters` crashes on instances, so the sky is traced separately and subtracted. Its
        # `ldsampler` sends the same primary rays each time.
        kind = "volpath" if self._has_alpha else "path"  # The shadow rays of "path" stop at a hole.
        tracers: list[Any] = [{"type": kind, "max_depth": depth} for depth in (self._settings.bounces + 2, 1)]
        scenes = [_scene(things)] * 3
        if self._has_alpha:  # Coverage is then the share of a white sky that does not come through.
            shapes = [thing for thing in things if not isinstance(thing, mitsuba().Emitter)]
            scenes[2] = _scene([*shapes, load({"type": "constant", "radiance": rgb((1, 1, 1))})])
        tracers.append(tracers[1] if self._has_alpha else {"type": "depth"})
        passes = [
            (load(tracer | {"block_size": TILE}), scene)
            for tracer, scene in zip(tracers, scenes, strict=True)
        ]
        for rows, columns in _windows(wanted):
            heartbeat()
            sensor = self._sensor(rows, columns)
            seed = rows.start * 256 + columns.start // TILE
            light, sky, hits = (
                np.nan_to_num(np.array(t.render(scene, sensor, seed)), posinf=0) for t, scene in passes
            )
            light = light[LIGHT] if with_sky else np.maximum(light - sky, 0)[LIGHT]
            cover = np.where(hits[..., :1] < 0.999, 1 - hits[..., :1], 0) if self._has_alpha else hits[COVER]
            image[rows, columns] = np.dstack([light, cover]) * wanted[rows, columns, None]
        return image

    def _sensor(self, rows: slice, columns: slice) -> Any:
        camera = self._camera
        mitsuba_film = {"type": "hdrfilm", "pixel_format": "rgba", "rfilter": {"type": "box"}}
        crop = {"crop_offset_x": columns.start, "crop_width": columns.stop - columns.start}
        crop |= {"crop_offset_y": rows.start, "crop_height": rows.stop - rows.start}
        return load(
            {
                "type": "perspective",
                "fov": math.degrees(2 * math.atan(camera.width / 2 / camera.fx)),
                "fov_axis": "x",
                "principal_point_offset_x": ((camera.width - 1) / 2 - camera.cx) / camera.width,
                "principal_point_offset_y": ((camera.height - 1) / 2 - camera.cy) / camera.height,
                "near_clip": camera.near,
                "far_clip": camera.near + 1e5,
                "to_world": transform(self._pose @ _OPENCV_FROM_MITSUBA),
                "film": mitsuba_film | crop | {"width": camera.width, "height": camera.height},
                "sampler": {"type": "ldsampler", "sample_count": self._settings.samples},
            }
        )


def _scene(things: list[Any]) -> Any:
    return load({"type": "scene"} | {f"thing_{i}": thing for i, thing in enumerate(dict.fromkeys(things))})


def _windows(wanted: Array) -> Iterator[tuple[slice, slice]]:
    """Yield horizontal strips of tiles that cover `wanted`. A pixel's random numbers depend on its strip."""
    for top in range(0, len(wanted), TILE):
        rows = slice(top, min(top + TILE, len(wanted)))
        width = wanted.shape[1]
        used = np.logical_or.reduceat(wanted[rows].any(0), np.arange(0, width, TILE))
        for start, stop in np.flatnonzero(np.diff(used, prepend=False, append=False)).reshape(-1, 2).tolist():
            yield rows, slice(start * TILE, min(stop * TILE, width))


def merge_partial_images(parts: list[Array], has_sky: Array) -> Array:
    """Merge images of disjoint pixels, filling partly covered edge pixels from across the edge."""
    whole: Array = np.sum(parts, axis=0)
    around = uniform_filter(whole, (3, 3, 1))
    filled = whole.copy()
    for part in parts if len(parts) > 1 else ():
        others = around - uniform_filter(part, (3, 3, 1))
        cover = part[COVER][..., 0]
        share = others[COVER][..., 0]
        edge = (cover > 0) & (cover < 1) & (share > 1e-3) & ~has_sky
        filled[edge] += others[edge] * ((1 - cover[edge]) / share[edge])[:, None]
    missed = (filled[COVER][..., 0] == 0) & (around[COVER][..., 0] > 1e-3) & ~has_sky  # All its rays missed.
    filled[missed] = around[missed] / around[missed][COVER]
    return filled
