"""Stepping stored actions on another engine, to see whether they still succeed."""

from dataclasses import dataclass
from pathlib import Path

from simstrata.drivers.fleet import DEAD
from simstrata.drivers.navigation import mishap
from simstrata.engines import choose_engine
from simstrata.episodes.dataset import open_dataset
from simstrata.episodes.reader import Episode
from simstrata.errors import DamagedDataError, InputError
from simstrata.rollout import Command, Simulation, Task, roll_out
from simstrata.runs.progress import Progress, silent
from simstrata.runs.restarting import task_of, world_of
from simstrata.world.mobile import Mobile


@dataclass(frozen=True)
class Transfer:
    path: Path
    backend: str
    failure: str | None
    """Why the gates rejected the replay, or why there was none. None if they kept it."""


class _Recorded:
    """A mobile robot must not collide or fall, unless it died in the recording too."""

    def __init__(self, episode: Episode, simulation: Simulation) -> None:
        self._simulation, events = simulation, {event.name for event in episode.events}
        robots = simulation.world.robots.items()
        self._watched = [
            n for n, robot in robots if isinstance(robot, Mobile) and f"{DEAD}_{n}" not in events
        ]
        actions = {robot.name: episode.robot(robot.name).actions for robot in episode.stored.outline.robots}
        self._commands = (
            Command({name: values[row] for name, values in actions.items()})
            for row in range(len(episode) - 1)
        )

    def act(self) -> Command | None:
        for name in self._watched:
            if failure := mishap(self._simulation, name):
                raise failure
        return next(self._commands, None)


def transfer(
    path: str | Path, backend: str, task: Task | str | Path | None = None, progress: Progress = silent
) -> list[Transfer]:
    """Replay the actions of each episode at or below `path`, blindly, and judge them by its task's gates.

    Nothing is written. Give `task`, or its file, if it is not a built-in or installed one. An episode
    that cannot be replayed, such as an imported one, fails by itself. It is an error only if all are such.
    """
    backend, episodes, found = choose_engine(backend), open_dataset(path), []
    if not episodes:
        raise InputError(f"{path} holds no episodes.")
    refusals: list[InputError] = []
    for done, folder in enumerate(episodes.paths):
        progress(f"Replaying on {backend}", done, len(episodes))
        try:
            failure = _failure(episodes[done], backend, task)
        except (DamagedDataError, InputError) as error:
            failure = f"it cannot be replayed: {error}"
            if not isinstance(error, DamagedDataError):
                refusals.append(error)
        found.append(Transfer(folder, backend, failure))
    if len(refusals) == len(episodes):
        raise refusals[0]
    progress(f"Replaying on {backend}", len(episodes), len(episodes))
    return found


def _failure(episode: Episode, backend: str, given: Task | str | Path | None) -> str | None:
    task, fps = task_of(episode, given), episode.stored.meta.fps
    simulation = Simulation(world_of(episode, task), fps, backend)
    rejection = roll_out(
        task, simulation, _Recorded(episode, simulation), time_limit=len(episode) / fps
    ).rejection
    return str(rejection) if rejection else None
