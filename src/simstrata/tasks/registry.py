"""Tasks by name."""

import inspect
from typing import Any

import numpy as np

from simstrata.errors import unknown
from simstrata.rollout import Task
from simstrata.tasks.dual_pick_place_kitchen import DualPickPlaceKitchen
from simstrata.tasks.pick_cube import PickCube
from simstrata.tasks.pick_place_can import PickPlaceCan
from simstrata.tasks.pick_ycb import PickApple, PickYcb, PickYcbMulticam, PickYcbPlanned
from simstrata.tasks.pick_ycb_random import PickYcbRandom
from simstrata.tasks.stack_cube import StackCube
from simstrata.tasks.tomato_bowl_handoff import TomatoBowlHandoff

TASKS: dict[str, type[Task]] = {
    task.name: task
    for task in (
        PickCube,
        StackCube,
        PickYcb,
        PickYcbPlanned,
        PickYcbRandom,
        PickYcbMulticam,
        PickApple,
        PickPlaceCan,
        DualPickPlaceKitchen,
        TomatoBowlHandoff,
    )
}


def find_task(name: str) -> type[Task]:
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    return TASKS[name]


def describe_task(task: type[Task]) -> dict[str, Any]:
    """A task's purpose, cameras and options, as plain data."""
    scene = task().build(np.random.default_rng(0)).compile().scene
    return {
        "name": task.name,
        "description": (inspect.getdoc(task) or "").partition("\n")[0],
        "cameras": [camera.name for camera in scene.cameras],
        "default_cameras": list(task.cameras),
        "options": {
            name: {"default": field.default, "description": field.description or ""}
            for name, field in task.model_fields.items()
        },
    }
