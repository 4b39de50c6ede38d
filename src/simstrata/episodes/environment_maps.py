"""A run's own copy of the environment map that lights its path-traced images."""

import shutil
from pathlib import Path

from simstrata.scene.camera_settings import PathTracing
from simstrata.utils.errors import InputError
from simstrata.utils.files import atomic_write, sha256

ENVIRONMENT_MAP_SUFFIX = ".panorama"
"""The copy's suffix. It is named by its checksum, and keeps the format of the user's file."""


def environment_map_file(settings: PathTracing | None) -> str | None:
    """Return the environment map's file name in a run's assets, or None if the settings have no map."""
    return (
        f"{settings.environment_sha256}{ENVIRONMENT_MAP_SUFFIX}"
        if settings and settings.environment
        else None
    )


def with_stored_environment_map(settings: PathTracing | None, assets: Path) -> PathTracing | None:
    """Return the settings, changed to use the environment map's copy in `assets` if there is one."""
    name = environment_map_file(settings)
    if settings is None or name is None or not (assets / name).is_file():
        return settings
    return settings.changed(environment=str(assets / name))


def store_environment_map(settings: PathTracing | None, assets: Path) -> None:
    """Copy the settings' environment map into a run's assets, unless it is already there."""
    name = environment_map_file(settings)
    if settings is None or name is None or (assets / name).exists():
        return
    source = Path(str(settings.environment))
    if not source.is_file() or sha256(source) != settings.environment_sha256:
        raise InputError(f"The environment map {source} has been changed or deleted since the run began.")
    assets.mkdir(exist_ok=True)
    with atomic_write(assets / name) as temporary:
        shutil.copyfile(source, temporary)
