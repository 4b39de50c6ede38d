"""Builds simulation worlds from robots, objects, rooms and sites, and compiles them."""

from simstrata.world.compiled import CompiledWorld
from simstrata.world.world import World

__all__ = ["CompiledWorld", "World"]
