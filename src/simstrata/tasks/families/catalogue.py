"""The families' numbered tasks, and saving and loading them as folders."""

import zlib
from functools import cache
from pathlib import Path

import numpy as np
import yaml
from pydantic import NonNegativeInt

from simstrata.scene.base import FileName, Record
from simstrata.tasks.families.cabinet_pickup import CabinetPickup
from simstrata.tasks.families.clutter_pickup import ClutterPickup
from simstrata.tasks.families.dusty_transfer import DustyTransfer
from simstrata.tasks.families.family import Family
from simstrata.tasks.families.jar_transport import JarTransport
from simstrata.tasks.families.layout import Layout
from simstrata.tasks.families.lid_transport import LidTransport
from simstrata.tasks.families.stack_retrieve import StackRetrieve
from simstrata.tasks.pickling import register_pickling
from simstrata.utils.errors import InputError, errors_prefixed, unknown_name_error
from simstrata.utils.settings_files import read_settings, validate_settings

_ALL: tuple[type[Family], ...] = (
    ClutterPickup,
    CabinetPickup,
    StackRetrieve,
    JarTransport,
    DustyTransfer,
    LidTransport,
)
FAMILIES = {family.name: family for family in _ALL}

FILE_NAME = "task.yaml"


class _Saved(Record):
    family: str
    name: FileName | None = None
    """The task's name. By default, the folder's."""
    number: NonNegativeInt = 0
    """The index that selects a perturbation's tint, room and displacement."""
    layout: Layout


class FamilyTeleopSettings(Record):
    """The flags of `teleop` that set the families' `teleop_options` of the same names."""

    lid_snap: bool = True
    """Latch a lid that is let go near its seat."""


def find_family(name: str) -> type[Family]:
    if name not in FAMILIES:
        raise unknown_name_error("family", name, FAMILIES)
    return FAMILIES[name]


def numbered_names() -> list[str]:
    """Return the names of all numbered tasks, such as `jar_transport/task_0003`."""
    return [
        f"{name}/task_{number:04d}" for name, family in FAMILIES.items() for number in range(family.count)
    ]


@cache
def numbered_task(name: str) -> type[Family]:
    """Return a numbered task's class. Its layout is seeded by its name alone."""
    family = find_family(name.partition("/")[0])
    if name not in numbered_names():
        raise InputError(
            f"Unknown task {name!r}. Choices: {family.name}/task_0000 to task_{family.count - 1:04d}."
        )
    layout = family.draw(np.random.default_rng(zlib.crc32(name.encode())))
    return _with_layout(family.name, name, int(name[-4:]), layout.model_dump_json())


def save_task(name: str, folder: str | Path) -> Path:
    """Write a numbered task into a folder as `task.yaml`, and return that file's path."""
    task = numbered_task(name)
    path = Path(folder).expanduser() / FILE_NAME
    assert task.own_layout is not None and task.number is not None
    saved = _Saved(family=task.family, number=task.number, layout=task.own_layout)
    text = yaml.safe_dump(
        saved.model_dump(mode="json", exclude_none=True), sort_keys=False, default_flow_style=None
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(f"# From {name}. Metres from the arm's base: x ahead, y left, z up.\n{text}")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def load_task_folder(folder: Path) -> type[Family]:
    """Return the task class for a folder that `save_task` wrote."""
    path = folder.expanduser().absolute() / FILE_NAME
    settings = read_settings(path, "task file")
    with errors_prefixed(path):
        saved = validate_settings(_Saved, settings)
        task = _with_layout(
            saved.family, saved.name or path.parent.name, saved.number, saved.layout.model_dump_json()
        )
        validate_settings(task, {})
    return task


@cache
def _with_layout(family: str, name: str, number: int, layout: str) -> type[Family]:
    base = find_family(family)
    fields = {
        "name": name,
        "number": number,
        "stream": number + 1,
        "own_layout": Layout.model_validate_json(layout),
    }
    task = type(base.__name__, (base,), fields | {"__module__": base.__module__, "__doc__": base.__doc__})
    register_pickling(task, _with_layout, family, name, number, layout)
    return task
