"""The names of stored files."""

import re
from pathlib import Path

FORMAT_VERSION = 1

JOB, SUMMARY, FAILURES, ASSETS, REJECTED = "job.json", "summary.json", "failures.json", "assets", "rejected"
LOG, CONTACT_SHEET, DAMAGED = "log.txt", "contact_sheet.png", "damaged"
META, SCENE, TRAJECTORY = "meta.json", "scene.json", "trajectory.h5"
CONTACTS, IMAGE_STATS = "contact/contacts.parquet", "video/stats.json"


def episode_name(number: int) -> str:
    return f"episode_{number:06d}"


def episodes_in(run: Path) -> dict[int, Path]:
    """A run's episode folders by number, in order."""
    matches = ((re.fullmatch(r"episode_([0-9]{6,})", path.name), path) for path in run.iterdir())
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def video_file(camera: str, layer: str) -> str:
    return f"video/{layer}_{camera}.mp4"


def labels_file(camera: str) -> str:
    return f"labels/{camera}.h5"
