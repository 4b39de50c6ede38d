"""Journalling and replay of a teleoperated drive. Only the requested velocities need to be stored."""

from simstrata.drivers.navigation import NavigationDriver, Steering
from simstrata.episodes.recording import END
from simstrata.rollout import Driver, Simulation
from simstrata.teleop.journal import Journal, TakeLog


def journalled(steering: Steering, robot: str, journal: Journal) -> Steering:
    """Wrap a `Steering` so that its commands, and why it ended, are written to a journal."""
    while True:
        try:
            speed, turn = map(float, next(steering))
        except StopIteration as stop:
            journal.add(source={END: stop.value})
            return str(stop.value or "finished")
        journal.add(step={robot: [speed, turn]})
        yield speed, turn


def replay_drive(log: TakeLog, robot: str, simulation: Simulation) -> Driver:
    """Return a driver that replays a journalled drive."""

    def steering() -> Steering:
        yield from ((step[robot][0], step[robot][1]) for step in log.steps)
        return str(log.source.get(END, "interrupted") or "finished")

    return NavigationDriver(simulation, robot, steering())
