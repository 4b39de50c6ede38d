"""Finding out which of a run's episodes are whole, without reading their data.

`meta.json` is written last. So a file that has its recorded size and is no newer is taken as it is, and only
a newer one is read. `validate` reads everything.
"""

import os
from pathlib import Path

from simstrata.episodes import layout
from simstrata.episodes.files import reading
from simstrata.episodes.scene_files import check_asset
from simstrata.episodes.stored import StoredEpisode
from simstrata.errors import DamagedDataError
from simstrata.runs.folder import RunFolder


def survey(folder: RunFolder) -> tuple[dict[int, int], dict[int, str]]:
    """By episode number: the attempt of each whole episode, and the fault of each damaged one.

    An asset counts against the first episode that needs it. A damaged one is set aside, so that making that
    one episode again brings it back.
    """
    whole, damaged = {}, {}
    seen: set[str] = set()
    for number, path in layout.episodes_in(folder.path).items():
        try:
            stored = StoredEpisode(path)
            were_read, assets = check_files(stored), set(stored.meta.asset_files) - seen
            seen |= assets
            if _check_assets(folder, assets, path) or were_read:
                os.utime(path / layout.META)  # As after a copy that kept no times. Once is enough.
            whole[number] = stored.meta.attempt
        except DamagedDataError as error:
            damaged[number] = str(error)
    return whole, damaged


def check_files(stored: StoredEpisode) -> bool:
    """Raise if one of an episode's files is damaged, and say whether any had to be read."""
    written = (stored.path / layout.META).stat().st_mtime_ns
    newer = [name for name in stored.meta.files if stored.file(name).stat().st_mtime_ns > written]
    for name in newer:
        stored.verify(name)
    return bool(newer)


def _check_assets(folder: RunFolder, names: set[str], episode: Path) -> bool:
    written, were_read, faults = (episode / layout.META).stat().st_mtime_ns, False, []
    for file in (folder.assets / name for name in sorted(names)):
        try:
            with reading(file):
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
