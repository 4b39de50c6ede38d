"""Upload of an exported dataset to the Hugging Face Hub (`push`)."""

import hashlib
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from simstrata.episodes import layout
from simstrata.episodes.layout import EXPORT
from simstrata.formats.common.card_markers import CARD
from simstrata.formats.lerobot.reader import LeRobotReader, is_lerobot
from simstrata.formats.validation import dataset_faults, validate
from simstrata.utils.errors import DamagedDataError, InputError, Notice, SimstrataError
from simstrata.utils.files import sha256

HIDDEN = [".*", "*/.*"]
"""Patterns of files that are never uploaded, such as the manifest, a download cache or a key file."""


@dataclass(frozen=True)
class PushResult:
    """The result of an upload to the Hub."""

    url: str
    private: bool
    tag: str | None
    """The Git tag that lerobot asks the Hub for, or None for another format."""


def push(path: str | Path, repo: str, *, public: bool = False, overwrite: bool = False) -> PushResult:
    """Upload an exported dataset to the Hugging Face Hub.

    The token and the Hub's address come from `huggingface_hub`. An interrupted upload resumes from the files
    that have arrived.

    Args:
        path: A LeRobot dataset, which must pass `validate --quick`, or another folder that `export` wrote.
        repo: The repository, as "owner/name". It is created if it does not exist.
        public: Let anyone see it. Otherwise a new repository is private, and a public one is refused.
        overwrite: Replace a dataset that is already there. The repository's history keeps it.

    Returns:
        The repository's URL, whether it is private, and its version tag.
    """
    root = layout.absolute(path)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repo, re.ASCII):
        raise InputError(
            f"A dataset on the Hub is named OWNER/NAME, in letters, digits, '-', '_' and '.', not {repo!r}."
        )
    tag = _check(root)
    try:
        import huggingface_hub as hub
    except ImportError:
        raise InputError("Pushing needs an extra. In simstrata's folder, run: pip install '.[hub]'") from None
    if hub.get_token() is None:
        raise InputError("Log in to the Hub first, with `hf auth login` or by setting HF_TOKEN.")
    api = hub.HfApi()
    try:
        private = _upload(api, root, repo, tag, public, overwrite)
    except SimstrataError:
        raise
    except Exception as error:  # Its HTTP and Xet clients share no narrower base.
        reason = getattr(error, "server_message", None) or " ".join(str(error).split())[:300]
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403):
            raise InputError(f"The Hub's token may not write to {repo}: {reason}") from error
        raise SimstrataError(
            f"Pushing to {api.endpoint} failed: {reason.rstrip('.')}. Run it again to resume."
        ) from error
    return PushResult(f"{api.endpoint}/datasets/{repo}", private, tag)


def _check(root: Path) -> str | None:
    """Check that `root` can be uploaded, and return the Git tag that it needs, if any."""
    if is_lerobot(root):
        faults = [fault.message for fault in validate(root, quick=True).faults]
    elif (root / EXPORT).exists():
        faults = dataset_faults(root)
    else:
        raise InputError(f"{root} is not an exported dataset. Make one with `simstrata export`.")
    if faults:
        raise DamagedDataError(f"{root} was not pushed, since `simstrata validate` finds: {faults[0]}")
    return LeRobotReader(root).info.codebase_version if is_lerobot(root) else None


def _upload(api: Any, root: Path, repo: str, tag: str | None, public: bool, overwrite: bool) -> bool:
    """Upload and tag the dataset, and return whether the repository is private."""
    from huggingface_hub.errors import RevisionNotFoundError
    from huggingface_hub.hf_api import RepoFile

    where = {"repo_id": repo, "repo_type": "dataset"}
    api.create_repo(**where, private=not public, exist_ok=True)
    private = bool(api.repo_info(**where).private)
    if not private and not public:
        raise InputError(f"{repo} already exists and is public. Give --public, or choose another name.")
    present = [
        file
        for file in api.list_repo_tree(**where, recursive=True)
        if isinstance(file, RepoFile) and not file.path.startswith(".")
    ]
    differing = [] if overwrite else [file.path for file in present if not _is_copy(file, root / file.path)]
    if others := [name for name in differing if name != CARD]:
        raise InputError(
            f"{repo} already holds a dataset, whose {others[0]} is not that of {root}. "
            "Give --overwrite to replace it, or choose another name."
        )
    if differing and (root / CARD).exists():
        warnings.warn(f"{repo} keeps its own {CARD}. --overwrite replaces it.", Notice, stacklevel=3)
    folders = {"data", "videos", "meta"} | {child.name for child in root.iterdir() if child.is_dir()}
    leftovers = [f"{folder}/*" for folder in sorted(folders)]  # A loader would take them for episodes.
    commit = api.upload_folder(
        **where,
        folder_path=root,
        ignore_patterns=[*HIDDEN, *differing],
        delete_patterns=leftovers if overwrite else None,
        commit_message="Upload with simstrata",
    )
    if tag is not None:
        with suppress(RevisionNotFoundError):
            api.delete_tag(**where, tag=tag)
        api.create_tag(**where, tag=tag, revision=commit.oid)
    if private and public:
        api.update_repo_settings(**where, private=False)
    return not public


def _is_copy(remote: Any, path: Path) -> bool:
    """Return whether a file on the Hub matches a local one, by SHA-256 (LFS) or by Git blob id."""
    if not path.is_file() or path.stat().st_size != remote.size:
        return False
    if remote.lfs:
        return bool(remote.lfs.sha256 == sha256(path))
    blob = b"blob %d\0" % remote.size + path.read_bytes()
    return bool(remote.blob_id == hashlib.sha1(blob, usedforsecurity=False).hexdigest())
