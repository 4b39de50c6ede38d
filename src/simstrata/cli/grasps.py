"""`simstrata grasps`: the commands that generate, test and show grasps."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from tyro.conf import OmitArgPrefixes, OmitSubcommandPrefixes, Positional, arg, subcommand

from simstrata.cli.flags import Command, JsonCommand, with_settings
from simstrata.cli.output import pluralise, print_json, show_progress
from simstrata.cli.server_flags import ServerFlags
from simstrata.utils.errors import InputError, unknown_name_error

if TYPE_CHECKING:
    from simstrata.assets.arms import ArmModel
    from simstrata.assets.objects import ObjectModel
    from simstrata.grasps import Grasp

Names = Positional[Annotated[tuple[str, ...], arg(metavar="OBJECT ...", help_behavior_hint="")]]


def _check_count(option: str, value: int, least: int = 0) -> None:
    if value < least:
        raise InputError(f"--{option} must be at least {least}, not {value}.")


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except (FileExistsError, NotADirectoryError) as error:
        raise InputError(f"Cannot write into {folder}: a file is in the way of a folder.") from error


@dataclass(kw_only=True)
class _ByObject(JsonCommand):
    objects: Names
    """Names as in `simstrata assets list`, mesh files, or a whole kind: builtin, ycb, robotwin or added."""
    arm: str = "panda"
    """The arm whose gripper is used: a built-in arm, or an arm's YAML file."""

    def run(self) -> int:
        """Load every object first, then handle each. One that cannot be gripped does not stop the others."""
        from simstrata.assets.arms import load_arm
        from simstrata.assets.objects import load_object
        from simstrata.grasps import NoGraspError

        names = self._names()
        results = []
        lines = []
        with show_progress() as progress:
            for done, name in enumerate(names, 1):
                load_object(name)
                progress("Loading objects", done, len(names))
            arm = load_arm(self.arm)
            for done, name in enumerate(names):
                progress("Objects done", done, len(names))
                model = load_object(name)
                try:
                    result, text = self._handle(model, arm)
                except NoGraspError as error:
                    result = {"ok": False, "error": str(error)}
                    text = str(error)
                results.append({"key": model.key, "ok": True} | result)
                lines.append(text)
            progress("Objects done", len(names), len(names))
        if self.json:
            print_json({"objects": results})
        else:
            print("\n".join(lines))
        return 0 if all(result["ok"] for result in results) else 1

    def _names(self) -> list[str]:
        from simstrata.assets.objects import ObjectKind, installed_objects, stand_in_notice

        kinds = {kind: installed_objects(kind) for kind in get_args(ObjectKind) if kind in self.objects}
        if not self.objects:
            raise InputError("Name an object, such as `apple`, or a kind: builtin, ycb, robotwin or added.")
        for kind in (kind for kind, names in kinds.items() if not names):
            raise InputError(f"No {kind} object is installed. `simstrata assets list` says how to get some.")
        names = list(dict.fromkeys(name for given in self.objects for name in kinds.get(given, [given])))
        if notice := stand_in_notice(names):
            print(notice, file=sys.stderr)
        return names

    def _handle(self, model: "ObjectModel", arm: "ArmModel") -> tuple[dict[str, Any], str]:
        """Handle one object, and return the result as JSON data and as text."""
        raise NotImplementedError


@dataclass(kw_only=True)
class Generate(_ByObject):
    """Find grasps, try them in physics, and save those that hold. Saved grasps are never overwritten."""

    file: Path | None = None
    """The grasp file. By default the one that tasks read."""
    count: int | None = None
    """Save only this many of the best. Tasks need many to choose from."""
    seed: int = 0
    """A different seed finds different grasps."""
    add: bool = False
    """Also add to an object that has saved grasps already."""

    def _handle(self, model: "ObjectModel", arm: "ArmModel") -> tuple[dict[str, Any], str]:
        from simstrata.grasps import Entry, GraspFile, generate_grasps, graspable_poses

        _check_count("seed", self.seed)
        _check_count("count", 1 if self.count is None else self.count, 1)
        file = GraspFile(self.file)
        kept = sum(entry.gripper in (None, arm.name) for entry in file.entries(model.key))
        if kept and not self.add:
            text = (
                f"{model.key}: kept its {pluralise(kept, 'saved grasp')} in {file.path}. --add appends more."
            )
            return {"file": file.path, "kept": kept, "added": 0}, text
        grasps = generate_grasps(model, arm, self.seed)[: self.count]
        added = file.add(model.key, (Entry.of(grasp, arm.name) for grasp in grasps))
        tags = Counter(grasp.approach for grasp in grasps)
        poses = graspable_poses(model, arm, grasps)
        text = (
            f"{model.key}: found {pluralise(len(grasps), 'grasp')} "
            f"({', '.join(f'{count} {tag}' for tag, count in tags.most_common())}), from above in "
            f"{len(poses)} of {pluralise(len(model.resting), 'resting pose')}. Added {added} to {file.path}."
        )
        covered = {"resting_poses": len(model.resting), "graspable_poses": len(poses)}
        return {"file": file.path, "kept": kept, "added": added, "approaches": tags} | covered, text


@dataclass(kw_only=True)
class _ByGrasp(_ByObject):
    file: Path | None = None
    """The grasp file. By default the one that tasks read, and generated grasps for an object not in it."""
    grasp: tuple[int, ...] = ()
    """Only this grasp, counting from 1 in the object's list. May be repeated."""

    def _grasps(self, model: "ObjectModel", arm: "ArmModel") -> "dict[int, Grasp]":
        from simstrata.grasps import NoGraspError, generate_grasps, saved_grasps

        _check_exists(self.file)
        grasps = saved_grasps(model, arm, self.file)
        if not grasps and self.file is not None:
            raise NoGraspError(f"{self.file} has no grasp of {model.key} for the {arm.name} arm.")
        grasps = grasps or dict(enumerate(generate_grasps(model, arm), 1))
        for number in (number for number in self.grasp if number not in grasps):
            raise unknown_name_error(f"grasp of {model.key}", number, map(str, grasps))
        return {number: grasps[number] for number in self.grasp} or grasps


def _check_exists(file: Path | None) -> None:
    if file is not None and not file.expanduser().exists():
        raise InputError(f"There is no grasp file {file}.")


@dataclass(kw_only=True)
class Validate(_ByGrasp):
    """Lift and shake with every grasp, and save camera views and a close-up of some."""

    out: Path = Path("grasp_trials")
    """The folder for the images."""
    pictures: int = 3
    """For each object, how many grasps that hold are rendered, and how many that fail."""

    def _handle(self, model: "ObjectModel", arm: "ArmModel") -> tuple[dict[str, Any], str]:
        from simstrata.grasps import try_grasp
        from simstrata.grasps.contact_sheets import GraspRenderer, best_by_approach, caption_of, write_trial

        _check_count("pictures", self.pictures)
        grasps = self._grasps(model, arm)
        trials = {number: try_grasp(model, arm, grasp) for number, grasp in grasps.items()}
        failed = [number for number, trial in trials.items() if not trial.held]
        held = {number: grasp for number, grasp in grasps.items() if number not in failed}
        drawn = failed[: self.pictures] + best_by_approach(held, self.pictures)
        paths = {number: self.out / model.key / f"grasp_{number:03d}.png" for number in drawn}
        lines = [f"{model.key}: {len(held)} of {pluralise(len(grasps), 'grasp')} held."]
        lines += [f"  grasp {number}: {trials[number]}" for number in failed]
        if paths:
            studio = GraspRenderer(model, arm)
            with _writing(self.out):
                for number, path in paths.items():
                    write_trial(path, studio, caption_of(number, grasps[number]), trials[number])
            lines.append(f"  {pluralise(len(paths), 'image')} in {self.out / model.key}")
        listed = [
            {"grasp": n, "outcome": t.outcome, "shift": t.shift, "slip": t.slip, "picture": paths.get(n)}
            for n, t in trials.items()
        ]
        return {"ok": not failed, "trials": listed}, "\n".join(lines)


@dataclass(kw_only=True)
class Review(_ByGrasp):
    """Render each object's grasps, and the gripper at some of them, from three sides."""

    out: Path = Path("grasp_review")
    """The folder for the images."""
    pictures: int = 4
    """How many grasps are rendered with the gripper: the best of each approach in turn."""

    def _handle(self, model: "ObjectModel", arm: "ArmModel") -> tuple[dict[str, Any], str]:
        from simstrata.grasps.contact_sheets import best_by_approach, write_review

        _check_count("pictures", self.pictures)
        grasps = self._grasps(model, arm)
        path = self.out / f"{model.key}.png"
        shown = list(grasps) if self.grasp else best_by_approach(grasps, self.pictures)
        with _writing(self.out):
            write_review(path, model, arm, grasps, shown)
        return {"picture": path, "grasps": shown}, f"{model.key}: {path}"


@dataclass(kw_only=True)
class Meshes(_ByObject):
    """Write objects and the gripper as GLB files, with bounding boxes, in the frames that grasps use."""

    out: Path = Path("grasp_meshes")
    """The folder for the GLB files."""

    def __post_init__(self) -> None:
        self._gripper: Path | None = None

    def _handle(self, model: "ObjectModel", arm: "ArmModel") -> tuple[dict[str, Any], str]:
        from simstrata.grasps.meshes import write_gripper_mesh, write_object_mesh

        lines = []
        with _writing(self.out):
            if self._gripper is None:
                self._gripper = write_gripper_mesh(self.out, arm)
                lines.append(f"The {arm.name} gripper: {self._gripper}")
            path = write_object_mesh(self.out, model)
        return {"mesh": path, "gripper": self._gripper}, "\n".join([*lines, f"{model.key}: {path}"])


@dataclass(kw_only=True)
class Retag(JsonCommand):
    """Set saved grasps' approach tags from their poses. Without --apply it only lists the changes."""

    objects: Names = ()
    """Keys in the file, with or without their category. By default all."""
    file: Path | None = None
    """The grasp file. By default the one that tasks read."""
    apply: bool = False
    """Write the changes."""

    def run(self) -> int:
        from simstrata.grasps import GraspFile

        file = GraspFile(self.file)
        _check_exists(file.path)
        keys = file.keys()
        chosen = []
        for name in self.objects:
            if not (found := [key for key in keys if name in (key, key.partition("/")[2])]):
                raise unknown_name_error(f"object in {file.path}", name, keys)
            chosen += found
        changes = file.retag(dict.fromkeys(chosen or keys), self.apply)
        if self.json:
            print_json({"file": file.path, "applied": self.apply, "changes": list(map(asdict, changes))})
            return 0
        for change in changes:
            print(f"{change.key}, grasp {change.number}: {change.old or 'no tag'} -> {change.new}")
        if not changes:
            print(f"Every tag in {file.path} follows from its pose.")
        elif self.apply:
            print(f"Changed {pluralise(len(changes), 'tag')} in {file.path}.")
        else:
            print(f"{pluralise(len(changes), 'tag')} would change in {file.path}. --apply writes them.")
        return 0


@with_settings("grasps annotate")
@dataclass(kw_only=True)
class Annotate(ServerFlags, Command):
    """Place the gripper on objects in the browser, try each grasp in physics, and store it."""

    def run(self) -> int:
        from simstrata.web.annotator import open_annotator

        with show_progress() as progress:
            server = open_annotator(**self.settings(), port=self.port, host=self.host, progress=progress)
        return self.serve(server)


@dataclass(kw_only=True)
class Grasps:
    """Generate, annotate, test and render grasps."""

    command: OmitArgPrefixes[
        OmitSubcommandPrefixes[
            Annotated[Generate, subcommand("generate")]
            | Annotated[Annotate, subcommand("annotate")]
            | Annotated[Validate, subcommand("validate")]
            | Annotated[Review, subcommand("review")]
            | Annotated[Retag, subcommand("retag")]
            | Annotated[Meshes, subcommand("meshes")]
        ]
    ]

    def run(self) -> int:
        return self.command.run()
