"""The safety gate, which monitors safety clauses over an attempt's rows.

Propositions on contacts have a value in every physics step. Wherever those of a formula take values that
neither of the two rows around them shows, its monitor gets an extra moment between the rows. The other
propositions are known only at rows, and keep the earlier row's values in such a moment.
"""

import inspect
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from simstrata.episodes.recording import Row
from simstrata.gates.clauses import Clause
from simstrata.gates.formulas import Formula, parse_formula
from simstrata.gates.monitor import Monitor, conjuncts
from simstrata.gates.patterns import PREFIX, PatternMatches, match_pattern
from simstrata.gates.propositions import OF_ALL, OF_ANY, ON_CONTACTS
from simstrata.gates.rejection import Rejection
from simstrata.scene import Scene
from simstrata.utils.errors import InputError, Notice, unknown_name_error

_PROPOSITIONS = {function.__name__: function for function in (*OF_ALL, *OF_ANY)}
_QUANTIFIERS = ("any", "all", "several")
MAX_PARTS = 5000
_ROW = -1
"""The step index that stands for the row itself."""


class _Atom:
    """A proposition bound to its arguments and a scene, such as `all_upright(cup*, 20)`."""

    def __init__(self, scene: Scene, atom: Formula, defined: Iterable[str]) -> None:
        quantifier, _, name = atom.name.partition("_")
        self._name = name = name if quantifier in _QUANTIFIERS else atom.name
        if name not in _PROPOSITIONS:
            raise unknown_name_error("proposition", atom.name, [*defined, *_PROPOSITIONS])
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
            else match_pattern(scene, text)
            for key, text in list(given.items())[1:]
        }
        things: PatternMatches = values["things"]
        self._subjects = np.array(things.names)
        self._test = function(scene, **values)
        self._rest = [PREFIX.sub("", text) for text in atom.arguments[1:]]
        self._answers = np.zeros((1, len(things)), dtype=bool)
        self._earlier = self._answers[_ROW]
        self._needed = {"any": 1, "several": 2, "all": len(things)}[self._quantifier]
        self.on_contacts = function in ON_CONTACTS
        self.values = [False]
        """Its values in the previous row, each step since (for contacts only), and this row."""
        if self._quantifier == "several" and len(things) < 2:
            raise InputError(f"{atom.name} needs a pattern that matches more than {things.names[0]!r}.")

    def step(self, row: Row) -> None:
        self._earlier = self._answers[_ROW]
        answers = self._test(row)
        if self.on_contacts:
            self._answers = answers
            self.values = [self.values[_ROW], *(answers.sum(1) >= self._needed).tolist()]
        else:
            self._answers = answers[None]
            self.values = [self.values[_ROW], bool(np.count_nonzero(answers) >= self._needed)]

    def value(self, step: int) -> bool:
        """Return its value in a physics step before the latest row, or in that row."""
        if step == _ROW:
            return self.values[_ROW]
        return self.values[step + 1 if self.on_contacts else 0]

    def explain(self, step: int) -> str:
        """Describe its value in a step, naming the things that are responsible."""
        value = self.value(step)
        answers = self._answers[step] if self.on_contacts or step == _ROW else self._earlier
        subjects = " and ".join(self._subjects[answers == value][:6])
        return f"{self._name}({', '.join([subjects, *self._rest])}) is {str(value).lower()}"


def _number(name: str, key: str, text: str) -> float:
    low, high = {"share": (0, 1), "degrees": (0, 180), "z": (-1e6, 1e6)}.get(key, (0, 1e6))
    with suppress(ValueError):
        if low <= (value := float(text)) <= high:
            return value
    raise InputError(f"`{key}` of {name} is a number from {low:g} to {high:g}, not {text!r}.")


def _check_reach(clause: Clause, monitors: list[Monitor]) -> None:
    """Refuse or warn about a clause that checks only the first row, as when G is missing or too narrow."""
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
    """Monitors safety clauses row by row.

    It fails closed: the constructor raises `InputError` for a clause that cannot be evaluated in the scene.
    """

    def __init__(self, scene: Scene, clauses: Sequence[Clause]) -> None:
        self._atoms: dict[Formula, _Atom] = {}
        self._watched = []
        self._count = 0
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
        """Add the next row, and return `violation`."""
        for atom in self._atoms.values():
            atom.step(row)
        for watched in self._watched:
            for monitor in watched.monitors:
                for step in (*self._unseen_steps(monitor), _ROW):
                    self._advance(watched, monitor, step)
        self._count += 1
        return self.violation

    @property
    def clauses_on_contacts(self) -> list[Clause]:
        """The clauses that depend on contacts, and so need the rows' `steps`."""
        return [
            watched.clause
            for watched in self._watched
            if any(self._atoms[atom].on_contacts for monitor in watched.monitors for atom in monitor.atoms)
        ]

    @property
    def violation(self) -> Rejection | None:
        """The rejection for the first clause that no later rows could satisfy, or None."""
        return next((watched.rejection for watched in self._watched if watched.rejection), None)

    def finish(self) -> list[Rejection]:
        """End the trace, and return a rejection for every clause that does not hold."""
        for watched in self._watched:
            for monitor in watched.monitors:
                if watched.rejection is None and not monitor.satisfied:
                    words = "it is still unmet at the end, where "
                    watched.rejection = Rejection(
                        f"safety: {watched.clause.id}",
                        words + self._facts(monitor.atoms, _ROW),
                        self._count - 1,
                    )
        return [watched.rejection for watched in self._watched if watched.rejection]

    def verdicts(self) -> list[dict[str, Any]]:
        """Return each clause's verdict as plain data. Call `finish` first."""
        return [
            {"id": w.clause.id, "ltl": w.clause.ltl, "ok": w.rejection is None}
            | ({"propositions": w.clause.propositions} if w.clause.propositions else {})
            | ({"row": w.rejection.row, "detail": w.rejection.detail} if w.rejection else {})
            for w in self._watched
        ]

    def _unseen_steps(self, monitor: Monitor) -> list[int]:
        """Return the first step of each stretch of equal values that lies wholly between two rows."""
        series = [self._atoms[atom].values for atom in monitor.atoms if self._atoms[atom].on_contacts]
        if not self._count or all(all(values) or not any(values) for values in series):
            return []
        stretches = groupby(enumerate(zip(*series, strict=True), -1), key=lambda entry: entry[1])
        return [next(stretch)[0] for _, stretch in stretches][1:-1]

    def _advance(self, watched: _Watched, monitor: Monitor, step: int) -> None:
        values = {atom: self._atoms[atom].value(step) for atom in monitor.atoms}
        is_row = step == _ROW
        if watched.rejection is None and not monitor.survives(values, is_row):
            decisive = [a for a in monitor.atoms if monitor.survives(values | {a: not values[a]}, is_row)]
            facts = self._facts(decisive or monitor.atoms, step)
            when = "" if is_row else f"between rows {self._count - 1} and {self._count}, "
            watched.rejection = Rejection(f"safety: {watched.clause.id}", when + facts, self._count)
        monitor.step(values, is_row)

    def _facts(self, atoms: list[Formula], step: int) -> str:
        return " and ".join(self._atoms[atom].explain(step) for atom in atoms) or "it can never hold"
