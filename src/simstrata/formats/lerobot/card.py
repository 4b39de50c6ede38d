"""The dataset card (`README.md`) of a LeRobot dataset."""

import re
from collections.abc import Sequence
from pathlib import Path

from simstrata.formats.common.card_markers import CARD, END, START, split_card
from simstrata.formats.lerobot.schema import DatasetInfo
from simstrata.utils.files import atomic_write
from simstrata.utils.version import __version__

MAX_PROMPTS = 50
_HEAD = """---
task_categories:
- robotics
tags:
- LeRobot
- simstrata
configs:
- config_name: default
  data_files: data/*/*.parquet
---

"""


def write_card(root: Path, info: DatasetInfo, prompts: Sequence[str]) -> None:
    """Write the generated part of the card. The user's text is kept, and a foreign card is left alone."""
    path = root / CARD
    old = path.read_bytes() if path.exists() else f"{_HEAD}{START}{END}\n".encode()
    before, part, after = split_card(old)
    if part:
        with atomic_write(path) as temporary:
            temporary.write_bytes(before + f"{START}\n{_body(info, prompts)}\n{END}".encode() + after)


def _body(info: DatasetInfo, prompts: Sequence[str]) -> str:
    features = [
        f"| {_text(key)} | {_text(feature.dtype)} | {' × '.join(map(str, feature.shape))} | "
        f"{_text(', '.join(feature.columns or ()))} |"
        for key, feature in info.content.items()
    ]
    more = [f"- and {len(prompts) - MAX_PROMPTS:,} more"] if len(prompts) > MAX_PROMPTS else []
    robot = _text(info.robot_type or "none")
    lines = [
        f"A LeRobot {info.codebase_version} dataset, written by simstrata {__version__}.",
        "",
        "| Robot | Episodes | Frames | Frames a second |",
        "|---|---|---|---|",
        f"| {robot} | {info.total_episodes:,} | {info.total_frames:,} | {info.fps} |",
        "",
        "## Features",
        "",
        "| Key | Type | Shape | Columns |",
        "|---|---|---|---|",
        *features,
        "",
        "## Tasks",
        "",
        *(f"- {_text(prompt)}" for prompt in prompts[:MAX_PROMPTS]),
        *more,
    ]
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    """Put text on one line, and escape it so that it is never read as Markdown or HTML."""
    return re.sub(r"([\\`*\[\]<>|&~#!$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))
