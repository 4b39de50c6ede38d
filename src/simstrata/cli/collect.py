"""The commands `collect`, `sweep` and `render`, and the flags that other commands share with them."""

import shlex
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from tyro.conf import Positional, arg

import simstrata
from simstrata.cli.output import pluralise, print_json, report_export, show_progress
from simstrata.utils.errors import InputError

if TYPE_CHECKING:
    from simstrata.runs.ledger import Summary


def flag(metavar: str, default: str | None = None) -> Any:
    """Annotate a flag with its metavar, and with the default to show in the help.

    Such a flag is usually None unless it is given, so that a config file's value applies.
    """
    return arg(metavar=metavar, help_behavior_hint="" if default is None else f"(default: {default})")


@dataclass(kw_only=True)
class SharedFlags:
    name: Annotated[str | None, flag("NAME", "the task's")] = None
    """The run's folder inside --out."""
    resolution: Annotated[str | None, flag("WxH", "640x480")] = None
    """The size of every camera: even numbers from 16 to 4096."""
    cameras: Annotated[str | None, flag("A,B", "the task's")] = None
    """Which cameras to render; `simstrata tasks` lists them."""
    layers: Annotated[str | None, flag("all|rgb|A,B", "all")] = None
    """Any of composite, robot_only, object_only, background_only, ids, depth and normals, or the groups all
    (without normals, which the reader derives), rgb (composite), masks or flow (ids and depth), and
    semantic or instance (ids)."""
    sensors: Annotated[str | None, flag("A,B", "none")] = None
    """A mobile robot's other sensors: lidar (spinning), scan (planar) and imu."""
    stride: Annotated[int | None, flag("N", "1")] = None
    """Render every Nth row. State is always recorded at every row."""
    renderer: Annotated[str | None, flag("cpu|gl|pathtrace", "cpu, or the run's own")] = None
    """gl needs a graphics card; `simstrata doctor` says whether it would be faster. pathtrace is the most
    lifelike, and takes seconds a frame."""
    randomise: Annotated[str | None, flag("visual|physical|all|A,B")] = None
    """Randomise lights, textures, room and cameras (visual); and when collecting, table_height,
    distractors, mass and friction (physical), and the prompt."""
    workers: Annotated[int | None, flag("N", "one for each core")] = None
    """The number of worker processes; 0 works in this one, for debugging. The data does not depend on it."""
    cluster: Annotated[str | None, flag("ADDRESS")] = None
    """Work on this Dask scheduler's workers, which must share this machine's files."""
    timeout: Annotated[float | None, flag("SECONDS", "600")] = None
    """A worker that simulates and renders nothing for this long has hung, and is replaced."""
    config: Annotated[Path | None, flag("FILE")] = None
    """A YAML or JSON file of settings. Flags win over it."""
    set: Annotated[list[str], flag("KEY=VALUE")] = field(default_factory=list)
    """Set a task option or a setting, such as size=0.05 or camera.wrist.layers=rgb. May be repeated."""
    json: Annotated[bool, flag("")] = False
    """Print the result as JSON."""

    def settings(self) -> dict[str, Any]:
        """Return the flags that were given, as arguments for the Python API."""
        given = {
            key: value
            for key, value in asdict(self).items()
            if value is not False and value not in (None, [])
        }
        given.pop("json", None)
        if given.pop("no_render", False):
            given["render"] = False
        given["overrides"] = given.pop("set", [])
        return given

    def report(self, summary: "Summary") -> int:
        """Print a run's summary, and return the exit code."""
        if self.json:
            print_json(asdict(summary) | {"ok": summary.ok})
        else:
            kept = pluralise(summary.n_success, "episode")
            tried = pluralise(summary.n_attempts, "attempt")
            print(f"{kept} from {tried} in {summary.path}")
            if summary.n_remade:
                print(f"  made {summary.n_remade} again that were damaged or missing")
            for cause, count in summary.rejections.items():
                print(f"  rejected {count}: {cause}")
            if summary.contact_sheet:
                print(f"Contact sheet of the layers: {summary.contact_sheet}")
            elif summary.n_success:
                print(f"State only. For images: simstrata render {shlex.quote(str(summary.path))}")
            if summary.export:
                report_export(summary.export)
        if not summary.ok:
            print(f"error: {summary.problem}", file=sys.stderr)
        return 0 if summary.ok else 1


@dataclass(kw_only=True)
class _OneTaskFlags:
    task: Annotated[str | None, flag("NAME")] = None
    """A task that `simstrata tasks` lists, or your own .py or .yaml file."""
    export: Annotated[str | None, flag("FORMAT")] = None
    """Then export the run to its `exports` folder, as frames, lerobot or any other format."""
    task_dir: Annotated[Path | None, flag("FOLDER")] = None
    """Instead of --task: a task that `simstrata tasks --save` wrote, perhaps edited since."""


@dataclass(kw_only=True)
class IntervalFlags:
    render_interval: Annotated[int | None, flag("N")] = None
    """MobilityGen's form of --stride, which is this times --write-interval."""
    write_interval: Annotated[int | None, flag("N")] = None
    """See --render-interval."""


@dataclass(kw_only=True)
class RunFlags:
    episodes: Annotated[int | None, flag("N", "1")] = None
    """How many episodes to keep."""
    out: Annotated[Path | None, flag("FOLDER", "data")] = None
    """Where the run's folder is made."""
    seed: Annotated[int | None, flag("N", "0")] = None
    """The same seed and settings give the same data."""
    backend: Annotated[str | None, flag("NAME", "mujoco")] = None
    """The physics engine: mujoco, sapien, or ovphysx, which isaac also selects."""
    max_attempts: Annotated[int | None, flag("N", "four times --episodes")] = None
    """Stop after this many attempts."""
    no_render: Annotated[bool, flag("")] = False
    """Record state only. `simstrata render` can add the images later."""
    keep_failures: Annotated[bool, flag("")] = False
    """Store rejected attempts, state only, in the run's `rejected` folder."""
    safety: Annotated[list[str], flag("FORMULA|FILE")] = field(default_factory=list)
    """Keep only attempts that also satisfy this clause, or this file of them. May be repeated."""


@dataclass(kw_only=True)
class _CollectFlags(RunFlags):
    assets: Annotated[str | None, flag("auto|scanned|builtin", "auto")] = None
    """For YCB objects: the scan if it is installed and else a built-in stand-in, only scans, or only
    stand-ins."""
    fetch: Annotated[bool, flag("")] = False
    """First download the task's YCB scans that are not installed."""
    grasping_mode: Annotated[str | None, flag("physical|assisted|sticky", "physical")] = None
    """Hold objects by friction, or attach them when both fingers touch, or when either does."""
    grasps: Annotated[str | None, flag("all|annotated", "all")] = None
    """With annotated, use only the grasps that were stored with `simstrata grasps annotate`."""
    perturb: Annotated[str | None, flag("appearance|language|location|environment")] = None
    """For the task families: change one thing about the task."""


@dataclass(kw_only=True)
class Collect(SharedFlags, _CollectFlags, _OneTaskFlags):
    """Record episodes of a task, and render their layers. Run it again to resume after an interruption."""

    def run(self) -> int:
        with show_progress() as progress:
            summary = simstrata.collect(**self.settings(), progress=progress)
        return self.report(summary)


@dataclass(kw_only=True)
class _SweepFlags:
    tasks: Annotated[str | None, flag("A,B")] = None
    """Names, or quoted patterns such as 'pick_*'. A job file, given with --config, can list them instead.
    With --family, numbers such as 0001 pick among its tasks."""
    family: Annotated[str | None, flag("A,B")] = None
    """All the numbered tasks of these families."""
    limit_tasks: Annotated[int | None, flag("N")] = None
    """Take only the first N tasks."""
    shard: Annotated[int | None, flag("I")] = None
    """Take tasks I, I + N, I + 2N and so on, counting from 0."""
    num_shards: Annotated[int | None, flag("N")] = None
    """How many shards share the tasks."""
    skip_existing: Annotated[bool, flag("")] = False
    """Skip runs that have their episodes, without checking their jobs or files."""
    dry_run: Annotated[bool, flag("")] = False
    """Say what would be done, and write nothing."""


@dataclass(kw_only=True)
class Sweep(SharedFlags, _CollectFlags, _SweepFlags):
    """Collect many tasks, each into its own run. One that fails does not stop the rest."""

    def run(self) -> int:
        with show_progress() as progress:
            results = simstrata.sweep(**self.settings(), progress=progress)
        failed = [result for result in results if result.status == "failed"]
        if self.json:
            print_json({"ok": not failed, "runs": [asdict(result) for result in results]})
        else:
            for result in results:
                kept = f"{result.summary.n_success if result.summary else 0}/{result.episodes}"
                print(f"{result.status:8}{kept:>11}  {result.path}")
            print(f"{pluralise(len(results), 'task')}, {len(failed)} failed.")
        for result in failed:
            print(f"error: {result.path.name}: {result.problem}", file=sys.stderr)
        return 1 if failed else 0


@dataclass(kw_only=True)
class _RenderFlags:
    path: Positional[Path]
    """An episode, a run, or a folder above runs."""
    out: Annotated[Path | None, flag("FOLDER")] = None
    """Write new runs here, and leave the source alone."""
    overwrite: Annotated[bool, flag("")] = False
    """Allow existing images to be replaced."""
    seed: Annotated[int | None, flag("N", "the run's own look")] = None
    """With --randomise, each seed gives a different appearance."""
    with_physics: Annotated[bool, flag("")] = False
    """First step each episode's actions through physics, and report any drift from its stored poses."""
    task: Annotated[str | None, flag("FILE")] = None
    """For --with-physics: the episodes' task, if it is your own."""


@dataclass(kw_only=True)
class Render(IntervalFlags, SharedFlags, _RenderFlags):
    """Render stored episodes again, without physics. Settings that are not given stay as the run had them."""

    def run(self) -> int:
        settings = self.settings()
        with_physics = settings.pop("with_physics", False)
        task = settings.pop("task", None)
        if task and not with_physics:
            raise InputError("--task goes with --with-physics. Rendering needs no task.")
        with show_progress() as progress:
            drifts = simstrata.replay(self.path, task, progress) if with_physics else []
            runs = simstrata.rerender(**settings, progress=progress)
        drifted = [drift for drift in drifts if drift.row is not None]
        if self.json:
            replayed = {"drift": [asdict(drift) for drift in drifts]} if drifts else {}
            print_json({"runs": [asdict(run) for run in runs]} | replayed)
            return int(bool(drifted))
        for run in runs:
            skipped = run.n_episodes - run.n_rendered
            note = f" ({skipped} already had these images; --overwrite draws them again)" if skipped else ""
            print(f"Rendered {pluralise(run.n_rendered, 'episode')} in {run.path}{note}")
            print(f"Contact sheet of the layers: {run.contact_sheet}")
        if drifts:
            metres = max(d.metres for d in drifts)
            degrees = max(d.degrees for d in drifts)
            within = (
                f"to within {1000 * metres:.3g} mm and {degrees:.3g}°" if metres or degrees else "exactly"
            )
            print(f"Physics repeats {pluralise(len(drifts), 'episode')} {within}.")
        for drift in drifted:
            sizes = f"{1000 * drift.metres:.3g} mm and {drift.degrees:.3g}°"
            print(
                f"error: {drift.path} drifts by {sizes}, first in {drift.link} at row {drift.row}.",
                file=sys.stderr,
            )
        return int(bool(drifted))
