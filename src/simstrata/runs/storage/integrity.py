"""A quick integrity check of a run's episodes, which usually reads none of their data.

`meta.json` is written last. So a file that has its recorded size and is no newer is trusted, and only a newer
one is checksummed. `validate` reads everything.
"""

import os
from pathlib import Path

from simstrata.episodes import layout
from simstrata.episodes.scene_files import check_asset
from simstrata.episodes.stored import StoredEpisode
from simstrata.runs.storage.folder import RunFolder
from simstrata.utils.errors import DamagedDataError
from simstrata.utils.files import reading_from


def scan_episodes(folder: RunFolder) -> tuple[dict[int, int], dict[int, str]]:
    """Return the attempt number of each intact episode and the fault of each damaged one, by episode number.

    A damaged asset counts against the first episode that needs it, and is set aside, so that recording that
    one episode again restores it.
    """
    whole = {}
    damaged = {}
    seen: set[str] = set()
    for number, path in layout.episodes_in(folder.path).items():
        try:
            stored = StoredEpisode(path)
            were_read = check_files(stored)
            assets = set(stored.meta.asset_files) - seen
            seen |= assets
            if _check_assets(folder, assets, path) or were_read:
                os.utime(path / layout.META)  # So that files copied without their times are read only once.
            whole[number] = stored.meta.attempt
        except DamagedDataError as error:
            damaged[number] = str(error)
    return whole, damaged


def check_files(stored: StoredEpisode) -> bool:
    """Raise if one of an episode's files is damaged, and return whether any had to be checksummed."""
    written = (stored.path / layout.META).stat().st_mtime_ns
    newer = [name for name in stored.meta.files if stored.file(name).stat().st_mtime_ns > written]
    for name in newer:
        stored.verify(name)
    return bool(newer)


def _check_assets(folder: RunFolder, names: set[str], episode: Path) -> bool:
    written = (episode / layout.META).stat().st_mtime_ns
    were_read = False
    faults = []
    for file in (folder.assets / name for name in sorted(names)):
        try:
            with reading_from(file):
                if file.stat().st_mtime_ns > written:
                    were_read = True
                    check_asset(file)
        except DamagedDataError as error:
            if os.access(file, os.R_OK):
                folder.set_aside(f"{layout.ASSETS}/{file.name}")
            faults.append(error)
    if faults:
        raise faults[0]
    return were_read
