"""A sentence's terms, and which of them a job has used."""

from typing import Any

from simstrata.errors import InputError
from simstrata.sentences.term import EDGE, Term

_FREE = ("filler", "noun", "own", "from", "and", "camera noun", "episodes")


class Said:
    """Asking for a kind of term uses it. What is never asked for cannot be honoured, and is refused."""

    def __init__(self, terms: list[Term]) -> None:
        self.terms, self._used = terms, set(_FREE)

    def has(self, *kinds: str) -> bool:
        """Without using them."""
        return any(term.kind in kinds for term in self.terms)

    def take(self, *kinds: str) -> list[Term]:
        self._used |= set(kinds)
        return [term for term in self.terms if term.kind in kinds]

    def values(self, kind: str) -> list[Any]:
        return list(dict.fromkeys(term.value for term in self.take(kind)))

    def value(self, kind: str) -> Any:
        """The one that was said, or None."""
        return self._agreed({term.value: term for term in self.take(kind)})

    def count(self, kind: str) -> int | None:
        counted = [term for term in self.take(kind) if term.count is not None]
        if kind == "episodes" and counted[1:]:
            raise InputError(
                f"It says both {counted[0].text!r} and {counted[1].text!r}. A job has one number of episodes."
            )
        count: int | None = self._agreed({round(term.count or 0): term for term in counted})
        return count

    def before(self, term: Term) -> Term:
        """The term that comes before one."""
        index = next(i for i, other in enumerate(self.terms) if other is term)
        return self.terms[index - 1] if index else EDGE

    def after(self, term: Term) -> Term:
        index = next(i for i, other in enumerate(self.terms) if other is term)
        return self.terms[index + 1] if self.terms[index + 1 :] else EDGE

    def is_only(self, kind: str) -> bool:
        """Whether "only" belongs to a term of this kind: the next, or else the last."""
        owners = []
        for term in self.take("only"):
            after, before = self.after(term), self.before(term)
            after = self.after(after) if after.kind == "from" else after
            before = self.before(before) if before.kind == "camera noun" else before
            owner = next((t for t in (after, before) if t.kind in ("camera", "layers") or t.count), None)
            if owner is None:
                raise InputError(f"It is not clear what {term.text!r} belongs to.")
            owners.append(owner.kind)
        return kind in owners

    def between(self, inner: tuple[str, ...], outer: tuple[str, ...]) -> Term | None:
        """A term of some kinds that has others on both sides of it."""
        places = [i for i, term in enumerate(self.terms) if term.kind in outer]
        return next(
            (
                term
                for term in self.terms[min(places, default=0) : max(places, default=0)]
                if term.kind in inner
            ),
            None,
        )

    def refuse_rest(self, job: str) -> None:
        for term in (term for term in self.terms if term.kind not in self._used):
            raise InputError(f"{term.text!r} does not apply to {job}.")

    def _agreed(self, terms: dict[Any, Term]) -> Any:
        if len(terms) > 1:
            raise InputError(
                f"It says both {' and '.join(repr(t.text) for t in list(terms.values())[:2])}. A job has one."
            )
        return next(iter(terms), None)
