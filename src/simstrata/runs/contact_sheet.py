"""One picture of a run's layers."""

import colorsys
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from simstrata.episodes import layout
from simstrata.episodes.files import atomically
from simstrata.episodes.reader import Episode, open_episode
from simstrata.geometry.poses import Array
from simstrata.render import COLOR_LAYERS

COLUMNS, TILE_WIDTH, GAP, CAPTION = 4, 400, 6, 24
BACKDROP, INK = (38, 41, 46), (230, 232, 235)

_RAMP = np.array([(255, 244, 190), (250, 160, 80), (205, 70, 110), (100, 40, 130), (25, 20, 70)])


def write_contact_sheet(run: Path, episode: Path | None = None) -> Path | None:
    """Draw the layers of an episode, by default the run's first. None if it has no pictures."""
    episode = episode or next(iter(layout.episodes_in(run).values()), None)
    if episode is None or (sheet := draw_contact_sheet(episode)) is None:
        return None
    with atomically(run / layout.CONTACT_SHEET) as temporary:
        sheet.save(temporary, "PNG", compress_level=2)
    return run / layout.CONTACT_SHEET


def draw_contact_sheet(episode: Path) -> Image.Image | None:
    with open_episode(episode) as opened:
        tiles = [
            (f"{camera}: {name}", tile) for camera in opened.cameras for name, tile in _tiles(opened, camera)
        ]
    if not tiles:
        return None
    height = max(round(TILE_WIDTH * tile.shape[0] / tile.shape[1]) for _, tile in tiles)
    height, columns = min(height, 2 * TILE_WIDTH), min(COLUMNS, len(tiles))
    cell = (TILE_WIDTH + GAP, height + CAPTION + GAP)
    sheet = Image.new(
        "RGB", (columns * cell[0] + GAP, math.ceil(len(tiles) / columns) * cell[1] + GAP), BACKDROP
    )
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for i, (caption, tile) in enumerate(tiles):
        x, y = GAP + i % columns * cell[0], GAP + i // columns * cell[1]
        scale = min(TILE_WIDTH / tile.shape[1], height / tile.shape[0])
        size = (max(round(tile.shape[1] * scale), 1), max(round(tile.shape[0] * scale), 1))
        sheet.paste(
            Image.fromarray(tile.astype(np.uint8)).resize(size, Image.Resampling.LANCZOS), (x, y + CAPTION)
        )
        draw.text((x + 2, y + 3), caption, fill=INK, font=font)
    return sheet


def _tiles(episode: Episode, camera: str) -> Iterator[tuple[str, Array]]:
    rows, layers = episode.rows(camera), episode.stored.meta.cameras[camera].layers
    if not rows:
        return
    t = rows[len(rows) * 3 // 4]
    yield from ((layer, episode.rgb(camera, t, layer)) for layer in layers if layer in COLOR_LAYERS)
    if "ids" in layers:
        hues = [
            colorsys.hsv_to_rgb(0.618 * i % 1, 0.55, 0.95 - 0.15 * (i % 3)) for i in range(len(episode.links))
        ]
        yield "link ids", (255 * np.array([(0, 0, 0), *hues]))[episode.link_ids(camera, t)]
    if "depth" in layers:
        yield "depth", _depth_colors(episode.depth(camera, t))
    if "normals" in layers or "depth" in layers:
        yield "normals", 127.5 + episode.normals(camera, t) * (127, -127, -127)
    if "ids" in layers and "depth" in layers:
        yield "optical flow", _flow_colors(np.nan_to_num(episode.flow(camera, t)))
        for role in (r for r in ("robot", "object") if any(e.role == r for e in episode.entities.values())):
            visible, amodal = episode.mask(camera, t, role), episode.mask(camera, t, role, amodal=True)
            colors = np.array([(0, 0, 0), (255, 110, 40), (255, 255, 255)])
            yield f"{role} mask (orange: hidden part)", colors[amodal.astype(int) + visible]
            yield f"{role} depth", _depth_colors(episode.depth(camera, t, role))


def _depth_colors(depth: Array) -> Array:
    covered = depth > 0
    levels = np.log(depth, where=covered, out=np.zeros_like(depth))
    low, high = np.percentile(levels[covered], (0.5, 99.5)) if covered.any() else (0, 1)
    stops = np.linspace(low, high + 1e-6, len(_RAMP))
    return np.stack([np.interp(levels, stops, channel) * covered for channel in _RAMP.T], axis=-1)


def _flow_colors(flow: Array) -> Array:
    """Direction as hue and speed as saturation."""
    speed, angle = np.hypot(flow[..., 0], flow[..., 1]), np.arctan2(flow[..., 1], flow[..., 0])
    hue = 0.5 + 0.5 * np.cos(angle[..., None] - np.arange(3) * math.tau / 3)
    colors: Array = 255 * (1 - np.sqrt(speed / max(speed.max(), 0.05))[..., None] * (1 - hue))
    return colors
