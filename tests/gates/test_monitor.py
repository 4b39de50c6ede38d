"""Formulas, against flloat: an evaluator of finite-trace logic that shares no code with ours."""

import itertools
import random

import pytest
from flloat.parser.ltlf import LTLfParser

from simstrata import InputError
from simstrata.gates.formulas import Formula, parse_formula
from simstrata.gates.monitor import Monitor, conjuncts

FLLOAT = LTLfParser()
UNARY = {"!": "!({0})", "G": "G({0})", "F": "F({0})", "X": "WX({0})", "X[!]": "X({0})"}
BINARY = {sign: f"({{0}}) {sign} ({{1}})" for sign in ("&", "|", "->", "<->", "U", "R")} | {
    "W": "(({0}) U ({1})) | G({0})",
    "M": "({1}) U (({0}) & ({1}))",
    "xor": "!(({0}) <-> ({1}))",
}


def random_formula(rng, depth):
    """In Spot's syntax, and in flloat's."""
    if depth == 0 or rng.random() < 0.1:
        return (rng.choice(["a", "b", "c"] * 6 + ["true", "false"]),) * 2
    ours, theirs = random_formula(rng, depth - 1)
    if rng.random() < 0.45:
        sign = rng.choice(list(UNARY))
        return f"{sign}({ours})", UNARY[sign].format(theirs)
    sign = rng.choice(list(BINARY))
    second, their_second = random_formula(rng, depth - 1)
    return f"({ours}) {sign} ({second})", BINARY[sign].format(theirs, their_second)


def watch(text, trace):
    """The verdict, and the row at which the monitors gave up."""
    monitors = [Monitor(part) for part in conjuncts(parse_formula(text))]
    violated = None
    for t, row in enumerate(trace):
        values = {Formula("atom", (), name): value for name, value in row.items()}
        if violated is None and not all(monitor.survives(values) for monitor in monitors):
            violated = t
        for monitor in monitors:
            monitor.step(values)
    return all(monitor.satisfied for monitor in monitors), violated


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))])
def test_a_thousand_formulas_and_traces_agree_with_flloat(seed):
    rng = random.Random(seed)
    verdicts = []
    early = 0
    letters = [dict(zip("abc", values, strict=True)) for values in itertools.product((False, True), repeat=3)]
    for _ in range(1000):
        ours, theirs = random_formula(rng, rng.choice([2, 3, 3]))
        odds = {name: rng.choice([0.1, 0.5, 0.9]) for name in "abc"}
        oracle = FLLOAT(theirs)
        trace = [{name: rng.random() < odds[name] for name in "abc"} for _ in range(rng.randint(1, 8))]
        verdict, violated = watch(ours, trace)
        assert verdict == oracle.truth(trace, 0), (ours, trace)
        verdicts.append(verdict)
        if violated is not None:  # No way of going on may satisfy it.
            early += 1
            endings = [[], *([letter] for letter in letters), rng.choices(letters, k=3)]
            assert not any(oracle.truth(trace[: violated + 1] + ending, 0) for ending in endings), (
                ours,
                trace,
            )
    assert 300 < sum(verdicts) < 700 and early > 200


def rows(*texts):
    return [{name: name in text for name in "abc"} for text in texts]


@pytest.mark.parametrize(
    ("text", "trace", "verdict", "violated"),
    [
        ("G a", rows("a", "a", "", "a"), False, 2),
        ("a U b", rows("a", "", "b"), False, 1),
        ("a U b", rows("a", "a"), False, None),
        ("a W b", rows("a", "a"), True, None),
        ("F b", rows("a", "a"), False, None),
        ("G(a -> X b)", rows("a", "c", "b"), False, 1),
        ("b R a", rows("a", "ab", ""), True, None),
    ],
)
def test_violations_come_at_once_and_obligations_at_the_end(text, trace, verdict, violated):
    assert watch(text, trace) == (verdict, violated)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("GFa", "G(F(a))"),
        ("[]<>a && ~b || c", "((G F a) & (!b)) | c"),
        ("a & b U c", "a & (b U c)"),
        ("!a U b U c", "(!a) U (b U c)"),
        ("a -> b -> c", "a -> (b -> c)"),
        ("G a => b <=> 1", "(G a) -> (b <-> true)"),
        ("a | b xor c", "(a | b) xor c"),
    ],
)
def test_precedence_and_spellings_are_spots(text, meaning):
    assert parse_formula(text) == parse_formula(meaning)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "needs a proposition at its end"),
        ("G (a", r"needs '\)'"),
        ("a b", "needs an operator such as & or U at 'b'"),
        ("a & & b", "needs a proposition"),
        ("upright(cup", "needs an operator"),
        ("(" * 1500 + "a" + ")" * 1500, "nested more than 60"),
        ("a U " * 500 + "a", "nested more than 60"),
        ("a | " * 10**6 + "a", "at most 4,000 characters"),
        ("X" * 13 + "a", "at most 12 temporal operators"),
    ],
    ids=range(9),
)
def test_bad_and_huge_formulas_are_refused(text, words):
    with pytest.raises(InputError, match=words):
        watch(text, [])


def test_parts_joined_by_and_count_apart():
    assert watch(" & ".join(f"G({'X' * k} a)" for k in range(11)), rows("a", "a")) == (True, None)
