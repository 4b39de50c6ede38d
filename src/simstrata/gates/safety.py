"""The safety gate: clauses, bound to a scene and stepped with its rows."""

import inspect
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstrata.episodes.recording import Row
from simstrata.errors import InputError, Notice, unknown
from simstrata.gates.clauses import Clause
from simstrata.gates.formulas import Formula, parse_formula
from simstrata.gates.monitor import Monitor, conjuncts
from simstrata.gates.patterns import Things, match
from simstrata.gates.propositions import OF_ALL, OF_ANY
from simstrata.gates.rejection import Rejection
from simstrata.scene import Scene

_PROPOSITIONS = {function.__name__: function for function in (*OF_ALL, *OF_ANY)}
_QUANTIFIERS = ("any", "all", "several")
MAX_PARTS = 5000


class _Atom:
    """A proposition with its arguments, such as `all_upright(cup*, 20)`."""

    def __init__(self, scene: Scene, atom: Formula, defined: Iterable[str]) -> None:
        quantifier, _, name = atom.name.partition("_")
        self._name = name = name if quantifier in _QUANTIFIERS else atom.name
        if name not in _PROPOSITIONS:
            raise unknown("proposition", atom.name, [*defined, *_PROPOSITIONS])
        function = _PROPOSITIONS[name]
        self._quantifier = (
            quantifier if quantifier in _QUANTIFIERS else "all" if function in OF_ALL else "any"
        )
        signature = inspect.signature(function)
        keywords = {
            k.strip(): v.strip() for k, is_named, v in (t.partition("=") for t in atom.arguments) if is_named
        }
        try:
            given = signature.bind(
                scene, *(text for text in atom.arguments if "=" not in text), **keywords
            ).arguments
        except TypeError as error:
            usage = ", ".join(
                p.name if p.default is p.empty else f"{p.name}={p.default}"
                for p in signature.parameters.values()
            )
            raise InputError(f"Write {name}({usage.removeprefix('scene, ')}): {error}.") from error
        values: dict[str, Any] = {
            key: _number(name, key, text)
            if signature.parameters[key].annotation is float
            else match(scene, text)
            for key, text in list(given.items())[1:]
        }
        things: Things = values["things"]
        self._subjects, self._test = np.array(things.names), function(scene, **values)
        self._rest, self._answers = atom.arguments[1:], np.zeros(len(things), dtype=bool)
        if self._quantifier == "several" and len(things) < 2:
            raise InputError(f"{atom.name} needs a pattern that matches more than {things.names[0]!r}.")

    def step(self, row: Row) -> bool:
        self._answers = self._test(row)
        needed = {"any": 1, "several": 2, "all": len(self._answers)}[self._quantifier]
        return bool(np.count_nonzero(self._answers) >= needed)

    def explain(self, value: bool) -> str:
        """Names the things that give it this value in the last row."""
        subjects = " and ".join(self._subjects[self._answers == value][:6])
        return f"{self._name}({', '.join([subjects, *self._rest])}) is {str(value).lower()}"


def _number(name: str, key: str, text: str) -> float:
    low, high = {"share": (0, 1), "degrees": (0, 180), "z": (-1e6, 1e6)}.get(key, (0, 1e6))
    with suppress(ValueError):
        if low <= (value := float(text)) <= high:
            return value
    raise InputError(f"`{key}` of {name} is a number from {low:g} to {high:g}, not {text!r}.")


def _check_reach(clause: Clause, monitors: list[Monitor]) -> None:
    """A forgotten G, or one that binds too little, leaves a part that speaks of the first row alone."""
    momentary = [monitor.atoms[0].name for monitor in monitors if monitor.atoms and not monitor.is_temporal]
    if momentary and not any(monitor.is_temporal for monitor in monitors):
        raise InputError("It would check only the first row. For every row, write G (...).")
    if momentary:
        words = f"In safety clause {clause.id[:200]!r}, `{momentary[0]}` is checked only in the first row."
        warnings.warn(f"{words} For every row, put it inside G (...).", Notice, stacklevel=1)


def _expanded(formula: Formula, named: dict[str, Formula]) -> Formula:
    if formula.operator == "atom":
        return formula if formula.arguments else named.get(formula.name, formula)
    return formula._replace(operands=tuple(_expanded(operand, named) for operand in formula.operands))


@dataclass
class _Watched:
    clause: Clause
    monitors: list[Monitor]
    rejection: Rejection | None = None


class SafetyGate:
    """It fails closed: whatever cannot be evaluated in this scene is an error here, before any row."""

    def __init__(self, scene: Scene, clauses: Sequence[Clause]) -> None:
        self._atoms: dict[Formula, _Atom] = {}
        self._values: dict[Formula, bool] = {}
        self._watched, self._count = [], 0
        for clause in clauses:
            try:
                named = {name: parse_formula(text) for name, text in clause.propositions.items()}
                formula = _expanded(parse_formula(clause.ltl), named)
                if any(count == MAX_PARTS for count, _ in enumerate(formula.parts())):
                    raise InputError(f"With its propositions written out it has over {MAX_PARTS:,} parts.")
                monitors = [Monitor(part) for part in conjuncts(formula)]
                _check_reach(clause, monitors)
                for atom in (
                    atom for monitor in monitors for atom in monitor.atoms if atom not in self._atoms
                ):
                    self._atoms[atom] = _Atom(scene, atom, named)
            except InputError as error:
                raise InputError(f"Safety clause {clause.id[:200]!r}: {error}") from error
            self._watched.append(_Watched(clause, monitors))

    def add(self, row: Row) -> Rejection | None:
        """The first clause that no later rows could satisfy any more."""
        self._values = values = {formula: atom.step(row) for formula, atom in self._atoms.items()}
        for watched in self._watched:
            for monitor in watched.monitors:
                if watched.rejection is None and not monitor.survives(values):
                    decisive = [a for a in monitor.atoms if monitor.survives(values | {a: not values[a]})]
                    watched.rejection = self._rejection(
                        watched.clause, decisive or monitor.atoms, "", self._count
                    )
                monitor.step(values)
        self._count += 1
        return self.violation

    @property
    def violation(self) -> Rejection | None:
        return next((watched.rejection for watched in self._watched if watched.rejection), None)

    def finish(self) -> list[Rejection]:
        """Every clause that does not hold, now that the rows have ended."""
        for watched in self._watched:
            for monitor in watched.monitors:
                if watched.rejection is None and not monitor.satisfied:
                    words = "it is still unmet at the end, where "
                    watched.rejection = self._rejection(watched.clause, monitor.atoms, words, self._count - 1)
        return [watched.rejection for watched in self._watched if watched.rejection]

    def verdicts(self) -> list[dict[str, Any]]:
        """After `finish`, as plain data."""
        return [
            {"id": w.clause.id, "ltl": w.clause.ltl, "ok": w.rejection is None}
            | ({"row": w.rejection.row, "detail": w.rejection.detail} if w.rejection else {})
            for w in self._watched
        ]

    def _rejection(self, clause: Clause, atoms: list[Formula], words: str, row: int) -> Rejection:
        facts = " and ".join(self._atoms[atom].explain(self._values[atom]) for atom in atoms)
        return Rejection(f"safety: {clause.id}", words + (facts or "it can never hold"), row)
