"""Joints that follow others: a URDF's `<mimic>`, and an MJCF's linear joint equality."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import mujoco

from simstrata.utils.errors import InputError


@dataclass(frozen=True)
class Coupling:
    """A joint whose position is `multiplier` times its leader's, plus `offset`."""

    joint: str
    leader: str
    multiplier: float
    offset: float

    def follow(self, leader: float) -> float:
        """Return the joint's position for a position of its leader."""
        return self.multiplier * leader + self.offset


def read_couplings(model: mujoco.MjModel) -> dict[str, Coupling]:
    """Return each following joint's coupling, to a leader that follows no other."""
    direct = {}
    for index in range(model.neq):
        equality = model.equality(index)
        offset, multiplier, *higher = equality.data[:5].tolist()
        is_linear = (
            equality.type[0] == mujoco.mjtEq.mjEQ_JOINT and equality.obj2id[0] >= 0 and not any(higher)
        )
        if is_linear and equality.active0[0]:
            joint = model.joint(equality.obj1id[0])
            leader = model.joint(equality.obj2id[0])
            offset += float(joint.qpos0[0] - multiplier * leader.qpos0[0])
            direct[joint.name] = Coupling(joint.name, leader.name, multiplier, offset)
    couplings = {}
    for name, coupling in direct.items():
        for _ in direct:
            if above := direct.get(coupling.leader):
                multiplier = coupling.multiplier * above.multiplier
                coupling = Coupling(name, above.leader, multiplier, coupling.follow(above.offset))
        if coupling.leader in direct:
            raise InputError(f"The joint {name!r} mimics joints that mimic each other in a circle.")
        couplings[name] = coupling
    return couplings


def with_followers(positions: Mapping[str, float], couplings: Iterable[Coupling]) -> dict[str, float]:
    """Return joint positions by name, with those of the joints that follow them."""
    return dict(positions) | {
        c.joint: c.follow(positions[c.leader]) for c in couplings if c.leader in positions
    }


def place_followers(data: mujoco.MjData, couplings: Iterable[Coupling]) -> None:
    """Set each following joint's position in `data` from its leader's."""
    for coupling in couplings:
        data.joint(coupling.joint).qpos = coupling.follow(data.joint(coupling.leader).qpos[0])
