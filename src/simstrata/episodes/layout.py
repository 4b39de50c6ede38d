"""The file and folder names of runs and episodes."""

import os
import re
from pathlib import Path

FORMAT_VERSION = 1

JOB, SUMMARY, FAILURES, ASSETS, REJECTED = "job.json", "summary.json", "failures.json", "assets", "rejected"
LOG, CONTACT_SHEET, DAMAGED = "log.txt", "contact_sheet.png", "damaged"
META, SCENE, TRAJECTORY = "meta.json", "scene.json", "trajectory.h5"
EXPORT = "export.json"
"""The file in an exported dataset that records its options and the sources of its episodes."""
EPISODE = r"episode_([0-9]{6,})"
PLAIN_SCENE = "plain_scene.json"
CONTACTS, IMAGE_STATS = "contact/contacts.parquet", "video/stats.json"


def absolute(path: str | Path) -> Path:
    """Make a user's path absolute, expanding "~" and ".." but not resolving symbolic links."""
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def is_episode(path: Path) -> bool:
    """Return whether a folder is an episode, even a damaged one."""
    return (path / META).exists() or (path / TRAJECTORY).exists()


def run_of(folder: Path) -> Path:
    """Return the run that a folder of episodes belongs to: its parent for `rejected/`, or else itself."""
    return folder.parent if folder.name == REJECTED and not (folder / JOB).exists() else folder


def episode_name(number: int) -> str:
    return f"episode_{number:06d}"


def episodes_in(run: Path) -> dict[int, Path]:
    """Return a run's episode folders by number, in order."""
    matches = ((re.fullmatch(EPISODE, path.name), path) for path in run.iterdir())
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def video_file(camera: str, layer: str) -> str:
    return f"video/{layer}_{camera}.mp4"


def sensor_file(sensor: str) -> str:
    return f"sensors/{sensor}.h5"


def labels_file(camera: str) -> str:
    return f"labels/{camera}.h5"
