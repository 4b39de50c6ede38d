"""The built-in tasks."""

from simstrata.tasks.registry import TASKS, describe_task, find_task

__all__ = ["TASKS", "describe_task", "find_task"]
