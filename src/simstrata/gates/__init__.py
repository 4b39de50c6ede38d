"""Judging recordings. Gates read only rows, so they know no engine."""

from simstrata.gates.conditions import Condition, above, at_rest, held, near
from simstrata.gates.goal import GoalGate
from simstrata.gates.rejection import Rejection
from simstrata.gates.sanity import check_divergence

__all__ = ["Condition", "GoalGate", "Rejection", "above", "at_rest", "check_divergence", "held", "near"]
