"""Picking up a different object each time."""

import warnings
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from simstrata.assets.arms import panda
from simstrata.assets.builtin import BUILTINS
from simstrata.assets.objects import ObjectModel, installed_objects
from simstrata.errors import InputError
from simstrata.grasps import NoGraspError
from simstrata.motion.picking import graspable_rest
from simstrata.tasks.pick_ycb import PickObject


class PickYcbRandom(PickObject):
    """A Panda picks up a randomly chosen, randomly placed object."""

    name: ClassVar[str] = "pick_ycb_random"

    pool: tuple[str, ...] = ()
    """The objects to choose from. By default the installed YCB scans, or with none their stand-ins."""

    def resolved(self) -> Self:
        return self.changed(pool=self.objects())

    def objects(self) -> Sequence[str]:
        scans = () if self.assets == "builtin" else installed_objects()
        return (
            self.pool or scans or sorted(filter(None, (entry.stands_in_for for entry in BUILTINS.values())))
        )

    def choose(self, rng: np.random.Generator) -> ObjectModel:
        """Objects are prepared when they are first drawn, so a large pool costs nothing at the start."""
        pool = self.objects()
        for index in rng.permutation(len(pool)):
            model = self.load(pool[index])
            try:
                graspable_rest(model, panda())
                return model
            except NoGraspError as error:
                warnings.warn(f"{pool[index]} is left out of the pool: {error}", stacklevel=1)
        raise InputError(f"The gripper can pick up none of the pool: {', '.join(pool)}.")
