"""Robot arms, each described by a YAML file beside an MJCF or URDF model."""

from simstrata.assets.arms.loader import BUILTIN_ARMS, ArmModel, load_arm, panda

__all__ = ["BUILTIN_ARMS", "ArmModel", "load_arm", "panda"]
