"""A run's own copy of the panorama that lights its path-traced images."""

import shutil
from pathlib import Path

from simstrata.episodes.files import atomically, sha256
from simstrata.errors import InputError
from simstrata.scene.imaging import PathTracing

PANORAMA = ".panorama"
"""The copy is named by its hash, and has the format of the user's file."""


def panorama_file(settings: PathTracing | None) -> str | None:
    """Its name in a run's assets, if the settings have one."""
    return f"{settings.environment_sha256}{PANORAMA}" if settings and settings.environment else None


def with_kept_panorama(settings: PathTracing | None, assets: Path) -> PathTracing | None:
    """The settings, reading their panorama from these assets if it is there."""
    name = panorama_file(settings)
    if settings is None or name is None or not (assets / name).is_file():
        return settings
    return settings.changed(environment=str(assets / name))


def keep_panorama(settings: PathTracing | None, assets: Path) -> None:
    """Copy the settings' panorama into a run's assets, unless it is there."""
    name = panorama_file(settings)
    if settings is None or name is None or (assets / name).exists():
        return
    source = Path(str(settings.environment))
    if not source.is_file() or sha256(source) != settings.environment_sha256:
        raise InputError(f"The environment map {source} has changed or gone since the run began.")
    assets.mkdir(exist_ok=True)
    with atomically(assets / name) as temporary:
        shutil.copyfile(source, temporary)
