"""The commands that list, fetch and add objects."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import OmitArgPrefixes, OmitSubcommandPrefixes, Positional, arg, subcommand

from simstrata.cli.flags import JsonCommand, with_settings
from simstrata.cli.output import pluralise, print_json, show_progress
from simstrata.utils.errors import InputError, unknown_name_error


def _measures(size: list[float], mass: float) -> str:
    return f"{' × '.join(f'{100 * side:.1f}' for side in size)} cm, {1000 * mass:.4g} g"


class List(JsonCommand):
    """List the objects that need no download."""

    def run(self) -> int:
        from simstrata.assets.objects import library, ycb
        from simstrata.assets.objects.builtin import BUILTINS

        builtins: list[dict[str, Any]] = [
            {"name": name, "label": entry.label, "size": [side / 1000 for side in entry.size]}
            | {"mass": entry.grams / 1000, "stands_in_for": entry.stands_in_for}
            for name, entry in BUILTINS.items()
        ]
        found = {
            "ycb": library.installed_scans(),
            "robotwin": library.installed_robotwin(),
            "added": library.added_objects(),
        }
        missing = [name for name in ycb.GRAMS if name not in found["ycb"]]
        if self.json:
            listed = {
                kind: [{"name": n, "path": p} for n, p in files.items()] for kind, files in found.items()
            }
            print_json(
                {"builtin": builtins, **listed, "fetchable": missing, "folders": library.search_folders()}
            )
            return 0
        print(f"Built in: {len(builtins)}")
        for item in builtins:
            role = f"stands in for {item['stands_in_for']}" if item["stands_in_for"] else ""
            print(f"  {item['name']:16}{_measures(item['size'], item['mass']):32}{role}".rstrip())
        for title, files, command in (
            ("YCB scans", found["ycb"], f"fetch ID, for {len(missing)} more" if missing else ""),
            ("RoboTwin-OD", found["robotwin"], "" if found["robotwin"] else "fetch robotwin"),
            ("Added", found["added"], "add FILE"),
        ):
            print(f"{title}: {len(files) or 'none'}" + (f"  (simstrata assets {command})" if command else ""))
            for name, path in files.items():
                print(f"  {name:27} {path}")
        return 0


@dataclass(kw_only=True)
class Fetch(JsonCommand):
    """Download YCB scans, RoboTwin-OD, the FR3 or walking policies, unless they are installed."""

    names: Positional[Annotated[tuple[str, ...], arg(metavar="NAME ...", help_behavior_hint="")]]
    """YCB ids such as 013_apple, `ycb` for all, `robotwin` (3.7 GB), fr3, spot-policy or h1-policy."""
    sha256: str | None = None
    """The checksum that a single download must have."""

    def run(self) -> int:
        from simstrata.assets.downloads import menagerie
        from simstrata.assets.mobile.policies import WALKING_POLICIES
        from simstrata.assets.objects import library, robotwin, ycb
        from simstrata.utils.folders import data_root

        names = self._wanted()
        if self.sha256 is not None and (names[1:] or not re.fullmatch("[0-9a-fA-F]{64}", self.sha256)):
            raise InputError("--sha256 takes 64 hexadecimal digits, and is for one download at a time.")
        present = {*library.installed_scans(), *(["robotwin"] if library.installed_robotwin() else [])}
        present |= {name for name, policy in WALKING_POLICIES.items() if policy.find()}
        arms = {name: model for name, model in menagerie.MENAGERIE_ARMS.items() if name in names}
        if arms and self.sha256:
            raise InputError(
                f"Menagerie checks {', '.join(arms)} against its own checksum. Leave out --sha256."
            )
        present |= {name for name, model in arms.items() if menagerie.find_menagerie(model)}
        missing = [name for name in names if name not in present]
        credits = {"robotwin": robotwin.TERMS} | {
            name: policy.credit for name, policy in WALKING_POLICIES.items()
        }
        credits |= dict.fromkeys(arms, menagerie.CREDIT)
        for terms in dict.fromkeys(credits.get(name, ycb.CREDIT) for name in missing):
            print(terms, file=sys.stderr)
        with show_progress() as progress:
            for name in missing:
                if name == "robotwin":
                    robotwin.fetch_robotwin(progress, self.sha256)
                elif name in arms:
                    menagerie.fetch_menagerie(arms[name], progress)
                elif name in WALKING_POLICIES:
                    WALKING_POLICIES[name].fetch(progress, self.sha256)
                else:
                    ycb.fetch_scan(name, progress, self.sha256)
        kept = [name for name in names if name in present]
        if self.json:
            print_json({"fetched": missing, "already_installed": kept, "folder": data_root()})
        else:
            print(f"{len(missing)} fetched into {data_root()}, {len(kept)} already installed.")
        return 0

    def _wanted(self) -> list[str]:
        from simstrata.assets.downloads.menagerie import MENAGERIE_ARMS
        from simstrata.assets.mobile.policies import WALKING_POLICIES
        from simstrata.assets.objects.ycb import GRAMS

        names = [name.removeprefix("ycb/") for given in self.names for name in re.findall(r"[^,\s]+", given)]
        if not names:
            raise InputError("Say what to fetch: YCB ids such as 013_apple, `ycb` for all, or `robotwin`.")
        for name in names:
            if name not in ("ycb", "robotwin", *MENAGERIE_ARMS, *WALKING_POLICIES, *GRAMS):
                raise unknown_name_error(
                    "download", name, ["ycb", "robotwin", *MENAGERIE_ARMS, *WALKING_POLICIES, *GRAMS]
                )
        return list(dict.fromkeys(each for name in names for each in (GRAMS if name == "ycb" else [name])))


@with_settings("assets add")
class Add(JsonCommand):
    """Add an object from a file, or use a folder of YCB scans or RoboTwin objects where it is."""

    def run(self) -> int:
        from simstrata.assets.objects.library import add_file

        given = self.settings()
        if Path(given["path"]).expanduser().is_dir():
            return self._add_folder(Path(given.pop("path")), given)
        with show_progress():
            model = add_file(**given)
        name = model.key.removeprefix("added/")
        size = model.size.round(6).tolist()
        if self.json:
            counts = {"parts": len(model.parts), "resting_poses": len(model.resting)}
            print_json(
                {
                    "name": name,
                    "key": model.key,
                    "size": size,
                    "mass": model.mass,
                    **counts,
                    "notes": model.notes,
                }
            )
        else:
            parts = pluralise(len(model.parts), "convex part")
            poses = pluralise(len(model.resting), "stable pose")
            print(f"Added {name}: {_measures(size, model.mass)}, {parts}, {poses}.", *model.notes, sep="\n")
        return 0

    def _add_folder(self, path: Path, options: dict[str, Any]) -> int:
        from simstrata.assets.objects.library import add_folder
        from simstrata.assets.objects.robotwin import TERMS

        for key, value in options.items():
            spelt = "no-" * (value is False) + key.replace("_", "-")
            raise InputError(f"--{spelt} is for a file, and {path} is a folder.")
        names = add_folder(path)
        if any(name.startswith("robotwin/") for name in names):
            print(TERMS, file=sys.stderr)
        if self.json:
            print_json({"folder": path.expanduser().resolve(), "objects": names})
        else:
            print(f"Found {pluralise(len(names), 'object')} in {path}. They are used where they are.")
        return 0


@dataclass(kw_only=True)
class Rig(JsonCommand):
    """List the sensors in a mobile robot's model, and draft its YAML file."""

    model: Positional[Path]
    """An MJCF, URDF or USD file."""
    out: Path | None = None
    """The YAML file to write. Without it, the draft is printed."""

    def run(self) -> int:
        from simstrata.tasks.driving.rig_draft import draft_rig

        draft = draft_rig(self.model, self.out)
        if self.json:
            print_json({"sensors": draft.sensors, "draft": draft.settings, "notes": draft.notes})
            return 0
        print(f"# {pluralise(len(draft.sensors), 'sensor')} in {self.model.name!r}")
        for name, sensor in draft.sensors.items():
            print(f"#   {name}: {sensor['type']} on {sensor['link']!r}")
        print(
            f"Wrote {self.out}. Check it, then: simstrata drive --robot {self.out}\n"
            if self.out
            else draft.text,
            end="",
        )
        return 0


@dataclass
class Assets:
    """List, fetch and add objects, and draft robots' files."""

    command: OmitArgPrefixes[
        OmitSubcommandPrefixes[
            Annotated[List, subcommand("list")]
            | Annotated[Fetch, subcommand("fetch")]
            | Annotated[Add, subcommand("add")]
            | Annotated[Rig, subcommand("rig")]
        ]
    ]

    def run(self) -> int:
        return self.command.run()
