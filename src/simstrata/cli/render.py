"""The commands that render stored episodes: `render` and `film`."""

from typing import Any

import simstrata
from simstrata.cli.output import Outcome, pluralise, show_progress


def render(*, with_physics: bool = False, task: str | None = None, **settings: Any) -> Outcome:
    """Render stored episodes again, without physics. Settings that are not given stay as the run had them.

    Args:
        with_physics: First step each episode's actions through physics, and report any drift from its stored
            poses.
        task: For --with-physics: the file of the episodes' task, if they do not store their world.
    """
    if task and not with_physics:
        raise simstrata.InputError("--task goes with --with-physics. Rendering needs no task.")
    with show_progress() as progress:
        drifts = simstrata.replay(settings["path"], task, progress) if with_physics else []
        runs = simstrata.rerender(**settings, progress=progress)
    lines = []
    for run in runs:
        skipped = run.n_episodes - run.n_rendered
        note = f" ({skipped} already had these images; --overwrite renders them again)" if skipped else ""
        lines.append(f"Rendered {pluralise(run.n_rendered, 'episode')} in {run.path}{note}")
        lines.append(f"Contact sheet of the layers: {run.contact_sheet}")
    if not drifts:
        return Outcome({"runs": runs}, lines)
    metres = max(drift.metres for drift in drifts)
    degrees = max(drift.degrees for drift in drifts)
    within = f"to within {_sizes(metres, degrees)}" if metres or degrees else "exactly"
    lines.append(f"Physics repeats {pluralise(len(drifts), 'episode')} {within}.")
    errors = [
        f"{one.path} drifts by {_sizes(one.metres, one.degrees)}, first in {one.link} at row {one.row}."
        for one in drifts
        if one.row is not None
    ]
    return Outcome({"runs": runs, "drift": drifts}, lines, errors)


def _sizes(metres: float, degrees: float) -> str:
    return f"{1000 * metres:.3g} mm and {degrees:.3g}°"


def film(**settings: Any) -> Outcome:
    """Render a stored episode as a video that cuts to the next camera every 4 s."""
    with show_progress() as progress:
        result = simstrata.film(**settings, progress=progress)
    return Outcome(result, [f"Wrote {pluralise(result.n_frames, 'frame')} to {result.path}"])
