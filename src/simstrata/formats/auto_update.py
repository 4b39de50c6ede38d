"""The choice between appending and rewriting when a job, `collect --export` or the guided flow exports."""

from collections.abc import Sequence
from pathlib import Path

from simstrata.formats.common.datasets import episode_sources
from simstrata.formats.common.options import FORMATS, ExportOptions
from simstrata.formats.common.session import DuplicateFilter, SourceEpisode
from simstrata.formats.validation import dataset_faults
from simstrata.utils.errors import DamagedDataError, InputError


def should_append(path: Path, options: ExportOptions, sources: Sequence[SourceEpisode]) -> bool:
    """Return whether to append to the dataset at `path`, rather than write it again from `sources`.

    A dataset that holds other episodes can only be appended to. A damaged one can only be written again.
    Otherwise `options` decide.
    """
    faults = dataset_faults(path)
    try:
        others = _count_others(path, sources)
    except DamagedDataError as error:
        raise DamagedDataError(
            f"{error} So it is unknown which episodes {path} holds. Move that folder away, or replace it "
            "with `simstrata export --overwrite`."
        ) from error
    if not others:
        return options.append and not faults
    if faults or "append" not in FORMATS[options.format]:
        raise InputError(
            f"{path} is not written again, since {others:,} of its episodes came from another run or from "
            f"other images. {faults[0] + ' ' if faults else ''}Move that folder away, or replace it with "
            "`simstrata export --overwrite`."
        )
    return True


def _count_others(path: Path, sources: Sequence[SourceEpisode]) -> int:
    seen = DuplicateFilter()
    for source in sources:
        seen.is_new({"id": source.id, "views": source.views})
    return sum(map(seen.is_new, episode_sources(path)))
