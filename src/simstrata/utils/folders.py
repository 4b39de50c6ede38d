"""Where simstrata keeps files between runs."""

import os
from pathlib import Path


def cache_root() -> Path:
    """Return the folder for data that can be recomputed: `SIMSTRATA_CACHE`, or `~/.cache/simstrata`."""
    return _folder("SIMSTRATA_CACHE", "XDG_CACHE_HOME", ".cache")


def data_root() -> Path:
    """Return the folder for downloaded and added assets: `SIMSTRATA_DATA`, or `~/.local/share/simstrata`."""
    return _folder("SIMSTRATA_DATA", "XDG_DATA_HOME", ".local/share")


def _folder(own: str, shared: str, default: str) -> Path:
    parent = Path(os.environ.get(shared) or Path.home() / default)
    return Path(os.environ.get(own) or parent / "simstrata").expanduser()
