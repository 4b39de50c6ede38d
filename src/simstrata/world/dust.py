"""Dust specks that a sponge wipes up."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from simstrata.episodes.recording import Row
from simstrata.geometry.poses import Array, Vector, to_matrix
from simstrata.world.compiled import CompiledWorld, Mechanism
from simstrata.world.world import World

ENTITY = "dust"
REACH = 0.003
"""How close the sponge's face must come to a speck to pick it up, in metres."""
DEPTH = 0.004
"""How deep inside the sponge a picked-up speck is placed, in metres."""


@dataclass(frozen=True, eq=False)
class Dust(Mechanism):
    """A mechanism that moves dust specks from a surface into a sponge that wipes over them.

    Each speck is a link that moves with the surface, or once wiped inside the sponge, so poses alone are
    enough to render it. For each speck, the state holds whether it has been wiped and its position in its
    carrier's frame.
    """

    surface: str
    sponge: str
    sponge_half: Vector
    specks: Array

    def start(self, world: CompiledWorld) -> Array:
        return np.column_stack([np.zeros(len(self.specks)), self.specks]).ravel()

    def advance(self, world: CompiledWorld, state: Array, row: Row, actions: Mapping[str, Array]) -> Array:
        pair = world.scene.link(self.surface).id, world.scene.link(self.sponge).id
        if not (np.isin(row.contacts["link_a"], pair) & np.isin(row.contacts["link_b"], pair)).any():
            return state
        specks = state.reshape(-1, 4).copy()
        surface, sponge = to_matrix(row.poses[np.subtract(pair, 1)])
        local = (specks[:, 1:] @ surface[:3, :3].T + surface[:3, 3] - sponge[:3, 3]) @ sponge[:3, :3]
        beyond = np.maximum(np.abs(local) - self.sponge_half, 0)
        taken = (specks[:, 0] == 0) & (np.count_nonzero(beyond, axis=1) <= 1) & (beyond.max(1) < REACH)
        inner = np.subtract(self.sponge_half, DEPTH)
        specks[taken, 0] = 1
        specks[taken, 1:] = np.clip(local[taken], -inner, inner)
        return specks.ravel()

    def poses(self, world: CompiledWorld, state: Array, poses: Array) -> Array:
        specks = state.reshape(-1, 4)
        scene = world.scene
        poses = poses.copy()
        carriers = poses[np.where(specks[:, 0], scene.link(self.sponge).id, scene.link(self.surface).id) - 1]
        carriers[:, :3] += np.einsum("nij,nj->ni", to_matrix(carriers)[:, :3, :3], specks[:, 1:])
        poses[scene.link(f"{ENTITY}/speck_0").id - 1 :][: len(specks)] = carriers
        return poses

    def channels(self, world: CompiledWorld, state: Array) -> dict[str, Any]:
        return {"dust_left": int(len(self.specks) - state[::4].sum())}


def add_dust(
    world: World, surface: str, specks: Array, sponge: str, sponge_half: Vector, rng: np.random.Generator
) -> None:
    """Add dust at points (n, 3) in the frame of `surface`. `sponge_half` is the sponge's half-extents."""
    carrier = world.spec.body(surface)
    body = world.add_entity(ENTITY, "object", (*carrier.pos, *carrier.quat), fixed=True)
    body.mocap = True  # So that its links count as moving.
    grime = world.add_material((0.27, 0.21, 0.14), roughness=1.0, specular=0.0)
    for i, speck in enumerate(specks):
        half_yaw = rng.uniform(0, np.pi)
        body.add_body(name=f"{ENTITY}/speck_{i}", pos=speck).add_geom(
            type=mujoco.mjtGeom.mjGEOM_ELLIPSOID,
            size=(rng.uniform(0.003, 0.004), rng.uniform(0.0022, 0.0034), 0.001),
            quat=(np.cos(half_yaw), 0, 0, np.sin(half_yaw)),
            material=grime,
            contype=0,
            conaffinity=0,
            castshadow=False,
        )
    world.add_mechanism(Dust(surface, sponge, sponge_half, specks))
