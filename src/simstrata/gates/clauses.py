"""Safety clauses, and reading them from formulas and files."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, field_validator

from simstrata.gates.formulas import parse_formula
from simstrata.scene.base import Record
from simstrata.utils.errors import InputError, errors_prefixed, unknown_name_error
from simstrata.utils.settings_files import read_settings, validate_settings


class Clause(Record):
    """A safety clause: a formula of linear temporal logic that an attempt must satisfy.

    Attributes:
        id: The clause's name in verdicts and rejections.
        ltl: The formula, in Spot's syntax.
        description: An explanation for people.
    """

    id: str
    ltl: str
    description: str = ""
    propositions: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    """Named formulas that `ltl` may use as propositions."""

    @field_validator("ltl")
    @classmethod
    def _check(cls, text: str) -> str:
        parse_formula(text)
        return text


def clauses(**formulas: str) -> list[Clause]:
    """Make safety clauses from keyword arguments.

    Args:
        **formulas: Temporal-logic formulas, each named by its clause's id.

    Returns:
        One clause per formula, in order.
    """
    return [Clause(id=name, ltl=text) for name, text in formulas.items()]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class _Definition(Record):
    """A proposition's definition in ManiGuard's file format."""

    state: str = ""
    over: Annotated[list[str], Field(min_length=1), BeforeValidator(_listed)]
    relative_to: Annotated[list[str], BeforeValidator(_listed)] = []  # noqa: RUF012
    check: Literal["any", "all", "spill"] = "any"
    params: dict[str, float] = {}  # noqa: RUF012
    negated: bool = False
    system_name: str = ""
    description: str = ""

    def formula(self) -> str:
        """Translate the definition into a formula."""
        state = (
            "spilled"
            if self.check == "spill"
            else {"ontop": "on_top"}.get(self.state.lower(), self.state.lower())
        )
        params = {_PARAMETERS.get(key, key): value for key, value in self.params.items()}
        negated = self.negated
        if state == "open":
            state = "closed"
            negated = not negated
        quantifier = "all" if (self.check == "all") != negated else "any"
        patterns = [_pattern(globs) for globs in (self.over, self.relative_to) if globs]
        floor = params.pop("floor_z", 0.0) + params.pop("z_margin", 0.05) if state == "dropped" else None
        params = _DEFAULTS.get(state, {}) | params
        arguments = [*patterns, *(f"{key}={value!r}" for key, value in params.items())]
        text = f"{quantifier}_{state}({', '.join(arguments)})"
        if floor is not None:
            text = f"({text} | {quantifier}_below({patterns[0]}, {floor!r}))"
        return f"!{text}" if negated else text


_PARAMETERS = {"max_tilt_deg": "degrees", "spill_threshold": "share"}
_DEFAULTS = {"upright": {"degrees": 45.0}, "spilled": {"share": 0.15}}


def _pattern(globs: list[str]) -> str:
    """Translate ManiGuard's globs into a pattern.

    A synset's instances, `mug.n.04_*`, become the entities named or classed `mug`, and `agent` becomes any
    robot.
    """
    words = (re.sub(r"_\*$", "*", re.sub(r"\.n\.[0-9]+_\*$", "", glob)) for glob in globs)
    return '"' + "|".join("robot" if word in ("agent", "agent*") else word for word in words) + '"'


class _File(Record):
    model_config = ConfigDict(extra="ignore")  # ManiGuard's files also name their task.

    constraints: list[Clause] = []  # noqa: RUF012
    propositions: dict[str, Any] = {}  # noqa: RUF012
    combined_ltl: str | None = None


def read_clauses(path: str | Path) -> list[Clause]:
    """Read the clauses of a YAML or JSON file.

    `combined_ltl` is kept as an extra clause, since it may require more than the others do.
    """
    settings = read_settings(path, "safety file")
    with errors_prefixed(path):
        for key in settings.keys() - _File.model_fields.keys():
            if key not in ("activity_name", "scene_name", "description"):
                raise unknown_name_error("key", key, _File.model_fields)
        file = validate_settings(_File, settings)
        named = {
            name: entry if isinstance(entry, str) else validate_settings(_Definition, entry).formula()
            for name, entry in file.propositions.items()
        }
        found = file.constraints + clauses(**{"combined_ltl": file.combined_ltl} if file.combined_ltl else {})
        if not found:
            raise InputError("It has no `constraints`.")
        return [clause.changed(propositions=named | clause.propositions) for clause in found]


def to_clauses(value: Any) -> list[Clause]:
    """Convert a mix of clauses, formulas and file paths to a list of clauses, without duplicates."""
    found: list[Any] = []
    for entry in value if isinstance(value, list | tuple) else [value]:
        if isinstance(entry, str | Path) and str(entry).lower().endswith((".json", ".yaml", ".yml")):
            found += read_clauses(entry)
        else:
            found.append({"id": entry, "ltl": entry} if isinstance(entry, str) else entry)
    checked = [validate_settings(Clause, entry) for entry in found]
    return [clause for i, clause in enumerate(checked) if clause not in checked[:i]]


Clauses = Annotated[tuple[Clause, ...], BeforeValidator(to_clauses, list[Clause | str] | Clause | str)]
"""The type of a setting that lists clauses, each as a formula, the path of a file, or a mapping."""
