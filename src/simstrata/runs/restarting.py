"""Going back into a recorded episode."""

from pathlib import Path

import numpy as np

from simstrata.episodes.reader import Episode, open_episode
from simstrata.errors import InputError
from simstrata.randomising.worlds import remake_world
from simstrata.rollout import Simulation, Task
from simstrata.runs.attempt import build_world
from simstrata.runs.job import parse
from simstrata.runs.varying import drawn_values
from simstrata.tasks import find_task


def restart(episode: Episode | str | Path, t: int, task: Task | str | Path | None = None) -> Simulation:
    """A live simulation at row `t` of an episode.

    On the platform and MuJoCo release that recorded it, stepping with the episode's actions repeats its rows
    exactly. Give `task`, or its file, if it is not a built-in or installed one.
    """
    episode = episode if isinstance(episode, Episode) else open_episode(episode)
    if episode.stored.meta.imported:
        raise InputError(f"{episode.path} was imported, so it has no world to simulate.")
    meta, state = episode.stored.meta, episode.engine_state(t)
    if not isinstance(task, Task):
        task = parse(find_task(str(task or meta.task)), meta.options, f"{meta.task} option")
    world = remake_world(task, build_world(task, meta.seed, meta.attempt), drawn_values(meta))
    built, stored = world.scene, episode.stored.outline
    same_links = [link.name for link in built.links] == [link.name for link in stored.links]
    if not (same_links and np.allclose(built.link_poses(), stored.link_poses(), atol=1e-9)):
        raise InputError(
            f"The task {meta.task!r} no longer builds the world that {episode.path} was recorded in."
        )
    simulation, row = Simulation(world, meta.fps, meta.backend), t % len(episode)
    simulation.restore(
        state, {name: episode.robot(name).actions[row - 1] for name in world.robots} if row else {}
    )
    return simulation
