"""The MuJoCo release that our own worlds need. Other people's simulations may use an older one."""

import mujoco

from simstrata.utils.errors import SimstrataError

_NEEDED = (4, 2)


class OldMujocoError(SimstrataError):
    """The installed MuJoCo is too old for our own worlds."""


def can_build_worlds() -> bool:
    """Return whether the installed MuJoCo can build and step our robots, objects and tasks."""
    return tuple(map(int, mujoco.__version__.split(".")[:2])) >= _NEEDED


def check_mujoco_version() -> None:
    """Raise `OldMujocoError` unless `can_build_worlds`."""
    if not can_build_worlds():
        needed = ".".join(map(str, _NEEDED))
        raise OldMujocoError(
            f"simstrata's own tasks and robots need MuJoCo {needed} or newer, not {mujoco.__version__}: run "
            f'pip install "mujoco>={needed}", in another environment if a package here pins MuJoCo.'
        )
