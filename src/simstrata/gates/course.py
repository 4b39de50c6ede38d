"""The gate on how a goal is reached."""

from collections import deque
from collections.abc import Mapping, Sequence

from simstrata.episodes.recording import Row
from simstrata.gates.conditions import Condition
from simstrata.gates.rejection import Rejection
from simstrata.scene import Scene


class CourseGate:
    """`rules` must hold in every row. Each of the `milestones` must hold in some row, in their order."""

    def __init__(
        self, scene: Scene, rules: Sequence[Condition], milestones: Mapping[str, Sequence[Condition]]
    ) -> None:
        self._scene, self._rules, self._ahead = scene, rules, deque(milestones.items())

    def add(self, row: Row, index: int) -> Rejection | None:
        """A rejection if this row breaks a rule."""
        if self._ahead and not any(condition.failure(self._scene, row) for condition in self._ahead[0][1]):
            self._ahead.popleft()
        for rule in self._rules:
            if failure := rule.failure(self._scene, row):
                return Rejection(f"rule: {rule.name}", failure, index)
        return None

    def verdict(self) -> Rejection | None:
        """None if every milestone was passed."""
        if not self._ahead:
            return None
        name, conditions = self._ahead[0]
        return Rejection(f"milestone: {name}", f"at no time: {' and '.join(c.name for c in conditions)}")
