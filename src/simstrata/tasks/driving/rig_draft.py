"""Drafting a mobile robot's YAML file from its model."""

import os
from pathlib import Path

from simstrata.assets.mobile.draft import RobotDraft, draft_robot
from simstrata.episodes import layout
from simstrata.tasks.driving.scene_options import read_robot_model
from simstrata.utils.errors import InputError
from simstrata.utils.files import writing_to


def draft_rig(model: Path, out: Path | None = None) -> RobotDraft:
    """Draft a mobile robot's settings from what its model shows, and write them to `out` if it is given."""
    model = layout.absolute(model)
    out = out and layout.absolute(out)
    if not model.is_file():
        raise InputError(f"There is no file {model}.")
    if out and os.path.lexists(out):
        raise InputError(f"{out} already exists. Choose another --out.")
    try:
        draft = draft_robot(
            read_robot_model(model), os.path.relpath(model, out.parent) if out else str(model)
        )
    except InputError:
        raise
    except ValueError as error:  # Raised by MuJoCo.
        raise InputError(f"Cannot load {model}: {' '.join(str(error).split())}") from error
    if out:
        with writing_to(out.parent), out.open("x", encoding="utf-8") as file:  # The user's file: no manifest.
            file.write(draft.text)
    return draft
