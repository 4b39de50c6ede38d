"""Recognition of datasets that simstrata exported, and of the episodes that they hold."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from simstrata.episodes.layout import EXPORT
from simstrata.utils.errors import DamagedDataError
from simstrata.utils.files import read_json, reading_from
from simstrata.utils.outputs import Manifest
from simstrata.utils.outputs.replacement import files_in

LEROBOT_INFO = "meta/info.json"
LEROBOT_SOURCES = "meta/simstrata.jsonl"
"""simstrata's record of each episode's source, conventions, checksums and histograms. lerobot ignores it."""

_DATASET_FILE = re.compile(
    r"""
    export\.json | README\.md | demo\.hdf5 | camera\.json | annotations(_amodal)?\.json
    | open_in_isaac_sim\.py
    | meta/(info\.json | stats\.json | tasks\.parquet | (episodes|episodes_stats|tasks|simstrata)\.jsonl)
    | (data | videos | meta/episodes)/.*chunk-\d+/.*(file-|episode_)\d+\.(parquet|mp4)
    | models/(models_info\.json | obj_\d+\.ply)
    | assets/[0-9a-f]{16,}\.(png|usdc) | [^/]+/(scene|appearance|physics)\.usda
    | (train_pbr/\d+ | (images/)?episode_\d+)/.+\.(png|jpg|mp4|npy|npz|parquet|h5|json|yaml|usd[ac]?)
    """,
    re.VERBOSE,
)
"""The file names that the formats use. They identify the files of a dataset that has no manifest."""


def dataset_manifest(path: Path) -> Manifest:
    """Return a dataset's manifest. If it has none, adopt the files whose names belong to a format."""
    manifest = Manifest.read(path, "export")
    if not manifest.exists and _is_marked(path):
        manifest.adopt(name for name in files_in(path) if _DATASET_FILE.fullmatch(name))
    return manifest


def _is_marked(path: Path) -> bool:
    """Return whether a folder has simstrata's record of where its episodes came from."""
    with suppress(DamagedDataError):
        stored = read_json(path / EXPORT)
        return isinstance(stored, dict) and stored.keys() >= {"simstrata", "options", "episodes"}
    return (path / LEROBOT_SOURCES).is_file()


def episode_sources(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the source record of each episode in a dataset, or {} if another program wrote the episode."""
    if (path / LEROBOT_INFO).exists() or (path / LEROBOT_SOURCES).exists():
        with reading_from(path / LEROBOT_SOURCES), (path / LEROBOT_SOURCES).open("rb") as lines:
            sources = [json.loads(line)["source"] for line in lines]
        yield from sources
        with suppress(DamagedDataError), reading_from(path / LEROBOT_INFO):
            yield from ({} for _ in range(len(sources), read_json(path / LEROBOT_INFO)["total_episodes"]))
    else:
        with reading_from(path / EXPORT):
            yield from read_json(path / EXPORT)["episodes"]
