"""Physical randomisation. Its samples are plain data, from which the same world can be rebuilt."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from simstrata.episodes.recording import Recording
from simstrata.randomising.distractors import add_distractors, draw_distractors
from simstrata.randomising.dynamics import draw_friction, draw_masses, set_friction, set_masses
from simstrata.randomising.heights import draw_height, with_height
from simstrata.randomising.settings import Randomise
from simstrata.rollout import Task
from simstrata.world import CompiledWorld, World


def draw_world(
    task: Task,
    built: World,
    settings: Randomise,
    key: np.random.SeedSequence,
    rehearse: Callable[[CompiledWorld], Recording],
) -> tuple[CompiledWorld, dict[str, Any]]:
    """Compile a world with randomised physics and distractors, and return it with the sampled values."""
    world = built.compile()
    values: dict[str, Any] = {}
    if settings.table_height:
        values["table_height"] = draw_height(
            world, settings.table_height, settings.generator(key, "table_height")
        )
    if settings.mass:
        values["mass"] = draw_masses(world, settings.mass, settings.generator(key, "mass"))
    if settings.friction:
        values["friction"] = draw_friction(settings.friction, settings.generator(key, "friction"))
    world = _changed(world, values)
    if settings.distractors:
        rng, prompt = settings.generator(key, "distractors"), task.prompt(world)
        values["distractors"] = draw_distractors(
            world, rehearse(world), prompt, task.load, settings.distractors, rng
        )
        world = remake_world(task, built, values)
    return world, values


def remake_world(task: Task, built: World, values: Mapping[str, Any]) -> CompiledWorld:
    """Compile a task's world with the values that `draw_world` sampled for it, if any."""
    distractors = values.get("distractors")
    return _changed(
        add_distractors(built, distractors, task.load) if distractors else built.compile(), values
    )


def _changed(world: CompiledWorld, values: Mapping[str, Any]) -> CompiledWorld:
    if "table_height" in values:
        world = with_height(world, values["table_height"]["change"])
    if "mass" in values:
        set_masses(world, values["mass"])
    if "friction" in values:
        set_friction(world, values["friction"])
    return world
