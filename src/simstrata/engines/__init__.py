"""Physics engines, which step a compiled world and know nothing about tasks."""

from simstrata.engines.base import Engine
from simstrata.engines.registry import check_engine, choose_engine, engine_names, find_engine, make_engine

__all__ = ["Engine", "check_engine", "choose_engine", "engine_names", "find_engine", "make_engine"]
