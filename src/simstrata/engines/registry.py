"""Engines by name."""

from collections.abc import Callable

from simstrata.engines.base import Engine
from simstrata.engines.mujoco import MujocoEngine
from simstrata.errors import unknown
from simstrata.geometry.poses import Array
from simstrata.world import CompiledWorld

ENGINES: dict[str, Callable[[CompiledWorld, int, Array], Engine]] = {"mujoco": MujocoEngine}


def make_engine(name: str, world: CompiledWorld, fps: int, controls: Array) -> Engine:
    """An engine at the world's start, with `controls` in force."""
    if name not in ENGINES:
        raise unknown("backend", name, ENGINES)
    return ENGINES[name](world, fps, controls)
