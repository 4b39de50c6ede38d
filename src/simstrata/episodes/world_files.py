"""The files that hold an episode's simulated world. `simstrata.world.storage` gives them their content."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from simstrata.episodes import layout
from simstrata.episodes.scene_files import check_asset
from simstrata.episodes.stored import StoredEpisode
from simstrata.utils.files import atomic_write


@dataclass(frozen=True)
class WorldFiles:
    """The content of a world's files, by name."""

    own: dict[str, bytes] = field(default_factory=dict)
    """The files in the episode's folder."""
    assets: dict[str, bytes] = field(default_factory=dict)
    """The files in the run's asset folder, which episodes share."""

    def add_asset(self, content: bytes, suffix: str) -> str:
        """Add an asset, and return its name."""
        name = f"{layout.WORLD_ASSET}{hashlib.sha256(content).hexdigest()}{suffix}"
        self.assets[name] = content
        return name

    def write(self, episode: Path, assets: Path) -> None:
        """Write the files, except for assets that are already there."""
        for name, content in self.own.items():
            (episode / name).write_bytes(content)
        for name, content in self.assets.items():
            if not (assets / name).exists():
                with atomic_write(assets / name) as temporary:
                    temporary.write_bytes(content)


def read_world_files(stored: StoredEpisode) -> WorldFiles:
    """Read and verify the files of an episode's world. There are none if it does not store one."""
    files = WorldFiles()
    for name in sorted({layout.MODEL, layout.WORLD} & stored.meta.files.keys()):
        stored.verify(name)
        files.own[name] = stored.file(name).read_bytes()
    assets = stored.assets
    for name in stored.meta.asset_files:
        if name.startswith(layout.WORLD_ASSET):
            check_asset(assets / name)
            files.assets[name] = (assets / name).read_bytes()
    return files
