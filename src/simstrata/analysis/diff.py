"""`diff`: checking whether two datasets hold the same data."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from simstrata.analysis.lerobot_diff import lerobot_differences
from simstrata.episodes import layout
from simstrata.episodes.dataset import find_runs
from simstrata.episodes.file_diff import file_differences
from simstrata.episodes.stored import StoredEpisode
from simstrata.formats.lerobot.reader import is_lerobot
from simstrata.runs.progress import Progress, silent, tracked
from simstrata.utils.errors import DamagedDataError, InputError

NOT_DATA = {
    layout.JOB: ("rendered_from",),
    layout.SUMMARY: ("elapsed_s", "n_requested"),
    layout.META: ("files",),  # The files themselves are compared, by their contents.
}


@dataclass(frozen=True)
class Difference:
    """One difference between two datasets."""

    name: str
    """The file or episode, relative to the dataset's root."""
    detail: str


@dataclass(frozen=True)
class Comparison:
    """The result of `diff`."""

    n_episodes: int
    """The number of episodes that both datasets have."""
    differences: list[Difference]

    @property
    def same(self) -> bool:
        return not self.differences


def diff(a: str | Path, b: str | Path, progress: Progress = silent) -> Comparison:
    """Compare two episodes, runs, folders of runs or LeRobot datasets, field by field.

    Wall-clock times and logs are ignored. Two single runs are compared whatever their names; several runs are
    paired by their relative paths.

    Args:
        a: An episode, a run, a folder above runs, or a LeRobot dataset.
        b: The dataset to compare it with.
        progress: A callback for progress reports.

    Returns:
        The differences found. `Comparison.same` is true if there are none.
    """
    a = Path(a).expanduser()
    b = Path(b).expanduser()
    if is_lerobot(a) or is_lerobot(b):
        n_episodes, pairs = lerobot_differences(a, b, progress)
        return Comparison(n_episodes, [Difference(*pair) for pair in pairs])
    runs = find_runs(a), find_runs(b)
    if layout.is_episode(a) != layout.is_episode(b):
        raise InputError("Compare an episode with an episode, or runs with runs.")
    single = len(runs[0]) == len(runs[1]) == 1
    first = _parts(a, runs[0], single)
    second = _parts(b, runs[1], single)
    differences = []
    n_episodes = 0
    for name in tracked(progress, "Comparing", first | second):
        differences += _compare(name, first.get(name), second.get(name))
        n_episodes += name in first and name in second and first[name].is_dir()
    return Comparison(n_episodes, differences)


def _parts(top: Path, runs: dict[Path, list[Path]], single: bool) -> dict[str, Path]:
    """Return the files and episode folders that hold a dataset's data, by relative name."""
    if layout.is_episode(top):
        return {"": top} | {f"{layout.ASSETS}/{file.name}": file for file in _assets(top)}
    parts: dict[str, Path] = {}
    for run, episodes in runs.items():
        episodes = [*episodes, *sorted((run / layout.REJECTED).glob("attempt_*"))]
        assets = sorted({file for episode in episodes for file in _assets(episode)})
        files = [run / name for name in (layout.JOB, layout.SUMMARY, layout.FAILURES)]
        prefix = Path() if single else run.relative_to(layout.absolute(top))
        parts |= {
            (prefix / path.relative_to(run)).as_posix(): path for path in files + episodes if path.exists()
        }
        parts |= {(prefix / layout.ASSETS / file.name).as_posix(): file for file in assets}
    return parts


def _assets(episode: Path) -> list[Path]:
    """Return the asset files that an episode uses. Its run may hold others, from interrupted attempts."""
    with suppress(DamagedDataError):  # Its meta.json will show as a difference.
        stored = StoredEpisode(episode)
        return [file for name in stored.meta.asset_files if (file := stored.assets / name).exists()]
    return []


def _compare(name: str, a: Path | None, b: Path | None) -> list[Difference]:
    if a is None or b is None:
        return [Difference(name, f"only in the {'second' if a is None else 'first'}")]
    if not (a.is_dir() and b.is_dir()):
        return [Difference(name, line) for line in file_differences(a, b, NOT_DATA.get(a.name, ()))]
    left, right = ({path.name: path for path in folder.iterdir() if path.name[0] != "."} for folder in (a, b))
    return [
        difference
        for child in sorted(left | right)
        for difference in _compare(f"{name}/{child}".lstrip("/"), left.get(child), right.get(child))
    ]
