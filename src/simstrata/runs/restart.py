"""`restart`: rebuilding the simulation at any row of a recorded episode."""

from pathlib import Path

import numpy as np

from simstrata.engines import find_engine
from simstrata.episodes.reader import Episode, open_episode
from simstrata.rollout import Simulation, Task
from simstrata.runs.attempt import build_world
from simstrata.runs.settings import make_task
from simstrata.runs.visual_randomisation import randomisation_values
from simstrata.tasks import find_task
from simstrata.tasks.randomising.physical import rebuild_randomised_world
from simstrata.utils.errors import InputError
from simstrata.world import CompiledWorld


def restart(episode: Episode | str | Path, t: int, task: Task | str | Path | None = None) -> Simulation:
    """Return a live simulation at row `t` of an episode.

    On the platform and engine version that recorded the episode, stepping with its actions reproduces its
    rows exactly.

    Args:
        episode: An open episode, or its path.
        t: The row to start from.
        task: The episode's task or its file, if it is neither built in nor installed.

    Returns:
        The simulation, ready to be stepped.
    """
    episode = episode if isinstance(episode, Episode) else open_episode(episode)
    meta = episode.stored.meta
    world = world_of(episode, task)
    state = episode.engine_state(t)
    simulation = Simulation(world, meta.fps, meta.backend)
    row = t % len(episode)
    actions = {name: episode.robot(name).actions for name in world.robots}
    if find_engine(meta.backend).restores_exactly:
        simulation.restore(state, {name: values[row - 1] for name, values in actions.items()} if row else {})
    else:
        for earlier in range(row):
            simulation.step({name: values[earlier] for name, values in actions.items()})
    return simulation


def task_of(episode: Episode, task: Task | str | Path | None = None) -> Task:
    """Return an episode's task, with the options that it was recorded with. A given `Task` is used as is."""
    meta = episode.stored.meta
    if meta.imported:
        raise InputError(f"{episode.path} was imported, so it has no world to simulate.")
    if isinstance(task, Task):
        return task
    try:
        kind = find_task(str(task or meta.task))
    except InputError as error:
        if task:
            raise
        advice = "Give its file with --task."
        raise InputError(f"The task {meta.task!r} of {episode.path} is not installed. {advice}") from error
    return make_task(kind, meta.options)


def world_of(episode: Episode, task: Task | str | Path | None = None) -> CompiledWorld:
    """Rebuild an episode's world from its task.

    Raise if its links or start poses differ from those stored.
    """
    meta = episode.stored.meta
    task = task_of(episode, task)
    world = rebuild_randomised_world(
        task, build_world(task, meta.seed, meta.attempt), randomisation_values(meta)
    )
    built = world.scene
    stored = episode.stored.outline
    same_links = [link.name for link in built.links] == [link.name for link in stored.links]
    if not (same_links and np.allclose(built.link_poses(), stored.link_poses(), atol=1e-9)):
        raise InputError(
            f"The task {meta.task!r} no longer builds the world that {episode.path} was recorded in."
        )
    return world
