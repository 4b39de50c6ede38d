"""The published walking policies: finding, fetching and reading them, without ONNX Runtime or torch."""

import hashlib
import os
import shutil
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np

from simstrata.assets.downloads.https import install_archive
from simstrata.assets.objects.library import search_folders
from simstrata.assets.progress import Progress
from simstrata.geometry.poses import Array
from simstrata.utils.errors import InputError
from simstrata.utils.folders import data_root

MIRROR = "SIMSTRATA_POLICY_URL"
"""The environment variable for a mirror's base URL, which replaces the publishers' addresses."""


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Yield the number and content of each length-delimited field of a protobuf message."""
    at = 0

    def number() -> int:
        nonlocal at
        value = shift = 0
        while message[at] & 128:
            value = value | (message[at] & 127) << shift
            shift = shift + 7
            at = at + 1
        at += 1
        return value | message[at - 1] << shift

    while at < len(message):
        field, kind = divmod(number(), 8)
        size = {1: 8, 5: 4}.get(kind) or number()
        if kind == 2:
            yield field, message[at : at + size]
        at += size if kind else 0


def _spot_weights(content: bytes) -> list[Array]:
    """Parse Spot's ONNX file: field 7 is the graph, its field 5 a tensor, with name in 8 and data in 9."""
    tensors = [
        dict(_fields(part)) for field, part in _fields(dict(_fields(memoryview(content)))[7]) if field == 5
    ]
    named = {bytes(tensor[8]).decode(): np.frombuffer(bytes(tensor[9]), "<f4") for tensor in tensors}
    shapes = {0: (512, 84), 2: (256, 512), 4: (128, 256), 6: (12, 128)}
    return [
        named[f"actor.{layer}.{part}"].reshape(shape if part == "weight" else shape[0])
        for layer, shape in shapes.items()
        for part in ("weight", "bias")
    ]


def _h1_weights(content: bytes) -> list[Array]:
    """Parse the LSTM's four arrays, then the dense layers', from raw zip entries, without unpickling."""
    shapes = {6: (256, 41), 7: (256, 64), 8: (256,), 9: (256,), 2: (32, 64), 3: (32,), 4: (10, 32), 5: (10,)}
    with zipfile.ZipFile(BytesIO(content)) as archive:
        return [
            np.frombuffer(archive.read(f"policy_lstm_1/data/{entry}"), "<f4").reshape(shape)
            for entry, shape in shapes.items()
        ]


@dataclass(frozen=True)
class WalkingPolicy:
    """A published walking policy: where to download it and how to parse its weights."""

    name: str
    files: tuple[str, ...]
    """The file names to search for. A download is saved under the first."""
    url: str
    sha256: str
    credit: str
    parse: Callable[[bytes], list[Array]]

    def find(self) -> Path | None:
        """Return the policy's file in the asset search path, or None."""
        places = (
            f / below / n
            for f in search_folders()
            for below in (".", "policies", self.name)
            for n in self.files
        )
        return next((place for place in places if place.is_file()), None)

    def weights(self) -> list[Array]:
        """Return the policy's weights, or raise an `InputError` that says how to install them."""
        if (path := self.find()) is None:
            raise InputError(
                f"The walking policy {self.name} is not installed. Run `simstrata assets fetch {self.name}`, "
                f"or put {self.files[0]} in a folder that SIMSTRATA_ASSETS names."
            )
        return _read(self, path, path.stat().st_mtime_ns)

    def digest(self) -> str:
        """Return a hash of the weights."""
        return hashlib.sha256(b"".join(array.tobytes() for array in self.weights())).hexdigest()[:24]

    def fetch(self, progress: Progress | None = None, checksum: str | None = None) -> None:
        """Download and verify the policy into the user's data folder."""

        def unpack(file: Path, folder: Path) -> None:
            _read(self, file, file.stat().st_mtime_ns)
            shutil.copyfile(file, folder / self.files[0])

        url = f"{os.environ[MIRROR].rstrip('/')}/{self.files[0]}" if os.environ.get(MIRROR) else self.url
        install_archive(url, data_root() / self.name, unpack, progress, checksum or self.sha256)


@cache
def _read(policy: WalkingPolicy, path: Path, modified: int) -> list[Array]:
    try:
        return policy.parse(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # The parsers raise arbitrary exceptions on bad data.
        raise InputError(f"{path} is damaged, cut short, or not the file of {policy.name}.") from error


_GITHUB = "https://raw.githubusercontent.com"
SPOT_POLICY = WalkingPolicy(
    "spot-policy",
    ("spot_locomotion.onnx",),
    f"{_GITHUB}/bdaiinstitute/judo/1b959ba863e90c74b4d1402ce778b5d328fa5860/judo/models/policies/spot_locomotion.onnx",
    "039b542d7e833961b7602b4f933c10415589aa1ff1fa1a8295979f6a20c2f000",
    "Spot's walking policy is from bdaiinstitute/judo (MIT).",
    _spot_weights,
)
H1_POLICY = WalkingPolicy(
    "h1-policy",
    ("h1_motion.pt", "h1_motion.zip", "motion.pt"),
    f"{_GITHUB}/unitreerobotics/unitree_rl_gym/276801e46c5d433564f24658bac64f254b7d2d4b/deploy/pre_train/h1/motion.pt",
    "44a0fbceb81f3877833ae9a398d039bea1759cb0d3c8188181013885f70589eb",
    "H1's walking policy is from unitreerobotics/unitree_rl_gym (BSD-3-Clause).",
    _h1_weights,
)
WALKING_POLICIES = {policy.name: policy for policy in (SPOT_POLICY, H1_POLICY)}
