"""Engines by name: ours, and those that packages register under the entry point `simstrata.engines`."""

import warnings
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from simstrata.engines.base import Engine
from simstrata.engines.stepwise import StepwiseEngine
from simstrata.errors import InputError, Notice, unknown
from simstrata.geometry.poses import Array
from simstrata.world import CompiledWorld

GROUP = "simstrata.engines"
BUILTIN = {
    "mujoco": "simstrata.engines.mujoco:MujocoEngine",
    "sapien": "simstrata.engines.sapien:SapienEngine",
    "ovphysx": "simstrata.engines.ovphysx:OvphysxEngine",
}
"""Each of the others needs the extra of its name."""
ISAAC = "isaac"


def engine_names() -> list[str]:
    return list(dict.fromkeys([*BUILTIN, ISAAC, *sorted(entry_points(group=GROUP).names)]))


def choose_engine(name: str) -> str:
    """The name to record for the engine that a user asks for. It must be one that loads."""
    if name == ISAAC:
        words = "NVIDIA's PhysX runtime for USD stages, without Isaac Sim's application or its RTX renderer"
        warnings.warn(f"The backend isaac is ovphysx: {words}.", Notice, stacklevel=2)
        name = "ovphysx"
    find_engine(name)
    return name


@cache
def find_engine(name: str) -> type[Engine]:
    if name == ISAAC:
        return find_engine("ovphysx")
    found = (
        [EntryPoint(name, BUILTIN[name], GROUP)] if name in BUILTIN else entry_points(group=GROUP, name=name)
    )
    for entry in found:
        try:
            engine: type[Engine] = entry.load()
        except (ImportError, OSError) as error:
            if name in BUILTIN and isinstance(error, ModuleNotFoundError):
                command = f'pip install ".[{name}]"'
                raise InputError(
                    f"The backend {name} needs an extra. In simstrata's folder, run: {command}"
                ) from error
            raise InputError(f"The backend {name} is installed, but does not load: {error}") from error
        return engine
    raise unknown("backend", name, engine_names())


def check_engine(name: str, world: CompiledWorld) -> None:
    """Refuse a world with features that the engine lacks."""
    if lacking := find_engine(name).lacks(world):
        raise InputError(f"The backend {name} cannot simulate this world. It lacks: {'; '.join(lacking)}.")


def make_engine(name: str, world: CompiledWorld, fps: int, controls: Array) -> Engine:
    """An engine at the world's start, with `controls` in force."""
    check_engine(name, world)
    kind = find_engine(name)
    return kind(world, fps, controls) if kind.logs_steps else StepwiseEngine(world, fps, controls, kind)
