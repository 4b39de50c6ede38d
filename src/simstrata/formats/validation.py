"""Validation of episodes and exported datasets (`validate`)."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from simstrata.episodes import layout, validation
from simstrata.formats.common.card_markers import CARD
from simstrata.formats.common.datasets import dataset_manifest, episode_sources
from simstrata.formats.lerobot.reader import is_lerobot
from simstrata.formats.lerobot.validation import validate_lerobot
from simstrata.utils.errors import DamagedDataError
from simstrata.utils.outputs import Manifest


def validate(
    path: str | Path, quick: bool = False, progress: Callable[[int, int], None] = lambda done, total: None
) -> validation.Validation:
    """Validate every episode at or below a path, or an exported dataset.

    A LeRobot dataset is checked by its contents, and an export in another format by its checksums.

    Args:
        path: An episode, a folder of episodes or runs, or an exported dataset.
        quick: Skip the checks that look at images.
        progress: Called with the number of episodes checked and their total.

    Returns:
        The number of episodes, and the faults that were found.
    """
    if is_lerobot(path):
        return validate_lerobot(path, quick, progress)
    root = layout.absolute(path)
    if not Manifest.read(root, "export").exists:
        return validation.validate(path, quick, progress)
    n_episodes = 0
    with suppress(DamagedDataError):  # The checksums show it.
        n_episodes = len(list(episode_sources(root)))
    return validation.Validation(
        n_episodes, [validation.Fault(root, fault) for fault in dataset_faults(root)]
    )


def dataset_faults(root: Path) -> list[str]:
    """Return a message for each way in which an exported dataset has been damaged since it was written.

    The user may edit the card, and also LeRobot's `meta` folder as long as the dataset stays valid.
    """
    manifest = dataset_manifest(root)
    changed = [name for name in manifest.changed() if name != CARD]
    edited = {name for name in changed if name.startswith("meta/") and (root / name).exists()}
    faults = [
        f"{root / name} {'has changed since it was written' if (root / name).exists() else 'is missing'}."
        for name in changed
        if name not in edited
    ]
    is_unproven = edited or not manifest.exists or any(map(manifest.is_adopted, manifest.checksums))
    if is_unproven and not faults and is_lerobot(root):
        faults = [fault.message for fault in validate_lerobot(root, True, lambda *_: None).faults]
    return faults
