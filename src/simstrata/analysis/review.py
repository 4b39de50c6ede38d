"""`review`: grid videos that show a run's episodes side by side."""

import math
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import av
from PIL import Image, ImageDraw, ImageFont
from pydantic import Field

from simstrata.episodes import layout
from simstrata.episodes.dataset import find_runs
from simstrata.episodes.reader import Episode, open_episode
from simstrata.runs.progress import Progress, silent, tracked
from simstrata.runs.render_settings import Stride
from simstrata.runs.settings import validate_command_settings
from simstrata.runs.storage.contact_sheet import BACKDROP, INK
from simstrata.runs.storage.folder import predates_manifests
from simstrata.scene.base import Record
from simstrata.scene.fields import Flag
from simstrata.utils.errors import InputError, unknown_name_error
from simstrata.utils.files import writing_to
from simstrata.utils.outputs import OutputFolder

FOLDER = "review"
PAGE = (1920, 1080)
"""The largest size of a grid video, in pixels."""
MIN_HEIGHT, GAP, CAPTION = 120, 4, 20
"""In pixels. Smaller images are enlarged to `MIN_HEIGHT`, so that their captions fit."""


class _Settings(Record):
    stride: Stride
    per_page: Annotated[int, Field(ge=1, le=64)]


def review(
    path: str | Path,
    out: str | Path | None = None,
    *,
    camera: str | None = None,
    wrist: bool = False,
    all_cameras: Annotated[bool, Flag(name="all")] = False,
    layer: str = "composite",
    stride: int = 1,
    per_page: int = 16,
    progress: Progress = silent,
) -> list[Path]:
    """Write grid videos of each run at or below `path`.

    The episodes in a video start together, and each holds its last frame until the longest has ended.

    Args:
        path: An episode, a run or a folder of runs.
        out: A folder for the videos. By default each run's own `review` folder.
        camera: The camera to show. By default the first.
        wrist: Show each episode's wrist camera beside it.
        all_cameras: Write videos for every camera.
        layer: The layer to show: composite, robot_only, object_only or background_only.
        stride: Show every Nth row. The video still plays in real time.
        per_page: The number of episodes in each video.
        progress: A callback for progress reports.

    Returns:
        The videos' paths.
    """
    validate_command_settings(_Settings, {"stride": stride, "per_page": per_page})
    if all_cameras and camera is not None:
        raise InputError("Give --camera or --all, not both.")
    pages: dict[Path, tuple[list[Path], tuple[str, ...]]] = {}
    folders: dict[Path, OutputFolder] = {}
    for run, episodes in find_runs(path).items():
        folder = run / FOLDER if out is None else layout.absolute(out)
        folders[folder] = OutputFolder(folder, "review")
        if out is None and predates_manifests(layout.run_of(run)):
            folders[folder].manifest.adopt(video.name for video in folder.glob("*_[0-9][0-9][0-9].mp4"))
        for cameras in _views(episodes[0], camera, wrist, all_cameras, layer) if episodes else ():
            name = episodes[0].name if layout.is_episode(layout.absolute(path)) else run.name
            stem = "_".join(filter(None, [name, *cameras, layer.removeprefix("composite")]))
            for number, start in enumerate(range(0, len(episodes), per_page), 1):
                if (video := folder / f"{stem}_{number:03d}.mp4") in pages:
                    raise InputError(f"Several runs would write {video}. Leave out --out.")
                pages[video] = episodes[start : start + per_page], cameras
    if not pages:
        raise InputError(f"{path} holds no episodes.")
    for output in folders.values():
        output.check(*(video.name for video in pages if video.parent == output.path))
    for video, (episodes, cameras) in tracked(progress, "Writing pages", pages.items()):
        with (
            ExitStack() as stack,
            writing_to(video.parent),
            folders[video.parent].writing(video.name) as file,
        ):
            _write_page(
                file, [stack.enter_context(open_episode(e)) for e in episodes], cameras, layer, stride
            )
    for video in pages:
        _remove_later_pages(folders[video.parent], video, pages)
    return list(pages)


def _views(
    path: Path, camera: str | None, wrist: bool, all_cameras: bool, layer: str
) -> list[tuple[str, ...]]:
    """Return the cameras shown in each series of videos."""
    with open_episode(path) as episode:
        shots = episode.stored.meta.cameras
        filmed = [name for name, shot in shots.items() if layer in shot.layers] or episode.cameras
        if camera is not None and camera not in shots:
            raise unknown_name_error("camera", camera, filmed)
        wrists = tuple(name for name in filmed if wrist and re.search("wrist|eye_in_hand", name))
        others = [name for name in filmed if name not in wrists]
        if wrist and not (wrists and others):
            raise InputError(
                f"--wrist needs a wrist camera and another, but {path.parent} has only {', '.join(filmed)}. "
                "`simstrata render --cameras` can add one."
            )
        chosen = others if all_cameras else [camera] if camera else others[:1]
        for name in chosen:
            episode.rgb(name, 0, layer)  # Raises a helpful error if the layer is missing.
        return [tuple(dict.fromkeys((name, *wrists))) for name in chosen]


def _write_page(
    video: Path, episodes: list[Episode], cameras: tuple[str, ...], layer: str, stride: int
) -> None:
    meta = episodes[0].stored.meta
    step = max(stride, min(meta.cameras[camera].stride for camera in cameras))
    # Not `open_h264`, whose frequent keyframes serve random access at a cost in size.
    with av.open(video, "w", "mp4", {"movflags": "faststart"}) as container:
        options = {"preset": "veryfast", "crf": "20"}
        stream: Any = container.add_stream("libx264", rate=Fraction(meta.fps, step), options=options)
        for index, page in enumerate(_draw(episodes, cameras, layer, step)):
            if not index:
                stream.width, stream.height = page.size
                stream.codec_context.colorspace = 6  # BT.601, which FFmpeg converts with.
            frame: Any = av.VideoFrame
            container.mux(stream.encode(frame.from_image(page)))
        container.mux(stream.encode())


def _draw(episodes: list[Episode], cameras: tuple[str, ...], layer: str, step: int) -> Iterator[Image.Image]:
    """Yield the frames of a grid video. The same image object is updated and yielded each time."""
    shots = [episodes[0].stored.meta.cameras[camera] for camera in cameras]
    shape = sum(shot.width / shot.height for shot in shots)

    def height_with(columns: int) -> float:
        rows = math.ceil(len(episodes) / columns)
        fitting = (
            min((PAGE[0] - GAP) / columns - GAP, ((PAGE[1] - GAP) / rows - CAPTION - GAP) * shape) / shape
        )
        return max(fitting, 2)

    columns = max(range(1, len(episodes) + 1), key=height_with)
    height = int(min(height_with(columns), max(MIN_HEIGHT, *(shot.height for shot in shots)))) // 2 * 2
    widths = [max(int(height * shot.width / shot.height) // 2 * 2, 2) for shot in shots]
    cell = (sum(widths) + GAP, height + CAPTION + GAP)
    page = Image.new(
        "RGB", (columns * cell[0] + GAP, math.ceil(len(episodes) / columns) * cell[1] + GAP), BACKDROP
    )
    font = ImageFont.load_default(13)
    for row in range(0, max(map(len, episodes)) - 1 + step, step):
        for i, episode in enumerate(episodes):
            last = len(episode) - 1
            if row >= last + step:
                continue
            x, y = GAP + i % columns * cell[0], GAP + i // columns * cell[1]
            caption = Image.new("RGB", (sum(widths), CAPTION), BACKDROP)
            text = f"{episode.path.name.replace('_', ' ')}   {min(row, last) / episode.meta['fps']:.1f} s"
            ImageDraw.Draw(caption).text((2, 2), text + "   ended" * (row >= last), fill=INK, font=font)
            page.paste(caption, (x, y))
            for camera, width in zip(cameras, widths, strict=True):
                shown = min(row, last) - min(row, last) % episode.rows(camera).step
                image = Image.fromarray(episode.rgb(camera, shown, layer))
                page.paste(image.resize((width, height), Image.Resampling.BILINEAR), (x, y + CAPTION))
                x += width
        yield page


def _remove_later_pages(folder: OutputFolder, video: Path, written: Collection[Path]) -> None:
    """Remove the pages after `video` that are left from an earlier, longer review."""
    stem, _, number = video.stem.rpartition("_")
    for later in count(int(number) + 1):
        name = f"{stem}_{later:03d}.mp4"
        if folder.path / name in written or name not in folder.manifest:
            return
        folder.remove(name)
