"""Moving a finished episode into its run, in the place of any earlier one."""

import os
import warnings
from contextlib import suppress
from pathlib import Path

from simstrata.episodes import layout
from simstrata.episodes.files import sync
from simstrata.episodes.meta import Meta, meta_json, read_meta
from simstrata.errors import Notice, SimstrataError
from simstrata.outputs import Manifest, Replacement
from simstrata.outputs.proofs import COPIES, free_name, keep_copy

REPLACED = ".replaced"
"""Where an episode waits until its replacement has arrived."""
_RENDERED = {"cameras", "sensors", "renderer", "asset_files", "files"}
"""The fields of `meta.json` that rendering sets."""


def publish_episode(run: Path, staged: Path, name: str, is_damaged: bool) -> None:
    """An earlier episode that `is_damaged` moves to `damaged/`, with all that is in it.

    From any other, the user's own files are carried over. It is then deleted if its checksums prove it, and
    otherwise moves to `damaged/` too.
    """
    target = run / name
    target.parent.mkdir(exist_ok=True)
    try:
        if os.path.lexists(target):
            _move_away(run, staged, name, is_damaged)
        staged.rename(target)
        sync(target.parent)
    finally:
        finish_replacing(run)


def _move_away(run: Path, staged: Path, name: str, is_damaged: bool) -> None:
    target = run / name
    meta = _meta_or_none(target)
    place = free_name(run / layout.DAMAGED / name)
    if meta is not None and not is_damaged:
        replacement = Replacement(_manifest(target, meta), staged)
        replacement.carry_over()
        if changed := replacement.conflicts:
            message = f"{target / changed[0]} was not as simstrata wrote it. The old episode is in {place}."
            warnings.warn(message, Notice, stacklevel=1)
        elif not target.is_symlink():
            if _has_own_text(target, meta, read_meta(staged)):
                keep_copy(target / layout.META, run / COPIES / name / layout.META)
            place = run / REPLACED / name
    place.parent.mkdir(parents=True, exist_ok=True)
    target.rename(place)


def finish_replacing(run: Path) -> None:
    """Put back an episode whose replacement never arrived, and clear one whose replacement did."""
    waiting = run / REPLACED
    if not waiting.exists():
        return
    for old in (*waiting.glob("episode_*"), *waiting.glob(f"{layout.REJECTED}/attempt_*")):
        name = old.relative_to(waiting)
        if not (run / name).exists():
            old.rename(run / name)
        else:
            Replacement(_manifest(old, _meta_or_none(old)), run / name).clear(run / layout.DAMAGED / name)
    for folder in (waiting / layout.REJECTED, waiting):
        with suppress(OSError):
            folder.rmdir()


def _meta_or_none(episode: Path) -> Meta | None:
    with suppress(SimstrataError):
        return read_meta(episode)
    return None


def _manifest(episode: Path, meta: Meta | None) -> Manifest:
    """An episode's manifest is its `meta.json`."""
    files = {} if meta is None else meta.files
    return Manifest(episode, layout.META, {name: file.sha256 for name, file in files.items()})


def _has_own_text(episode: Path, old: Meta, new: Meta) -> bool:
    """Whether the old `meta.json` may hold an edit that the new one lacks."""
    is_as_written = (episode / layout.META).read_bytes() == meta_json(old)
    return not is_as_written or old.model_dump(exclude=_RENDERED) != new.model_dump(exclude=_RENDERED)
