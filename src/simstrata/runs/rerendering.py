"""`render`: new pictures of stored recordings, without physics."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from simstrata.episodes import layout
from simstrata.episodes.dataset import find_runs
from simstrata.episodes.files import read_json, reading, sha256, write_json
from simstrata.episodes.meta import read_meta
from simstrata.episodes.reader import open_episode
from simstrata.episodes.writer import write_episode
from simstrata.errors import DamagedDataError, InputError
from simstrata.runs.contact_sheet import write_contact_sheet
from simstrata.runs.folder import RunFolder, read_job, run_path
from simstrata.runs.job import Job, WorkerCount, gather, parse
from simstrata.runs.pictures import Pictures
from simstrata.runs.progress import Progress, prepare_renderer, silent
from simstrata.runs.workers import Workers, start_workers


class RenderSettings(Pictures):
    """Everything that a flag, a config file or `--set` can say to `render`."""

    out: Path | None = None
    name: str | None = None
    overwrite: bool = False
    workers: WorkerCount = 1


@dataclass(frozen=True)
class Rendered:
    """One run that `rerender` wrote to."""

    path: Path
    n_episodes: int
    n_rendered: int
    """The rest already had these pictures."""
    contact_sheet: Path | None


@dataclass(frozen=True)
class _Plan:
    source: Path
    target: Path
    job: Job
    episodes: dict[Path, str]
    """Each source episode, and its name in the target."""
    whole_run: bool


def rerender(
    path: str | Path,
    out: str | Path | None = None,
    *,
    config: str | Path | None = None,
    overrides: Sequence[str] = (),
    progress: Progress = silent,
    **settings: Any,
) -> list[Rendered]:
    """Render the episodes at or below `path`. Settings that are not given stay as each run had them.

    Args:
        path: An episode, a run or a folder above runs.
        out: Write new runs into this folder and leave the source alone. Without it, state-only episodes
            are filled in.
        config: A YAML or JSON file of settings. Arguments win over it.
        overrides: "key=value" strings, as for `--set`. They win over arguments.
        progress: Called as work is done.
        **settings: `resolution`, `cameras`, `camera`, `layers`, `stride`, `renderer`, `workers`, `name`, and
            `overwrite`, which allows existing pictures to be replaced.
    """
    wanted = parse(RenderSettings, gather(RenderSettings, config, {"out": out} | settings, overrides))
    runs = {folder: episodes for folder, episodes in find_runs(path).items() if episodes}
    if not runs:
        raise InputError(f"{path} holds no episodes.")
    if wanted.name is not None and (wanted.out is None or len(runs) > 1):
        raise InputError("--name needs --out, and a single run to name.")
    plans = [_plan(folder, episodes, wanted) for folder, episodes in runs.items()]
    if len({plan.target for plan in plans}) < len(plans):
        raise InputError(f"Several runs below {path} have the same name. Render each into its own --out.")
    return [_carry_out(plan, wanted, progress) for plan in plans]


def _plan(folder: Path, episodes: list[Path], wanted: RenderSettings) -> _Plan:
    """Check all that can be checked before anything is written."""
    rejected = folder.name == layout.REJECTED and not (folder / layout.JOB).exists()
    source = folder.parent if rejected else folder
    first = open_episode(episodes[0])
    if not (source / layout.JOB).exists():
        raise InputError(f"{episodes[0]} is not inside its run folder, whose job.json and assets are needed.")
    job, scene = read_job(source), first.stored.outline
    pictures = job.pictures.updated(wanted, scene)
    pictures.shots(scene)
    job = job.changed(render=True, pictures=pictures)
    target = source
    if wanted.out is not None:
        target = run_path(wanted.out, source.name if wanted.name is None else wanted.name)
        if target.resolve() == source.resolve() or source.resolve() in target.resolve().parents:
            raise InputError(f"--out would write into {source} itself. Choose another --out or --name.")
        job = job.changed(rendered_from=source.name)
    names = {episode: episode.relative_to(source).as_posix() for episode in episodes}
    return _Plan(
        source, target, job, names, not rejected and len(episodes) == len(layout.episodes_in(source))
    )


def _carry_out(plan: _Plan, wanted: RenderSettings, progress: Progress) -> Rendered:
    started, in_place = time.monotonic(), plan.target == plan.source
    with RunFolder.locked(plan.target) as folder:
        if not in_place:
            same_but_pictures = (plan.target / layout.JOB).exists() and wanted.overwrite
            folder.claim(
                plan.job.changed(pictures=read_job(plan.target).pictures) if same_but_pictures else plan.job
            )
        pending = [
            e
            for e, name in plan.episodes.items()
            if _needs_work(plan.target / name, plan.job, wanted.overwrite)
        ]
        if pending:
            prepare_renderer(progress)
        waiting = iter(pending)
        workers: Workers[tuple[Path, Path]]
        with start_workers(min(wanted.workers, len(pending) or 1)) as workers:
            for done in range(len(pending)):
                progress(f"Rendering {plan.source.name}", done, len(pending))
                while workers.has_room and (episode := next(waiting, None)):
                    workers.put(
                        partial(
                            _render_episode, episode, folder.new_stage(), folder.assets, plan.job.pictures
                        )
                    )
                episode, staged = workers.take()
                _keep_other_files(plan.target / plan.episodes[episode], staged)
                folder.publish(staged, plan.episodes[episode])
                progress(f"Rendering {plan.source.name}", done + 1, len(pending))
        if plan.whole_run:
            folder.write_job(plan.job)
        if not in_place:
            _copy_accounts(plan, time.monotonic() - started)
        sheet = write_contact_sheet(plan.target, plan.target / next(iter(plan.episodes.values())))
    return Rendered(plan.target, len(plan.episodes), len(pending), sheet)


def _needs_work(target: Path, job: Job, overwrite: bool) -> bool:
    if overwrite or not target.exists():
        return True
    stored = open_episode(target).stored
    if stored.meta.renderer is None:
        return True
    if list(stored.meta.cameras.values()) != job.pictures.shots(stored.outline):
        raise InputError(
            f"{target} already has other pictures. Give --out for a new run, or --overwrite to replace them."
        )
    return False


def _render_episode(source: Path, stage: Path, assets: Path, pictures: Pictures) -> tuple[Path, Path]:
    with open_episode(source) as episode:
        stored = episode.stored
        for name in (
            layout.SCENE,
            layout.TRAJECTORY,
            layout.CONTACTS,
        ):  # Damage must not get a fresh checksum.
            if sha256(stored.file(name)) != stored.meta.files[name].sha256:
                raise DamagedDataError(
                    f"{source / name} has changed since it was written: its checksum differs."
                )
        recording = stored.recording()
        shots = pictures.shots(recording.scene)
        write_episode(
            stage, assets, recording, stored.meta.origin, shots, pictures.renderer, stored.meta.assets
        )
    return source, stage


def _keep_other_files(old: Path, staged: Path) -> None:
    """Carry over whatever the user has put into an episode that is being replaced."""
    ours = {*read_meta(old).files, layout.META} if old.exists() else set()
    for path in old.rglob("*"):
        name = path.relative_to(old).as_posix()
        if name not in ours and (path.is_symlink() or not path.is_dir()) and not (staged / name).exists():
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, staged / name, follow_symlinks=False)


def _copy_accounts(plan: _Plan, seconds: float) -> None:
    """A whole run keeps its record of attempts. Part of one counts only what is there."""
    kept = len(layout.episodes_in(plan.target))
    summary, failures = {"n_requested": kept, "n_attempts": kept, "rejections": {}}, []
    if plan.whole_run and (plan.source / layout.SUMMARY).exists():
        with reading(plan.source / layout.SUMMARY):
            summary, failures = (
                dict(read_json(plan.source / layout.SUMMARY)),
                read_json(plan.source / layout.FAILURES),
            )
    write_json(plan.target / layout.FAILURES, failures)
    write_json(plan.target / layout.SUMMARY, summary | {"n_success": kept, "elapsed_s": round(seconds, 2)})
