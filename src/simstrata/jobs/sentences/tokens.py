"""Splitting a sentence into words, numbers and names."""

import re
import unicodedata
from dataclasses import dataclass

from simstrata.utils.errors import InputError

MAX_LENGTH = 2000
_ARTICLES = ("a", "an", "the")
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
)
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_NUMBERS = {word: n for n, word in enumerate([*_SMALL.split(), "seventeen", "eighteen", "nineteen"])}
_NUMBERS |= {word: 10 * n for n, word in enumerate(_TENS, 2)}
_FACTORS = {"dozen": 12, "hundred": 100, "thousand": 1000, "million": 10**6}
_REWRITES = (
    (r"(?<=\w)'s\b|(?<=s)'(?!\w)|[\u201c\u201d]", ""),
    (r" (?:-+|\u2013) |\u2014", ", "),
    (r"\btwice\b", "2 times"),
    (r"(?<!\d) [x×](\d+)\b", r" \1 times"),
    (r"@", " at "),
    (r"\bnumber of (\w+ ?[=:])", r"\1"),
    (r"(^|, )robots? ?[=:]", r"\1"),
    (r"\bhalf[- ]dozen\b", "6"),
    (r"(?<=\d),(?=\d{3}\b)|(?<=\d) (?=000\b)", ""),
    (
        r"\b(an?|one|\d+|two|three|four|five) (?:and a half (minute|hour)s?|(minute|hour)s? and a half)\b",
        r"\1.5 \2\3",
    ),
    *(
        (rf"\b(?:{word})\.5", f"{n}.5")
        for n, word in enumerate(("an?|one", "two", "three", "four", "five"), 1)
    ),
    (r"\b(\d+) ?(?:x|×|by) ?(\d+)\b", r"\1x\2"),
    (r"\bhalf an? (minute|hour)\b", r"0.5 \1"),
    (r"\ban? (minute|hour)\b", r"1 \1"),
    (r"\bhalf a dozen\b", "6"),
    (r"\b(?:pair|duo) of\b", "2"),
    (r"\btrio of\b", "3"),
    (r"\b(?:one )?single\b", "1"),
    (r"\b(\d+)(?:x|×)(?= )", r"\1"),
    (r"\b(\d+(?:\.\d+)?)(s|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|fps|hz)\b", r"\1 \2"),
    (r"[+&]", " and "),
    (r"\bseed ?[=:]", "seed "),
    (r"\b(episodes|demos|racks|shelves|rooms|workers|fps) ?[=:] ?(\d+)(?=[,;.]? *$|[,;.] )", r"\2 \1"),
    (r"\b(duration|length|resolution|format) ?=", r"\1 "),
)
_DIGITS = r"(0|[1-9][0-9]{0,11})(\.[0-9]{1,2})?"
"""A number in digits. It excludes 011, which is an object's id, and 1.000, which some read as 1000."""
_NAME = re.compile(
    r"""(?<!\S)(?:"([^"]+)"|'([^']+)'|`([^`]+)`|([^\s,;()]*(?:[/_]|\.[A-Za-z]\w{1,4}\b)[^\s,;()]*))"""
)


@dataclass(frozen=True)
class Token:
    """A word, a number or a name in a sentence."""

    text: str
    """The token's text, in lower case unless it is a name."""
    number: float | None = None
    is_name: bool = False
    """Whether it was quoted, or looks like a path or an identifier."""


def tokenise(sentence: str) -> list[Token]:
    """Split a sentence into tokens, leaving out articles."""
    if len(sentence) > MAX_LENGTH:
        raise InputError(f"A sentence has at most {MAX_LENGTH:,} characters. For more, write a job file.")
    sentence = re.sub(r"(?<!\S)w/(?=\s)", "with", sentence)
    tokens = []
    at = 0
    for match in _NAME.finditer(sentence):
        name = match[1] or match[2] or match[3] or match[4].rstrip(".!?:")
        tokens += [*_words(sentence[at : match.start()]), Token(name, is_name=True)]
        at = match.end()
    return tokens + _words(sentence[at:])


def _words(text: str) -> list[Token]:
    text = unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'").replace("\u2010", "-")
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, " ".join(text.split()))
    chunks = re.sub(r"[,;()]|[.:!?]+(?= |$)", " , ", text).split()
    # A range, or a negative number, stays whole, and so is not understood.
    words = [[chunk] if re.search(r"^-|\d-\d", chunk) else chunk.split("-") for chunk in chunks]
    tokens: list[Token] = []
    spelt: list[str] = []
    for parts in words:
        is_modifier = parts[-1] not in _NUMBERS | _FACTORS and len(parts) > 1  # As in "twenty five-second".
        for index, word in enumerate(filter(None, parts)):
            if not (_continues(spelt, word) and (index or not is_modifier)):
                tokens += _spelt(spelt)
                spelt = []
            if spelt or word in _NUMBERS | _FACTORS or re.fullmatch(_DIGITS, word):
                spelt.append(word)
            elif word not in _ARTICLES:
                tokens.append(Token(word))
    return tokens + _spelt(spelt)


def _continues(spelt: list[str], word: str) -> bool:
    """Return whether a word continues the spelt-out number that these words began."""
    if not spelt:
        return False
    if word in _FACTORS:
        return spelt[-1] != "and" and _FACTORS.get(spelt[-1], 0) < _FACTORS[word]
    if spelt[-1] in _TENS:
        return 0 < _NUMBERS.get(word, 0) < 10
    is_open = spelt[-1] in ("hundred", "thousand", "million")
    return (is_open or spelt[-1] == "and") and (word in _NUMBERS or (is_open and word == "and"))


def _spelt(words: list[str]) -> list[Token]:
    if words[-1:] == ["and"]:
        return [*_spelt(words[:-1]), Token("and")]
    total = part = 0.0
    for word in (word for word in words if word != "and"):
        if word not in _FACTORS:
            part += _NUMBERS[word] if word in _NUMBERS else float(word)
        elif _FACTORS[word] < 1000:
            part = (part or 1) * _FACTORS[word]
        else:
            total += (part or 1) * _FACTORS[word]
            part = 0.0
    return [Token(f"{total + part:.12g}", total + part)] if words else []
