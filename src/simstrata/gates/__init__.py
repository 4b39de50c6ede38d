"""Judging recordings. Gates read only rows, so they know no engine."""

from simstrata.gates.conditions import (
    Condition,
    above,
    apart,
    at_rest,
    held,
    level,
    near,
    over,
    placed,
    rests_on,
)
from simstrata.gates.course import CourseGate
from simstrata.gates.goal import GoalGate
from simstrata.gates.rejection import Rejection
from simstrata.gates.sanity import check_divergence

__all__ = [
    "Condition",
    "CourseGate",
    "GoalGate",
    "Rejection",
    "above",
    "apart",
    "at_rest",
    "check_divergence",
    "held",
    "level",
    "near",
    "over",
    "placed",
    "rests_on",
]
