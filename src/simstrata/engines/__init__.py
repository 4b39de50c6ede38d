"""Stepping a world. Engines know no task."""

from simstrata.engines.base import Engine
from simstrata.engines.registry import ENGINES, make_engine

__all__ = ["ENGINES", "Engine", "make_engine"]
