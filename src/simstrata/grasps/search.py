"""Grasp search: generate many candidates, then test a diverse few in physics."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from simstrata.geometry.poses import Array, invert
from simstrata.grasps.fitting import MARGIN, MIN_CLEARANCE, clearance_score, fit, width_at
from simstrata.grasps.grasp import Grasp, NoGraspError
from simstrata.grasps.seeds import all_seeds
from simstrata.grasps.surface import Surface
from simstrata.grasps.trials import MAX_SHIFT, MAX_SLIP, GraspSimulator, Trial

MAX_TRIALS, MAX_ROUND_TRIALS = 550, 850
"""The budget of trial lifts. A grasp takes two to four, and those of a concave object cost more.

It is a count and not a time, so that results are reproducible.
"""
POSE_TRIALS = 400
"""The part of the budget that may be spent on covering the resting poses."""
FROM_ABOVE, FROM_SIDE = 12, 3
"""The numbers of top-down and side grasps wanted for each resting pose."""
STEEP = math.radians(35)
"""An approach within this angle of straight down counts as from above."""
MIN_GAP = 0.001
"""The minimum gap between the gripper and the table, in metres."""
MISPLACEMENT = 0.0015
"""A grasp must also hold when the gripper is off by this many metres along each axis."""

_SCALES = {"approach": math.radians(18), "closing": math.radians(35), "position": 0.025}
"""The differences, in radians or metres, at which two grasps count as distinct."""


def search(simulator: GraspSimulator, seed: int = 0) -> list[Grasp]:
    """Return grasps that hold the simulator's object, best first, or raise `NoGraspError`."""
    surface = Surface(simulator.object)
    gripper = simulator.gripper
    seeds = all_seeds(surface, gripper.arm.max_opening, np.random.default_rng(seed))
    candidates = [grasp for guess in seeds if (grasp := fit(surface, gripper, guess))]
    picker = _Picker(simulator, surface, candidates)
    if candidates:
        tilts, gaps = np.array([simulator.tilts_and_gaps(grasp) for grasp in candidates]).transpose(1, 2, 0)
        clear = gaps >= MIN_GAP
        above = clear * (tilts < math.radians(60)) * np.exp(-((tilts / STEEP) ** 2))
        beside = clear * (tilts >= math.radians(60)) * (tilts < math.radians(100))
        picker.fill([*above, *beside], [FROM_ABOVE] * len(above) + [FROM_SIDE] * len(beside), POSE_TRIALS)
        budget = MAX_ROUND_TRIALS if surface.is_round else MAX_TRIALS
        picker.fill([np.ones(len(candidates))], [budget], budget)
    if not picker.kept:
        raise NoGraspError(_failure_message(simulator, surface, picker.outcomes))
    return sorted(picker.kept, key=lambda grasp: -grasp.score)


class _Picker:
    """Tests candidates greedily, ranked by their score and their distance from the grasps already kept."""

    def __init__(self, simulator: GraspSimulator, surface: Surface, candidates: list[Grasp]) -> None:
        self._simulator = simulator
        self._surface = surface
        self._candidates = candidates
        self._spent = 0.0
        self._poses = np.array([grasp.object_from_gripper for grasp in candidates]).reshape(-1, 4, 4)
        self._priority = np.array([grasp.score for grasp in candidates])
        self._novelty = np.ones(len(candidates))
        self._held = np.zeros(len(candidates), dtype=bool)
        self.kept: list[Grasp] = []
        self.outcomes: Counter[str] = Counter()

    def fill(self, weights: list[Array], counts: list[int], budget: int) -> None:
        """Test candidates for each group in turn, until all have their `counts` or `budget` is spent.

        A group weights each candidate from 0, for useless, to 1.
        """
        served = True
        while served:
            served = False
            for weight, count in zip(weights, counts, strict=True):
                if self._spent >= budget:
                    return
                worth = weight * self._priority * self._novelty * (self._novelty > 0.08)
                if weight[self._held].sum() < count and worth.max() > 0:
                    self._try(int(worth.argmax()))
                    served = True

    def _try(self, index: int) -> None:
        unlike = self._dissimilarity(index)
        candidate = self._candidates[index]
        self._priority[index] = 0.0
        grasp, trial = self._judge(candidate)
        if trial.outcome in ("held", "pushed", "slipped") and _stability(trial) < 0.7:
            # The object has turned to where the pads hold it best. Starting there, it may stay put.
            last = trial.moments["shaken"]
            pose = (
                invert(last.world_from_object)
                @ last.world_from_gripper
                @ invert(self._simulator.gripper.offset(grasp))
            )
            if (width := width_at(self._surface, self._simulator.gripper, pose)) is not None:
                opening = min(width + grasp.opening - grasp.width, self._simulator.gripper.arm.max_opening)
                settled = self._judge(replace(grasp, object_from_gripper=pose, width=width, opening=opening))
                grasp, trial = max((grasp, trial), settled, key=lambda pair: _stability(pair[1]))
        self.outcomes[trial.outcome] += 1
        if not trial.held:
            self._priority *= 0.5 + 0.5 * unlike
            return
        self.kept.append(replace(grasp, score=grasp.score * _stability(trial)))
        self._held[index] = True
        self._novelty = np.minimum(self._novelty, np.maximum(unlike, 0.5 - _stability(trial)))

    def _judge(self, candidate: Grasp) -> tuple[Grasp, Trial]:
        """Return the candidate with an opening that fits, and the worse of an exact and an offset trial."""
        cost = 1.0 if len(self._simulator.object.parts) == 1 else 1.4
        self._spent += 0.2 * cost
        if (grasp := self._opened(candidate)) is None:
            return candidate, Trial("blocked", None)
        self._spent += cost
        if not (trial := self._simulator.run(grasp)).held:
            return grasp, trial
        self._spent += cost
        again = self._simulator.run(self._misplaced(grasp))
        shift = max(trial.shift, again.shift - MISPLACEMENT)
        slip = max(trial.slip, again.slip)
        marginal = again.held and max(shift / MAX_SHIFT, slip / MAX_SLIP) > 0.7
        return grasp, replace(trial, outcome="slipped" if marginal else again.outcome, shift=shift, slip=slip)

    def _opened(self, grasp: Grasp) -> Grasp | None:
        """Return the grasp with the widest opening, up to its own, that has a free approach, or None."""
        for share in (1.0, 0.6, 0.3):
            opening = grasp.width + share * (grasp.opening - grasp.width)
            if opening - grasp.width < 2 * MIN_CLEARANCE:
                break
            score = (
                grasp.score
                * clearance_score(grasp.width, opening)
                / clearance_score(grasp.width, grasp.opening)
            )
            opened = replace(grasp, opening=opening, score=score)
            if not any(self._simulator.is_blocked(opened, spread) for spread in (2 * MARGIN, -MIN_CLEARANCE)):
                return opened
        return None

    def _misplaced(self, grasp: Grasp) -> Grasp:
        """Offset a grasp as an arm might miss it: short, sideways, and away from the centre of mass."""
        pose = grasp.object_from_gripper.copy()
        away = np.where((pose[:3, 3] - self._simulator.object.centre_of_mass) @ pose[:3, :2] < 0, -1, 1)
        sideways = min(MISPLACEMENT, (grasp.opening - grasp.width) / 5)
        pose[:3, 3] += pose[:3, :3] @ (away[0] * MISPLACEMENT, away[1] * sideways, -MISPLACEMENT)
        return replace(grasp, object_from_gripper=pose)

    def _dissimilarity(self, index: int) -> Array:
        """Return each candidate's dissimilarity, from 0 to 1, to the candidate `index`."""
        pose = self._poses[index]
        poses = self._poses
        differences = {
            "approach": np.arccos(np.clip(poses[:, :3, 2] @ pose[:3, 2], -1, 1)),
            "closing": np.arccos(np.minimum(np.abs(poses[:, :3, 1] @ pose[:3, 1]), 1)),
            "position": np.linalg.norm(poses[:, :3, 3] - pose[:3, 3], axis=1),
        }
        squared = np.sum([(differences[way] / scale) ** 2 for way, scale in _SCALES.items()], axis=0)
        unlike: Array = squared / (1 + squared)
        return unlike


def _stability(trial: Trial) -> float:
    """Score a trial from 0, if the object was not held, to 1, if it never moved in the hand."""
    return math.exp(-trial.shift / 0.01 - trial.slip / 0.002) if trial.held else 0.0


def _failure_message(simulator: GraspSimulator, surface: Surface, outcomes: Counter[str]) -> str:
    """Return the error message that explains why no grasp was found."""
    model = simulator.object
    arm = simulator.gripper.arm
    narrowest = surface.narrowest
    tried = outcomes.total() - outcomes["blocked"]
    lost = outcomes["slipped"] + outcomes["dropped"]
    most = 2 * simulator.gripper.friction * arm.grip_force / 9.81
    wide = narrowest > arm.max_opening - 2 * MIN_CLEARANCE
    if lost > tried / 2 and (model.mass > most / 4 or not wide):
        return (
            f"{model.key} is too heavy or slippery for the {arm.name} gripper: it slipped in "
            f"{lost} of {tried} trial lifts. It weighs {model.mass:.3g} kg, and fingers that "
            f"press with {arm.grip_force:g} N at a friction of {simulator.gripper.friction:g} hold at most "
            f"{most:.3g} kg, and less when moving or off centre."
        )
    if wide:
        return (
            f"{model.key} is too wide to grip: it is {1000 * narrowest:.0f} mm across at its narrowest, with "
            f"no rim or handle to hold, and the {arm.name} gripper opens to {1000 * arm.max_opening:.0f} mm."
        )
    size = " × ".join(f"{1000 * edge:.3g}" for edge in model.size)
    why = (
        f"it was pushed away or missed in {outcomes['pushed'] + outcomes['missed']} of {tried} trials"
        if tried
        else "the fingers can reach no two opposite faces"
    )
    return f"The {arm.name} gripper finds no hold on {model.key} ({size} mm): {why}."
