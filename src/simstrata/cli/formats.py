"""The commands for other dataset formats: `export`, `merge`, `import` and `push`."""

import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import Positional

import simstrata
from simstrata.cli.collect import flag
from simstrata.cli.output import pluralise, print_json, print_notices, report_export, show_progress


def _given(command: Any) -> dict[str, Any]:
    """Return the flags that were given, as arguments for the Python API."""
    return {key: value for key, value in asdict(command).items() if value is not None and key != "json"}


@dataclass(kw_only=True)
class Export:
    """Write episodes as a dataset that other tools load. It appears whole or not at all."""

    path: Positional[Path]
    """An episode, a run, or a folder above runs. For usd, also a task, whose first world is written."""
    format: Annotated[str, flag("NAME")]
    """lerobot (which is lerobot-v3), lerobot-v2.1, droid, robomimic, frames, coco, bop, mobilitygen or
    usd."""
    out: Annotated[Path, flag("FOLDER")]
    """The dataset's folder. For robomimic it may be a file that ends in .hdf5."""
    append: Annotated[bool, flag("")] = False
    """Add the episodes that the dataset does not hold yet (lerobot, droid, frames)."""
    overwrite: Annotated[bool, flag("")] = False
    """Replace a dataset that simstrata wrote. Your own files in it stay."""
    cameras: Annotated[str | None, flag("A,B", "all that were rendered")] = None
    """Which cameras to export."""
    layers: Annotated[str | None, flag("all|rgb|A,B", "composite; for frames, all")] = None
    """Any of composite, robot_only, object_only and background_only (lerobot, robomimic, frames)."""
    masks: Annotated[str | None, flag("A,B", "none; for frames, robot,object")] = None
    """Visible and amodal masks of these entities or roles, such as robot,cube (lerobot, frames)."""
    depth: Annotated[bool, flag("")] = False
    """Add each camera's depth, in whole millimetres (lerobot-v3)."""
    channels: Annotated[str | None, flag("A,B")] = None
    """Add these channels as features, such as subtask (lerobot)."""
    keys: Annotated[str | None, flag("lerobot|openpi", "lerobot")] = None
    """How features are named: observation.state and action, or state and actions (lerobot)."""
    controller: Annotated[str | None, flag("joint|eef", "joint")] = None
    """Joint positions, or the tool's pose and its changes (lerobot, robomimic)."""
    units: Annotated[str | None, flag("degrees|percent|radians", "degrees")] = None
    """For an SO-101's joints: LeRobot's with `use_degrees` on or off, or the simulation's (lerobot)."""
    object_poses: Annotated[bool, flag("")] = False
    """Add the objects' poses, as observation.environment_state (lerobot)."""
    fps: Annotated[int | None, flag("N", "that of the images")] = None
    """A lower frame rate (lerobot, robomimic)."""
    resolution: Annotated[str | None, flag("WxH", "each camera's own")] = None
    """Centre-crop each image to this aspect ratio, and scale it to this size (lerobot, robomimic)."""
    stride: Annotated[int | None, flag("N", "1")] = None
    """Take every Nth frame (coco, bop, mobilitygen)."""
    valid_share: Annotated[float | None, flag("SHARE", "0.1")] = None
    """The share of episodes in the validation mask (robomimic)."""
    file_mb: Annotated[float | None, flag("MB", "100 for rows, 200 for videos")] = None
    """Start a new file at this size (lerobot-v3)."""
    task: Annotated[str | None, flag("FILE")] = None
    """The episodes' task, if it is your own. Its world gives the physics (usd)."""
    ignore_names: Annotated[bool, flag("")] = False
    """Join features whose columns are named differently (lerobot)."""
    ignore_effects: Annotated[bool, flag("")] = False
    """Join episodes whose cameras have different effects or renderers (lerobot, droid)."""
    workers: Annotated[int | None, flag("N", "one for each core")] = None
    """The number of worker processes; 0 works in this process. The dataset does not depend on it."""
    json: Annotated[bool, flag("")] = False
    """Print the result as JSON."""

    def run(self) -> int:
        with show_progress() as progress:
            result = simstrata.export(**_given(self), progress=progress)
        report_export(result, self.json)
        return 0


@dataclass(kw_only=True)
class Merge:
    """Join LeRobot datasets of either version, with new numbers and statistics."""

    paths: Positional[tuple[Path, ...]]
    """The datasets, in order."""
    out: Annotated[Path, flag("FOLDER")]
    """The new dataset's folder."""
    format: Annotated[str | None, flag("NAME", "lerobot-v3, or lerobot-v2.1 if no dataset is v3")] = None
    """The new dataset's version."""
    rename: Annotated[list[str], flag("OLD=NEW")] = field(default_factory=list)
    """Rename a feature wherever it occurs. May be repeated."""
    drop: Annotated[list[str], flag("KEY")] = field(default_factory=list)
    """Leave a feature out wherever it occurs. May be repeated."""
    resolution: Annotated[str | None, flag("WxH")] = None
    """Resize every colour video to this size."""
    ignore_names: Annotated[bool, flag("")] = False
    """Join features whose columns are named differently. The first dataset's names are kept."""
    ignore_effects: Annotated[bool, flag("")] = False
    """Join episodes whose cameras have different effects or renderers."""
    file_mb: Annotated[float | None, flag("MB", "100 for rows, 200 for videos")] = None
    """Start a new file at this size (lerobot-v3)."""
    overwrite: Annotated[bool, flag("")] = False
    """Replace a dataset that simstrata wrote. Your own files in it stay."""
    json: Annotated[bool, flag("")] = False
    """Print the result as JSON."""

    def run(self) -> int:
        given = _given(self)
        given["drop"] = ",".join(self.drop) or None
        with show_progress() as progress:
            result = simstrata.merge(**given, progress=progress)
        report_export(result, self.json)
        return 0


@dataclass(kw_only=True)
class Import:
    """Turn Franka captures, or robomimic, Isaac Lab, LeRobot or MobilityGen data, into a run."""

    paths: Positional[tuple[Path, ...]]
    """.npz captures, .hdf5 files, MobilityGen recordings, folders of any of these, or LeRobot datasets."""
    out: Annotated[Path | None, flag("FOLDER", "data")] = None
    """Where the run's folder is made."""
    name: Annotated[str | None, flag("NAME", "that of the first path")] = None
    """The run's folder inside --out."""
    prompt: Annotated[str | None, flag("TEXT", "the source's own")] = None
    """The language instruction. Captures have none, so they need it."""
    fps: Annotated[int | None, flag("N", "the source's own; 15 for captures")] = None
    """The rate at which the rows were recorded. No row is dropped."""
    crop: Annotated[str | None, flag("W:H|X,Y,W,H")] = None
    """Centre-crop each image to this aspect ratio, such as 16:9, or crop it to this box of pixels."""
    resolution: Annotated[str | None, flag("WxH")] = None
    """After --crop, centre-crop to this aspect ratio and scale to this size."""
    cameras: Annotated[str | None, flag("A,OLD=NEW", "all")] = None
    """Which of the source's cameras to take, and under what names."""
    state: Annotated[str | None, flag("A,B")] = None
    """The features or observations that make up the state, where they are not found by name."""
    action: Annotated[str | None, flag("A,B")] = None
    """The features that make up the action, where they are not found by name."""
    robot: Annotated[str | None, flag("NAME|FILE", "by its robot_type")] = None
    """The robot to show in a MobilityGen recording."""
    scene: Annotated[str | None, flag("FILE", "its stage.usd")] = None
    """The scene to show it in."""
    workers: Annotated[int | None, flag("N", "one for each core")] = None
    """The number of worker processes; 0 works in this process."""
    json: Annotated[bool, flag("")] = False
    """Print the result as JSON."""

    def run(self) -> int:
        with show_progress() as progress:
            result = simstrata.import_episodes(**_given(self), progress=progress)
        print_notices(result.notices)
        if self.json:
            print_json(asdict(result) | {"ok": result.ok})
        else:
            skipped = f" ({result.n_skipped:,} were already there)" if result.n_skipped else ""
            print(f"Imported {pluralise(result.n_episodes, 'episode')} into {result.path}{skipped}")
        for fault in result.faults:
            print(f"error: {fault}", file=sys.stderr)
        return 0 if result.ok else 1


@dataclass(kw_only=True)
class Push:
    """Upload an exported dataset to the Hugging Face Hub. Log in first, with `hf auth login` or HF_TOKEN."""

    path: Positional[Path]
    """The dataset's folder."""
    repo: Annotated[str, flag("OWNER/NAME")]
    """The dataset on the Hub. It is made if it does not exist."""
    public: Annotated[bool, flag("")] = False
    """Let anyone see it. Otherwise it is private."""
    overwrite: Annotated[bool, flag("")] = False
    """Replace the dataset that is already there, as after --append."""
    json: Annotated[bool, flag("")] = False
    """Print the result as JSON."""

    def run(self) -> int:
        result = simstrata.push(**_given(self))
        if self.json:
            print_json(asdict(result))
        else:
            tag = f", tagged {result.tag}" if result.tag else ""
            print(f"Pushed to {result.url} ({'private' if result.private else 'public'}{tag})")
        return 0
