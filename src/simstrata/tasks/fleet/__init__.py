"""Fleets: any mix of mobile robots and arms in one world."""

from simstrata.tasks.fleet.options import FleetOptions
from simstrata.tasks.fleet.task import Fleet

__all__ = ["Fleet", "FleetOptions"]
