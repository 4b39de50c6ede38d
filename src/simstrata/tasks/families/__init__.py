"""Six families of long-horizon tasks with safety clauses, and 200 numbered tasks sampled from them."""

from simstrata.tasks.families.catalogue import (
    FAMILIES,
    find_family,
    load_task_folder,
    numbered_names,
    numbered_task,
    save_task,
)

__all__ = ["FAMILIES", "find_family", "load_task_folder", "numbered_names", "numbered_task", "save_task"]
