"""A task that is installed as a package."""

from simstrata.tasks.pick_ycb import PickObject


class PickMug(PickObject):
    """A Panda picks up a mug."""

    name = "pick_mug"
    entity = "mug"

    def objects(self) -> list[str]:
        return ["mug"]
