"""Composing worlds."""

from simstrata.world.compiled import CompiledWorld
from simstrata.world.world import World

__all__ = ["CompiledWorld", "World"]
