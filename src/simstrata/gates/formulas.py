"""A parser of linear temporal logic (LTL) formulas in Spot's syntax."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from simstrata.utils.errors import InputError

MAX_LENGTH = 4000
MAX_DEPTH = 60


class Formula(NamedTuple):
    """A syntax tree node: an operator and its operands, or an `atom` with a name and argument texts."""

    operator: str
    operands: tuple["Formula", ...] = ()
    name: str = ""
    arguments: tuple[str, ...] = ()

    def parts(self) -> Iterator["Formula"]:
        """Yield every subformula, operands first and this formula last."""
        for operand in self.operands:
            yield from operand.parts()
        yield self


_SYMBOLS = {
    "~": "!",
    "[]": "G",
    "<>": "F",
    "&&": "&",
    "/\\": "&",
    "||": "|",
    "\\/": "|",
    "=>": "->",
    "<=>": "<->",
}
_SYMBOLS |= {"^": "xor", "V": "R", "1": "true", "0": "false"}
_PREFIX = ("!", "G", "F", "X", "X[!]")
_LEVELS = (("->", "<->"), ("xor",), ("|",), ("&",), ("U", "W", "R", "M"))
"""Binary operators by precedence, lowest first. All are right-associative."""

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<symbol> X\[!\] | <[-=]> | [-=]> | \[\] | <> | &&? | \|\|? | /\\ | \\/ | [!~^()] | [GFX]
                  | (?:[UWRMV01]|xor|true|false)(?!\w) )
      | (?P<name> [^\W\d][\w.]* ) (?: \s*\( (?P<arguments> (?:"[^"]*"|[^()"])* ) \) )?
    )""",
    re.VERBOSE,
)
_ARGUMENT = re.compile(r'(?:"[^"]*"|[^,"])+')


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text.rstrip()
        self._at = 0

    def whole(self) -> Formula:
        formula = self._binary(0, 0)
        if self._at < len(self._text):
            raise self._error("an operator such as & or U")
        return formula

    def _take(self, *symbols: str) -> str | None:
        token = _TOKEN.match(self._text, self._at)
        if token is None or (symbol := _SYMBOLS.get(token["symbol"], token["symbol"])) not in symbols:
            return None
        self._at = token.end()
        return str(symbol)

    def _binary(self, level: int, depth: int) -> Formula:
        if level == len(_LEVELS):
            return self._unary(depth)
        operands = [self._binary(level + 1, depth)]
        while symbol := self._take(*_LEVELS[level]):
            if symbol not in "&|":
                return Formula(symbol, (operands[0], self._binary(level, depth + 1)))
            operands.append(self._binary(level + 1, depth))
        return Formula(_LEVELS[level][0], tuple(operands)) if operands[1:] else operands[0]

    def _unary(self, depth: int) -> Formula:
        if depth > MAX_DEPTH:
            raise InputError(f"The formula is nested more than {MAX_DEPTH} deep.")
        if symbol := self._take(*_PREFIX):
            return Formula(symbol, (self._unary(depth + 1),))
        if symbol := self._take("true", "false"):
            return Formula(symbol)
        if self._take("("):
            inner = self._binary(0, depth + 1)
            if not self._take(")"):
                raise self._error("')'")
            return inner
        token = _TOKEN.match(self._text, self._at)
        if token is None or not token["name"]:
            raise self._error("a proposition")
        self._at = token.end()
        arguments = (part.strip().replace('"', "") for part in _ARGUMENT.findall(token["arguments"] or ""))
        return Formula("atom", (), token["name"], tuple(filter(None, arguments)))

    def _error(self, expected: str) -> InputError:
        rest = self._text[self._at :].strip()
        found = f"at {rest[:20]!r}" if rest else "at its end"
        return InputError(f"The formula {self._text[:200]!r} needs {expected} {found}.")


def parse_formula(text: str) -> Formula:
    """Parse a formula, or raise an `InputError` that says where it is wrong.

    As in Spot, `GFa` means G F a, so a proposition's name cannot begin with a capital G, F or X.
    """
    if len(text) > MAX_LENGTH:
        raise InputError(f"A formula has at most {MAX_LENGTH:,} characters, not {len(text):,}.")
    return _Parser(text).whole()
