"""Six families of long tasks with safety clauses, and the 200 numbered tasks that are drawn from them."""

from simstrata.tasks.families.catalogue import (
    FAMILIES,
    find_family,
    load_task_folder,
    numbered_names,
    numbered_task,
    save_task,
)

__all__ = ["FAMILIES", "find_family", "load_task_folder", "numbered_names", "numbered_task", "save_task"]
