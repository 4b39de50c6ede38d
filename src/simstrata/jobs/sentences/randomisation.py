"""Parsing of what is to be randomised, as in "random lighting and textures" or "camera randomisation"."""

from dataclasses import replace

from simstrata.jobs.sentences.term import Term
from simstrata.utils.errors import InputError

_ASPECTS = {
    "lights": "light, lighting, lighting condition",
    "textures": "texture",
    "cameras": "camera, view, viewpoint, camera pose, camera position, camera angle",
    "table_height": "table height",
    "distractors": "distractor, distractor object",
    "mass": "mass, masse",
    "friction": "friction",
    "prompt": "prompt, instruction, wording",
    "visual": "visual, look, appearance",
    "physical": "physics, physical",
}
_KINDS = {word.removesuffix("s"): kind for kind, words in _ASPECTS.items() for word in words.split(", ")}
_THINGS = ("noun", "camera noun", "setting", "aspect")


def _is_thing(term: Term) -> bool:
    return term.kind in _THINGS or term.text.startswith(("color", "colour")) or term.text in _KINDS


def with_randomising(terms: list[Term]) -> list[Term]:
    """Turn the things listed beside "random" or "randomisation" into terms of the kind "randomise".

    Each must be something that can be varied. "Randomisation" with no list means everything.
    """
    terms = list(terms)
    for i in reversed([i for i, term in enumerate(terms) if term.kind in ("random", "randomisation")]):
        word = terms[i]
        step = 1 if word.kind == "random" else -1
        is_last = not terms[i + 1 :] or not _is_thing(terms[i + 1])
        start = i - 1 if i and terms[i - 1].text in ("is", "are") else i
        if (
            is_last
            and start
            and terms[start - 1].kind == "aspect"
            and (start < i or word.text.endswith("ed"))
        ):
            step = -1  # As in "with the lighting randomised" and "where the lighting is random".
        else:
            start = i
        if step < 0 and [term.text for term in terms[i + 1 : i + 2]] == ["of"]:
            del terms[i + 1]
            step = 1
        at = start + step
        found = 0
        while 0 <= at < len(terms) and (
            _is_thing(terms[at]) or terms[at].value == "distractors" or (found and terms[at].kind == "and")
        ):
            if _is_thing(terms[at]):
                if not found and terms[at].text in ("data", "dataset"):
                    break
                if (kind := _KINDS.get(terms[at].text.removesuffix("s"))) is None:
                    raise InputError(
                        f"{terms[at].text!r} cannot be randomised. These can: {', '.join(_ASPECTS)}."
                    )
                terms[at] = replace(terms[at], kind="randomise", value=kind)
            at += step
            found += 1
        if found:
            del terms[i]
        elif word.value is None:
            raise InputError(f"Say what is to be {word.text}. Choices: {', '.join(_ASPECTS)}.")
        else:
            terms[i] = replace(word, kind="randomise")
    for term in (term for term in terms if term.kind == "aspect"):
        raise InputError(f"Not understood: {term.text!r}. To vary it, say 'random {term.text}'.")
    return terms
