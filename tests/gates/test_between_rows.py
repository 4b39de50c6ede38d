"""Verdicts on what happens between two rows, against plain MuJoCo and against the logic's definition."""

import json
import shutil
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import h5py
import mujoco
import numpy as np
import pytest
from toys import HALF, Drop, collect_drops

import simstrata
from simstrata.episodes.recording import CONTACT, Row, StepContacts, whole_rows
from simstrata.gates import Clause, SafetyGate
from simstrata.gates.formulas import parse_formula
from simstrata.rollout import Simulation
from simstrata.world import World

RELEASED = Path(__file__).parents[1] / "release/format_1"
WEIGHT = 1000 * (2 * HALF) ** 3 * 9.81
"""Of the box of `Drop`."""


def judge(scene, rows, formula):
    gate = SafetyGate(scene, [Clause(id="c", ltl=formula)])
    for row in rows:
        gate.add(row)
    return gate.finish()


def simulate(text, rows, fps=30):
    simulation = Simulation(World(mujoco.MjSpec.from_string(text)).compile(), fps)
    found = [simulation.row]
    for _ in range(rows):
        simulation.step({})
        found.append(simulation.row)
    return simulation.world.scene, found


@pytest.mark.parametrize(
    ("cone", "condim"), [("elliptic", 3), ("elliptic", 1), ("elliptic", 6), ("pyramidal", 3)]
)
def test_a_force_limit_is_held_against_the_peak_that_plain_mujoco_finds(cone, condim):
    text = f"""<mujoco><option cone="{cone}" timestep=".002" gravity="2 1 -9.81"/>
      <default><geom condim="{condim}"/></default><worldbody>
      <geom name="table" type="plane" size="0 0 1"/>
      <body name="cube" pos="0 0 .27" euler="5 20 0"><freejoint/>
      <geom type="box" size=".02 .02 .02" mass="1"/></body></worldbody></mujoco>"""
    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    forces = np.zeros((250, 3))
    wrench = np.zeros(6)
    for total in forces:
        mujoco.mj_step(model, data)
        for index, contact in enumerate(data.contact):
            mujoco.mj_contactForce(model, data, index, wrench)
            total += wrench[:3] @ contact.frame.reshape(3, 3)
    sizes = np.linalg.norm(forces, axis=1)
    scene, rows = simulate(text, 5, fps=10)
    assert sizes.max() > 3 * sizes[::50].max()
    assert not judge(scene, rows, f"G !force(table, {1.001 * sizes.max()})")
    (broken,) = judge(scene, rows, f"G !force(table, {0.999 * sizes.max()})")
    assert broken.row == sizes.argmax() // 50 + 1
    assert broken.detail.startswith(f"between rows {broken.row - 1} and {broken.row}, force(table")


def test_a_bounce_that_no_row_shows():
    text = """<mujoco><worldbody><geom name="table" type="plane" size="0 0 1"/>
      <body name="ball" pos="0 0 .14"><freejoint/><geom size=".02" priority="1" solref="-100000 0"/></body>
      </worldbody></mujoco>"""
    scene, rows = simulate(text, 3, fps=10)
    assert not any(len(row.contacts) for row in rows)
    for atom in ("touching(ball, table)", "on_top(ball, table)", "force(ball, 1)"):
        assert [rejection.row for rejection in judge(scene, rows, f"G !{atom}")] == [2]
        assert not judge(scene, rows, f"F {atom} & F G !{atom}")
    assert not judge(scene, rows, "G !on_top(table, ball)")


@pytest.fixture(scope="module")
def scene():
    """The links `thing`, `hand/left` and `hand/right`."""
    world = World()
    world.add_entity("thing", "object").add_geom(size=(0.1, 0, 0))
    hand = world.add_entity("hand", "object")
    hand.add_geom(size=(0.1, 0, 0))
    for name in ("left", "right"):
        finger = hand.add_body(name=name)
        finger.add_joint()
        finger.add_geom(size=(0.1, 0, 0))
    return world.compile().scene


ATOMS = {"l": "touching(thing, hand/left)", "r": "touching(thing, hand/right)", "v": "moving(thing)"}


def made_rows(scene, trace):
    """For each row, the letters of `ATOMS` that are true in each step before it, and last in itself."""

    def points(letters):
        found = [
            (0, scene.link("thing").id, scene.link(f"hand/{name}").id, (0, 0, 0), (x, 0, 0), (x, 0, 0))
            for name, x in (("left", 1), ("right", -1))
            if name[0] in letters
        ]
        return np.array(found, CONTACT)

    for t, (*between, own) in enumerate(trace):
        velocities = np.full((len(scene.links), 6), float("v" in own))
        steps = StepContacts.joined([StepContacts.single(points(letters)) for letters in between])
        yield Row(t, scene.link_poses(), velocities, *np.zeros((2, 2)), points(own), np.zeros(0), steps=steps)


@pytest.mark.parametrize(
    ("formula", "trace", "holds"),
    [
        ("G {l}", [["l"], ["l", "", "l", "l"]], False),
        ("!F !{l}", [["l"], ["l", "", "l", "l"]], False),
        ("{l} U {r}", [["l"], ["l", "", "r", "r"]], False),
        ("{l} U {r}", [["l"], ["l", "r", "", ""]], True),
        ("G !({l} & {r})", [[""], ["l", "r", "l", ""]], True),
        ("G !held(thing, hand)", [[""], ["l", "r", "l", ""]], True),
        ("G !held(thing, hand)", [[""], ["l", "lr", "l", ""]], False),
        ("G !force(thing, 1.5)", [[""], ["l", "l", "l", ""]], True),
        ("F({l} & F {r})", [[""], ["r", "l", "", ""]], False),
        ("F({r} & F {l})", [[""], ["r", "l", "", ""]], True),
        ("X {r}", [[""], ["r", "", "", ""]], False),
        ("G({l} -> X {r})", [[""], ["l", "", "", "r"]], True),
        ("G({l} -> {v})", [[""], ["", "l", "l", "lv"]], True),
        ("G({l} -> {v})", [[""], ["", "l", "", "v"]], False),
    ],
)
def test_what_the_operators_make_of_steps(scene, formula, trace, holds):
    assert (not judge(scene, made_rows(scene, trace), formula.format(**ATOMS))) == holds


def is_true(formula, moments, i):
    """By the definition. A moment is its letters, and whether it is a row."""
    later = range(i, len(moments))
    a, b = (
        (formula.operands[0], formula.operands[-1]) if formula.operands else (None, None)  # An atom has none.
    )
    match formula.operator:
        case "atom":
            return formula.name in moments[i][0]
        case "!":
            return not is_true(a, moments, i)
        case "|":
            return is_true(a, moments, i) or is_true(b, moments, i)
        case "G":
            return all(is_true(a, moments, j) for j in later)
        case "F":
            return any(is_true(a, moments, j) for j in later)
        case "U":
            return any(
                is_true(b, moments, j) and all(is_true(a, moments, k) for k in range(i, j)) for j in later
            )
        case "X":
            return all(is_true(a, moments, j) for j in [j for j in later[1:] if moments[j][1]][:1])
    raise ValueError(formula.operator)


def test_formulas_on_contacts_mean_what_they_would_on_every_step(scene):
    rng = np.random.default_rng(0)

    def drawn(depth, operators):
        if not depth:
            return "{" + rng.choice(["l", "r"]) + "}"
        operator = rng.choice(operators)
        first = drawn(depth - 1, operators)
        return (
            f"({first} {operator} {drawn(depth - 1, operators)})"
            if operator in "|U"
            else f"{operator} {first}"
        )

    verdicts = []
    for _ in range(300):
        text = rng.choice(["G ", "F ", "X "]) + drawn(rng.integers(3), ["!", "|", "G", "F", "U"])
        trace = [rng.choice(["", "l", "r", "lr"], size).tolist() for size in (1, 3, 3)]
        moments = [(letters, i == len(row) - 1) for row in trace for i, letters in enumerate(row)]
        verdicts.append(is_true(parse_formula(text.format(l="l", r="r")), moments, 0))
        assert (not judge(scene, made_rows(scene, trace), text.format(**ATOMS))) == verdicts[-1], (
            text,
            trace,
        )
    assert 60 < sum(verdicts) < 240


def limit_between_rows_and_steps(episode):
    """A force that the box's landing exceeds, though no row shows it."""
    contacts = episode.contacts()
    upward = np.array(contacts["force"].to_pylist())[:, 2]
    return 1.05 * np.bincount(contacts["frame"], upward).max()


@pytest.mark.slow
def test_a_stored_episode_is_judged_as_its_attempt_was(tmp_path):
    settings = {"task": Drop(x=(0, 0.1)), "render": False, "max_attempts": 1}
    run = collect_drops(tmp_path, 1, **settings).path
    episode = simstrata.open_dataset(run)[0]
    clause = f"G !force(table, {limit_between_rows_and_steps(episode)})"
    settings["task"] = Drop(x=(0, 0.1), safety=clause)
    strict = collect_drops(tmp_path / "strict", 1, **settings)
    (failure,) = json.loads((strict.path / "failures.json").read_text())
    assert "between rows" in failure["error"]

    (rendered,) = simstrata.rerender(run, tmp_path, name="drawn", workers=0, stride=20)
    for path in (run, rendered.path):
        (fault,) = simstrata.check_safety(path, clause).faults
        assert fault.message.endswith(failure["error"])
        assert simstrata.validate(path, quick=True).ok

    # The box starts and ends at rest, so the table has given back all the momentum of its weight.
    with h5py.File(episode.path / "trajectory.h5") as file:
        steps = file["steps/counts"][:].sum()
    forces = np.array(episode.step_contacts()["force"].to_pylist())
    assert forces.sum(0) / steps == pytest.approx([0, 0, WEIGHT], abs=0.02)


def test_steps_are_read_back_across_slabs(drop_run):
    episode = simstrata.open_dataset(drop_run)[0]
    recording = episode.stored.recording()
    many = np.repeat(recording.step_contacts[:], 200)
    assert len(many) > 3 << 14
    rows = list(replace(recording, step_contacts=many).rows())
    assert all((row.steps.contacts["frame"] == t).all() for t, row in enumerate(rows))
    assert sum(len(row.steps.contacts) for row in rows) == len(many)
    chunks = list(whole_rows(many, 1000))
    assert len(chunks) > 3 and np.array_equal(np.concatenate(chunks), many)
    assert all(a["frame"][-1] < b["frame"][0] for a, b in pairwise(chunks))


def test_a_released_episode_is_simulated_again_or_left_unjudged(tmp_path):
    run = shutil.copytree(RELEASED, tmp_path / "old")
    episode = simstrata.open_dataset(run)[0]
    assert episode.step_contacts() is None
    task = Drop(**episode.meta["options"])
    clauses = [f"G !force(table, {limit_between_rows_and_steps(episode)})", "G !force(table, 1e4)"]
    (fault,) = simstrata.check_safety(run, clauses, task=task).faults
    assert clauses[0] in fault.message and "between rows" in fault.message

    class Heavier(Drop):
        def build(self, rng):
            world = super().build(rng)
            world.spec.body("box").geoms[0].density = 2000
            return world

    for other, reason in ((None, "is not installed"), (Heavier(**episode.meta["options"]), "do not lead to")):
        faults = simstrata.check_safety(
            run, [clauses[1], "G upright(box)", "G !dropped(box)"], task=other
        ).faults
        dropped, unjudged = (fault.message for fault in faults)
        assert "dropped(box) is true" in dropped
        assert "G !force(table, 1e4) cannot be judged" in unjudged and reason in unjudged


@pytest.mark.slow
def test_validate_does_not_vouch_for_a_verdict_on_rows_alone(cli, tmp_path):
    run = shutil.copytree(RELEASED, tmp_path / "old")
    episode = simstrata.open_dataset(run)[0]
    (tmp_path / "task.py").write_text("import toys\n\nclass Own(toys.Drop):\n    name = 'drop'\n")
    for limit, code in ((1e4, 0), (limit_between_rows_and_steps(episode), 1)):
        verdicts = [{"id": "gentle", "ltl": f"G !force(table, {limit})", "ok": True}]
        (episode.path / "meta.json").write_text(json.dumps(episode.meta | {"safety": verdicts}))
        ran = cli("validate", run, "--task", "task.py")
        assert ran.code == code and "rows alone" not in ran.err
    assert "safety: gentle: between rows" in ran.out
    ran = cli("validate", run)
    assert ran.code == 0 and "rows alone" in ran.err and "--task" in ran.err
    assert cli("validate", run, "--task", "missing.py").code == 2


def test_a_verdict_holds_all_of_its_clause(scene):
    clause = Clause(id="c", ltl="G !hit", propositions={"hit": ATOMS["l"]})
    (verdict,) = SafetyGate(scene, [clause]).verdicts()
    assert verdict.pop("ok") and Clause(**verdict) == clause
