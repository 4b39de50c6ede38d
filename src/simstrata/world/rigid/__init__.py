"""A compiled world in the terms that PhysX and USD share: trees of rigid bodies, drives and convex shapes."""

from simstrata.world.rigid.bodies import Axis, Body, Drive, RigidWorld, Tree, rigid_world
from simstrata.world.rigid.colliders import Collider
from simstrata.world.rigid.unsupported import unsupported_features

__all__ = ["Axis", "Body", "Collider", "Drive", "RigidWorld", "Tree", "rigid_world", "unsupported_features"]
