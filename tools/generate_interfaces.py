"""Generate the commands' flags and typed keywords from their settings models. `make interfaces` runs this.

A setting is declared once: as a documented field of a pydantic model, or as a documented parameter of the
command's function. Two readers cannot use that declaration directly. `--help` must not wait for the models'
imports, and a type checker sees a field's validated type, (640, 480), but not what may be given, "640x480".
So this script writes `cli/flags.json` for the first, and `utils/keywords.py` for the second.

For a new command, add a line to `INTERFACES` and run this before its function names the new keywords.
"""

import ast
import inspect
import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator
from pydantic_core import PydanticUndefined

import simstrata
from simstrata.analysis.occupancy_map import MapSettings
from simstrata.assets.objects.files import FileOptions
from simstrata.assets.objects.library import add_file
from simstrata.evaluation.evaluator import EvalSettings
from simstrata.evaluation.settings import TrialSettings
from simstrata.formats.common.options import ExportOptions
from simstrata.formats.importers.options import ImportOptions
from simstrata.formats.lerobot.merge import MergeOptions
from simstrata.jobs.kinds import KINDS, CollectJob
from simstrata.runs.drive import DriveSettings
from simstrata.runs.film import FilmSettings
from simstrata.runs.fleet import FleetSettings
from simstrata.runs.mimic import MimicSettings
from simstrata.runs.render_settings import RenderSettings
from simstrata.runs.rerender import RerenderSettings
from simstrata.runs.settings import ArmRunSettings, CollectSettings, RunSettings
from simstrata.runs.sweep import SweepSettings
from simstrata.runs.workers.pool import WorkerSettings
from simstrata.scene.fields import Flag
from simstrata.tasks.driving.scene_options import SceneOptions
from simstrata.teleop.devices.calibration import CalibrationSettings
from simstrata.teleop.devices.leader import DeviceSettings
from simstrata.teleop.settings import NOT_BY_HAND, TeleopSettings
from simstrata.web.annotator import open_annotator

PACKAGE = Path(__file__).parents[1] / "src/simstrata"


@dataclass(frozen=True)
class Interface:
    """Where one set of flags and keywords comes from."""

    command: str | None
    """The command that gets the flags."""
    keywords: str | None
    """The name of the `TypedDict` that gets the fields which are not parameters of the function."""
    models: Sequence[type[BaseModel]] = ()
    function: Callable[..., Any] | None = None
    omitted: Sequence[str] = ()
    """Fields that the command has no use for."""
    positional: Sequence[str] = ()
    """The parameters that take no flag. By default the first, if it is required."""


NOT_FOR_POLICIES = ("stride", "sensors", "sensor")
JOB_FLAGS = {"out", "name", "workers", "fetch"}
"""The keys of a job that have flags. `--set` gives the others."""
INTERFACES = (
    # Bases that the keywords below inherit.
    Interface(None, "RenderKeywords", [RenderSettings]),
    Interface(None, "WorkerKeywords", [WorkerSettings]),
    Interface(None, "RunKeywords", [RunSettings], omitted=["episodes", "out"]),
    Interface(None, "ArmRunKeywords", [ArmRunSettings], omitted=["episodes", "out"]),
    Interface("collect", "CollectKeywords", [CollectSettings], simstrata.collect),
    Interface("mimic", "MimicKeywords", [MimicSettings], simstrata.mimic),
    Interface("sweep", "SweepKeywords", [SweepSettings], simstrata.sweep),
    Interface(None, "SceneKeywords", [SceneOptions], omitted=["scene", "map"]),
    Interface("drive", "DriveKeywords", [DriveSettings], simstrata.drive),
    Interface("fleet", "FleetKeywords", [FleetSettings], simstrata.fleet),
    Interface("map", "MapKeywords", [MapSettings], simstrata.make_map, ["map"]),
    Interface("render", "RerenderKeywords", [RerenderSettings], simstrata.rerender),
    Interface("film", "FilmKeywords", [FilmSettings], simstrata.film),
    Interface("report", None, [], simstrata.report),
    Interface("review", None, [], simstrata.review),
    Interface("view", None, [], simstrata.open_viewer),
    Interface("diff", None, [], simstrata.diff, positional=["a", "b"]),
    Interface("export", "ExportKeywords", [ExportOptions], simstrata.export),
    Interface("import", "ImportKeywords", [ImportOptions], simstrata.import_episodes),
    Interface("merge", "MergeKeywords", [MergeOptions], simstrata.merge),
    Interface("push", None, [], simstrata.push),
    Interface(None, "TrialKeywords", [TrialSettings], omitted=["task", *NOT_FOR_POLICIES]),
    Interface("eval", "EvalKeywords", [EvalSettings], simstrata.evaluate, NOT_FOR_POLICIES),
    Interface("teleop", "TeleopKeywords", [TeleopSettings], omitted=NOT_BY_HAND),
    Interface("teleop bridge", None, [DeviceSettings], omitted=["bridge"]),
    Interface("teleop calibrate", None, [DeviceSettings, CalibrationSettings], omitted=["bridge"]),
    Interface("assets add", "ObjectFileKeywords", [FileOptions], add_file),
    Interface("grasps annotate", None, [], open_annotator, positional=["objects"]),
    Interface("run", None, [CollectJob], omitted=list(CollectJob.model_fields.keys() - JOB_FLAGS)),
    Interface(None, "JobKeywords", list(KINDS.values()), simstrata.run_job),
)
NOT_FLAGS = ("progress", "config", "overrides", "port", "host")
"""Parameters that the command line supplies itself."""
FIRST_FLAGS = ("task", "task_dir")


@dataclass(frozen=True)
class Setting:
    """One field or parameter, as its callers see it."""

    name: str
    doc: str
    default: Any
    types: list[str] = field(default_factory=list)
    """The types that may be given, as source text."""
    choices: list[str] = field(default_factory=list)
    flag: Flag = field(default_factory=Flag)
    is_path: bool = False

    @classmethod
    def of(cls, name: str, annotation: Any, doc: str, default: Any) -> "Setting":
        parts = list(_parts(annotation))
        flag = next((part for part in parts if isinstance(part, Flag)), Flag())
        values = [value for part in parts if get_origin(part) is Literal for value in get_args(part)]
        types = _input_types(annotation)
        if flag.metavar and types not in (["int"], ["float"]):  # Its validator, or the command, parses text.
            types += [
                "str",
                *["Path"] * ("FILE" in flag.metavar),
                *["Sequence[str]"] * ("A," in flag.metavar),
            ]
        choices = [value for value in values if isinstance(value, str)]
        return cls(
            name, " ".join(doc.split()), default, list(dict.fromkeys(types)), choices, flag, Path in parts
        )


def _parts(annotation: Any) -> Iterator[Any]:
    """Yield an annotation's alternatives and metadata, the outermost first."""
    if get_origin(annotation) is Annotated:
        yield from reversed(annotation.__metadata__)
        yield from _parts(annotation.__origin__)
    elif get_origin(annotation) in (Union, UnionType):
        for alternative in get_args(annotation):
            yield from _parts(alternative)
    else:
        yield annotation


def _input_types(annotation: Any) -> list[str]:
    """Return, as source text, the types of the values that a field with this annotation accepts."""
    origin = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if origin is Annotated:
        for validator in (part for part in arguments[:0:-1] if isinstance(part, BeforeValidator)):
            if validator.json_schema_input_type is not PydanticUndefined:
                return _input_types(validator.json_schema_input_type)
            return ["str", "Path"] if validator.func is str else [*_input_types(arguments[0]), "str"]
        return _input_types(arguments[0])
    if origin in (Union, UnionType):
        return [text for alternative in arguments for text in _input_types(alternative)]
    if origin is Literal:
        return [f"Literal[{', '.join(map(repr, arguments))}]"]
    if origin in (tuple, list, Sequence):
        return [f"Sequence[{' | '.join(dict.fromkeys(_input_types(arguments[0])))}]"]
    if origin in (dict, Mapping):
        return ["Mapping[str, Any]"]
    if origin in (str, int, float, bool):
        return [origin.__name__]
    if origin is Path:
        return ["str", "Path"]
    if origin is NoneType:
        return []
    is_model = isinstance(origin, type) and issubclass(origin, BaseModel)
    return ["Mapping[str, Any]", "BaseModel"] if is_model else ["Any"]


@cache
def _field_docs(model: type[BaseModel]) -> dict[str, str]:
    """Return the docstrings under the fields in a model's own class body."""
    body = ast.parse(textwrap.dedent(inspect.getsource(model))).body[0].body
    return {
        line.target.id: after.value.value
        for line, after in pairwise(body)
        if isinstance(line, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def _fields(interface: Interface) -> dict[str, Setting]:
    """Return the models' fields. One that several models have accepts the types of them all."""
    settings: dict[str, Setting] = {}
    for model in interface.models:
        owners = [base for base in model.__mro__ if getattr(base, "__pydantic_fields__", None)]
        for name, info in model.model_fields.items():
            doc = next((_field_docs(owner)[name] for owner in owners if name in _field_docs(owner)), "")
            setting = Setting.of(name, info.rebuild_annotation(), doc, info.default)
            earlier = settings.get(name, setting).types
            settings[name] = replace(setting, types=list(dict.fromkeys(earlier + setting.types)))
    return {name: setting for name, setting in settings.items() if name not in interface.omitted}


def _parameters(interface: Interface) -> dict[str, Setting]:
    """Return the function's named parameters, documented by the `Args` of its docstring."""
    if interface.function is None:
        return {}
    docs = dict(re.findall(r"^    (\w+): (.*(?:\n        .*)*)", inspect.getdoc(interface.function), re.M))
    return {
        name: Setting.of(name, parameter.annotation, docs.get(name, ""), parameter.default)
        for name, parameter in inspect.signature(interface.function).parameters.items()
        if parameter.kind != parameter.VAR_KEYWORD and name not in NOT_FLAGS
    }


def _default_text(default: Any) -> str:
    if isinstance(default, dict):
        return ",".join(f"{key}={value}" for key, value in default.items())
    if isinstance(default, tuple):
        return ("x" if default and isinstance(default[0], int) else ",").join(map(str, default))
    if isinstance(default, float):
        return f"{default:g}"
    return str(default) if isinstance(default, str | int | Path) else ""


def _flag(setting: Setting, is_required: bool, is_positional: bool) -> dict[str, Any] | None:
    """Describe a setting's flag, or return None if only a config file or `--set` can give it."""
    flag = setting.flag
    name = flag.name or setting.name
    text = setting.doc
    if not text:
        raise ValueError(f"The setting {setting.name} needs a docstring.")
    if "bool" in setting.types and not flag.metavar:
        if setting.default:
            text = f"Do not {text[0].lower()}{text[1:]}"
            return {"name": f"no_{name}", "key": setting.name, "type": "off", "help": text}
        return {"name": name, "key": setting.name, "type": "on", "help": text}
    if flag.repeated:
        kind = "repeated"
        text += " May be repeated."
    elif flag.words:
        kind = "words"
    elif is_positional and any(one.startswith("Sequence") for one in setting.types):
        kind = "several"
    elif setting.choices or "str" in setting.types:
        kind = "str"
    elif setting.types in (["int"], ["float"]):
        kind = setting.types[0]
    else:
        return None
    by_type = {"int": "N", "float": "X"}.get(kind, "PATH" if setting.is_path else name.upper())
    if (default := _default_text(setting.default)) and not re.search("[Bb]y default", text):
        text += f" (default: {default})"
    return {
        "name": name,
        "key": setting.name,
        "type": kind,
        "metavar": name.upper() if is_positional else flag.metavar or "|".join(setting.choices) or by_type,
        "help": text,
        **({"choices": setting.choices} if setting.choices else {}),
        **({"required": True} if is_required else {}),
        **({"positional": True} if is_positional else {}),
    }


def flags_text() -> str:
    """Return the text of `cli/flags.json`: each command's flags, one on a line."""
    commands = []
    for interface in (interface for interface in INTERFACES if interface.command):
        parameters = _parameters(interface)
        fields = _fields(interface)
        settings = parameters | {name: fields[name] for name in FIRST_FLAGS if name in fields} | fields
        required = [name for name, one in parameters.items() if one.default is inspect.Parameter.empty]
        flags = (
            _flag(
                replace(one, default=None) if name in required else one,
                name in required,
                name in (interface.positional or required[:1]),
            )
            for name, one in settings.items()
        )
        lines = ",\n".join(f"    {json.dumps(flag)}" for flag in flags if flag)
        commands.append(f'  "{interface.command}": [\n{lines}\n  ]')
    return "{\n" + ",\n".join(commands) + "\n}\n"


def keywords_text() -> str:
    """Return the text of `utils/keywords.py`. A class inherits the earlier ones whose keys it has."""
    text = '''"""The keywords of the public functions, for editors and type checkers. None means not given.

`make interfaces` generates this file from the settings models. Change those, and not this.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from pydantic import BaseModel
'''
    written: dict[str, dict[str, Setting]] = {}
    for interface in (interface for interface in INTERFACES if interface.keywords):
        named = _parameters(interface)
        settings = {name: one for name, one in _fields(interface).items() if name not in named and one.types}
        own = dict(settings)
        bases = []
        for base, keys in sorted(written.items(), key=lambda item: -len(item[1])):
            if all(own.get(name) == one for name, one in keys.items()):
                bases.append(base)
                own = {name: one for name, one in own.items() if name not in keys}
        written[interface.keywords] = settings
        models = ", ".join(f"`{model.__name__}`" for model in interface.models)
        text += f"\n\nclass {interface.keywords}({', '.join(bases or ['TypedDict'])}, total=False):\n"
        text += f'    """The fields of {models}."""\n\n'
        for name, one in own.items():
            text += f"    {name}: {' | '.join(one.types)} | None\n"
            if one.doc:
                text += textwrap.indent(textwrap.fill(f'"""{one.doc}"""', 106), "    ") + "\n"
    formatter = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(PACKAGE / "keywords.py")]
    return subprocess.check_output(formatter, input=text, encoding="utf-8")


FILES = {PACKAGE / "cli/flags.json": flags_text, PACKAGE / "utils/keywords.py": keywords_text}

if __name__ == "__main__":
    for path, generate in FILES.items():
        path.write_text(generate(), encoding="utf-8")
