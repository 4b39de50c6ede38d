"""Adds an object's mass and collision geoms to a MuJoCo spec."""

import mujoco
import numpy as np

from simstrata.assets.mjcf.geoms import COLLISION_GROUP
from simstrata.assets.objects.model import ObjectModel


def add_object_physics(spec: mujoco.MjSpec, body: mujoco.MjsBody, model: ObjectModel) -> None:
    """Give an empty body the object's mass and convex parts."""
    body.explicitinertial = True
    body.mass = model.mass
    body.ipos = model.centre_of_mass
    body.fullinertia = model.inertia[(0, 1, 2, 0, 0, 1), (0, 1, 2, 1, 2, 2)]
    for index, part in enumerate(model.parts):
        name = f"{model.digest}_part_{index}"
        if spec.mesh(name) is None:
            spec.add_mesh(name=name, uservert=np.ravel(part))
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=name, group=COLLISION_GROUP, condim=4)
