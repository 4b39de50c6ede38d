"""A first draft of a mobile robot's YAML file, from its model."""

import os
from pathlib import Path

from simstrata.assets.mobile.drafting import Draft, draft_robot
from simstrata.episodes import layout
from simstrata.episodes.files import writing
from simstrata.errors import InputError
from simstrata.tasks.driving.places import read_robot_model


def draft_rig(model: Path, out: Path | None = None) -> Draft:
    """A mobile robot's settings, as far as its model shows them. They are written to `out` if it is given."""
    model, out = layout.absolute(model), out and layout.absolute(out)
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
    except ValueError as error:  # MuJoCo's.
        raise InputError(f"Cannot load {model}: {' '.join(str(error).split())}") from error
    if out:
        with writing(out.parent), out.open("x", encoding="utf-8") as file:  # It is the user's from the start.
            file.write(draft.text)
    return draft
