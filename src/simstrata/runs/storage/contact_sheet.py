"""The contact sheet: one image that shows all layers of a sample frame."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from simstrata.episodes import layout
from simstrata.episodes.reader import Episode, open_episode
from simstrata.geometry.poses import Array
from simstrata.render import COLOR_LAYERS
from simstrata.render.false_colors import depth_colors, flow_colors, id_colors, normal_colors
from simstrata.runs.storage.folder import RunFolder

COLUMNS = 4
TILE_WIDTH = 400
GAP = 6
CAPTION = 24
BACKDROP = (38, 41, 46)
INK = (230, 232, 235)


def write_contact_sheet(run: RunFolder, episode: Path | None = None) -> Path | None:
    """Write the contact sheet of an episode, by default the run's first, and return its path.

    Return None if there is no rendered episode.
    """
    episode = episode or next(iter(layout.episodes_in(run.path).values()), None)
    if episode is None or (sheet := render_contact_sheet(episode)) is None:
        return None
    with run.files.writing(layout.CONTACT_SHEET) as temporary:
        sheet.save(temporary, "PNG", compress_level=2)
    return run.path / layout.CONTACT_SHEET


def render_contact_sheet(episode: Path) -> Image.Image | None:
    """Return an episode's contact sheet, or None if it has no rendered frames."""
    with open_episode(episode) as opened:
        tiles = [
            (f"{camera}: {name}", tile) for camera in opened.cameras for name, tile in _tiles(opened, camera)
        ]
    if not tiles:
        return None
    height = max(round(TILE_WIDTH * tile.shape[0] / tile.shape[1]) for _, tile in tiles)
    height = min(height, 2 * TILE_WIDTH)
    columns = min(COLUMNS, len(tiles))
    cell = (TILE_WIDTH + GAP, height + CAPTION + GAP)
    sheet = Image.new(
        "RGB", (columns * cell[0] + GAP, math.ceil(len(tiles) / columns) * cell[1] + GAP), BACKDROP
    )
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(15)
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
    rows = episode.rows(camera)
    layers = episode.stored.meta.cameras[camera].layers
    if not rows:
        return
    t = rows[len(rows) * 3 // 4]
    yield from ((layer, episode.rgb(camera, t, layer)) for layer in layers if layer in COLOR_LAYERS)
    if "ids" in layers:
        yield "link ids", id_colors(episode.link_ids(camera, t), len(episode.links))
    if "depth" in layers:
        yield "depth", depth_colors(episode.depth(camera, t))
    if "normals" in layers or "depth" in layers:
        yield "normals", normal_colors(episode.normals(camera, t))
    if "ids" in layers and "depth" in layers:
        yield "optical flow", flow_colors(episode.flow(camera, t))
        for role in (r for r in ("robot", "object") if any(e.role == r for e in episode.entities.values())):
            visible = episode.mask(camera, t, role)
            amodal = episode.mask(camera, t, role, amodal=True)
            colors = np.array([(0, 0, 0), (255, 110, 40), (255, 255, 255)])
            yield f"{role} mask (orange: hidden part)", colors[amodal.astype(int) + visible]
            yield f"{role} depth", depth_colors(episode.depth(camera, t, role))
