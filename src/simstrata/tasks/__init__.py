"""The built-in tasks, and loading of users' own."""

from simstrata.tasks.registry import TASKS, describe_task, find_task, task_names

__all__ = ["TASKS", "describe_task", "find_task", "task_names"]
