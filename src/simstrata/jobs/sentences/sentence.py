"""A parsed sentence that tracks which of its terms a job has used."""

from typing import Any

from simstrata.jobs.sentences.term import EDGE, Term
from simstrata.utils.errors import InputError

_FREE = ("filler", "noun", "own", "from", "and", "camera noun", "episodes")


class Sentence:
    """A sentence's terms. Reading a kind of term marks it as used, and `refuse_rest` refuses the others."""

    def __init__(self, terms: list[Term]) -> None:
        self.terms = terms
        self._used = set(_FREE)

    def has(self, *kinds: str) -> bool:
        """Return whether there is a term of any of these kinds, without marking it as used."""
        return any(term.kind in kinds for term in self.terms)

    def take(self, *kinds: str) -> list[Term]:
        """Return the terms of these kinds, and mark the kinds as used."""
        self._used |= set(kinds)
        return [term for term in self.terms if term.kind in kinds]

    def values(self, kind: str) -> list[Any]:
        """Return the distinct values of the terms of a kind."""
        return list(dict.fromkeys(term.value for term in self.take(kind)))

    def value(self, kind: str) -> Any:
        """Return the one value of a kind, or None. Conflicting values raise `InputError`."""
        return self._agreed({term.value: term for term in self.take(kind)})

    def count(self, kind: str) -> int | None:
        """Return the number given with a kind, or None. Conflicting numbers raise `InputError`."""
        counted = [term for term in self.take(kind) if term.count is not None]
        if kind == "episodes" and counted[1:]:
            raise InputError(
                f"It says both {counted[0].text!r} and {counted[1].text!r}. A job has one number of episodes."
            )
        count: int | None = self._agreed({round(term.count or 0): term for term in counted})
        return count

    def before(self, term: Term) -> Term:
        """Return the term before this one, or `EDGE`."""
        index = next(i for i, other in enumerate(self.terms) if other is term)
        return self.terms[index - 1] if index else EDGE

    def after(self, term: Term) -> Term:
        index = next(i for i, other in enumerate(self.terms) if other is term)
        return self.terms[index + 1] if self.terms[index + 1 :] else EDGE

    def is_only(self, kind: str) -> bool:
        """Return whether "only" modifies a term of this kind: the one after it, or else the one before."""
        owners = []
        for term in self.take("only"):
            after = self.after(term)
            before = self.before(term)
            after = self.after(after) if after.kind == "from" else after
            before = self.before(before) if before.kind == "camera noun" else before
            owner = next((t for t in (after, before) if t.kind in ("camera", "layers") or t.count), None)
            if owner is None:
                raise InputError(f"It is not clear what {term.text!r} belongs to.")
            owners.append(owner.kind)
        return kind in owners

    def between(self, inner: tuple[str, ...], outer: tuple[str, ...]) -> Term | None:
        """Return the first term of an `inner` kind that has `outer` terms on both sides, or None."""
        places = [i for i, term in enumerate(self.terms) if term.kind in outer]
        span = self.terms[min(places, default=0) : max(places, default=0)]
        return next((term for term in span if term.kind in inner), None)

    def refuse_rest(self, job: str) -> None:
        """Raise `InputError` for any term that was not used. `job` describes the job in the message."""
        for term in (term for term in self.terms if term.kind not in self._used):
            raise InputError(f"{term.text!r} does not apply to {job}.")

    def _agreed(self, terms: dict[Any, Term]) -> Any:
        if len(terms) > 1:
            raise InputError(
                f"It says both {' and '.join(repr(t.text) for t in list(terms.values())[:2])}. A job has one."
            )
        return next(iter(terms), None)
