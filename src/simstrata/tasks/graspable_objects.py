"""Checks of which installed objects an arm can pick up."""

from collections.abc import Iterator

from simstrata.assets.arms import ArmModel
from simstrata.assets.objects import ObjectModel, installed_objects, load_object
from simstrata.grasps import NoGraspError
from simstrata.motion.grasp_selection import graspable_resting_pose

GROCERIES = ("can", "bottle", "milk-box", "tea-box", "coffee-box", "sauce-can", "cup", "apple")
MAX_SIDE = 0.22


def why_not_graspable(model: ObjectModel, arm: ArmModel) -> str | None:
    """Return why the arm cannot pick the object off a table, or None if it can."""
    try:
        graspable_resting_pose(model, arm)
    except NoGraspError as error:
        return str(error)
    return None


def graspable_groceries(arm: ArmModel) -> Iterator[str]:
    """Yield the first installed model that the arm can grasp, of each kind of RoboTwin-OD grocery."""
    installed = installed_objects("robotwin")
    for kind in GROCERIES:
        names = (name for name in installed if name.split("_")[1:-1] == [kind])
        for name in names:
            model = load_object(name)
            if model.size.max() <= MAX_SIDE and why_not_graspable(model, arm) is None:
                yield name
                break
