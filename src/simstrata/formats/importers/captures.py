"""Import of captures from a real Franka arm, with one `.npz` file for each episode."""

import io
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from simstrata.formats.importers.demonstration import Demonstration, ImportedRobot, ImportItem
from simstrata.formats.importers.options import ImportOptions
from simstrata.formats.importers.panda import PANDA, PANDA_COLUMNS, PANDA_JOINTS, PANDA_OPENING
from simstrata.geometry.poses import Array
from simstrata.utils.errors import InputError
from simstrata.utils.safe_pickle import read_array

FPS = 15
CAMERAS = {"cam0": "front", "cam1": "wrist"}
"""The new name of each capture camera, to match the built-in tasks."""
GRIPPER_SLACK = 0.05
"""How far a real gripper may read beyond 0 and 1."""
_IMAGES = "observation/image/"


def find(path: Path, options: ImportOptions) -> list[ImportItem]:
    """Check the options, and return a capture's one `ImportItem`."""
    if options.prompt is None:
        raise InputError(
            'Captures hold no instruction. Give one, such as --prompt "Put the mug in the bowl."'
        )
    if options.state or options.action:
        raise InputError("--state and --action are not for captures, whose columns are fixed.")
    return [ImportItem(path, "", partial(_read, path, options))]


def _read(path: Path, options: ImportOptions) -> Demonstration:
    with zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]

        def numbers(name: str, width: int) -> Array:
            if (key := f"observation/{name}") not in keys:
                raise InputError(f"it has no {key}. It has: {', '.join(keys) or 'nothing'}")
            values = read_array(archive, key).astype(np.float64)
            values = values[:, None] if values.ndim == 1 else values
            if values.shape[1:] != (width,):
                raise InputError(f"its {key} has the shape {values.shape}, not (rows, {width})")
            return values

        joints = numbers("joint_position", PANDA_JOINTS)
        closure = numbers("gripper_position", 1)
        velocities = numbers("joint_velocity", PANDA_JOINTS)
        tool = numbers("cartesian_position", 7)
        cameras = {
            key.removeprefix(_IMAGES): read_array(archive, key) for key in keys if key.startswith(_IMAGES)
        }
        if "timestamp" in keys and not options.fps:
            _check_rate(archive)
    for name, values in {"gripper_position": closure, **cameras}.items():
        if len(values) != len(joints):
            raise InputError(f"it has {len(values)} rows of {name}, but {len(joints)} of joint_position")
    if (np.abs(closure - 0.5) > 0.5 + GRIPPER_SLACK).any():
        raise InputError(
            f"its gripper_position runs from {closure.min():g} to {closure.max():g}, not within 0 and 1"
        )
    state = np.column_stack([joints, PANDA_OPENING * (1 - np.clip(closure, 0, 1))])
    actions = np.concatenate([state[1:], state[-1:]])  # No commands were recorded, only where they led.
    robot = ImportedRobot(
        PANDA, "arm", state, actions, PANDA_COLUMNS, PANDA_COLUMNS, tool=tool, joint_velocities=velocities
    )
    names = {name: name if name in (options.cameras or ()) else CAMERAS.get(name, name) for name in cameras}
    images = {names[name]: partial(_images, name, coded) for name, coded in cameras.items()}
    return Demonstration("capture", options.fps or FPS, str(options.prompt), robot, images)


def _check_rate(archive: zipfile.ZipFile) -> None:
    times = read_array(archive, "timestamp")
    if times.dtype.kind != "f" or times.ndim != 1 or len(times) < 2:
        return
    step = float(np.median(np.diff(times)))
    if step > 0 and abs(step * FPS - 1) >= 0.1:
        raise InputError(f"its timestamps show {1 / step:.3g} fps, not the usual {FPS}. Give --fps")


def _images(camera: str, coded: Array) -> Iterator[Array]:
    for row, data in enumerate(coded):
        try:
            image = np.asarray(Image.open(io.BytesIO(data), formats=["JPEG", "PNG"]).convert("RGB"))
        except (OSError, TypeError) as error:
            raise InputError(f"row {row} of its camera {camera} is not a whole JPEG image") from error
        yield image
