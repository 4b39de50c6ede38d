"""What recording needs to know of each package's environments. None of the packages is imported."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from simstrata.assets.mjcf.geoms import VISIBLE_GROUPS
from simstrata.utils.errors import InputError

_MAX_WRAPPERS = 32


class Simulator:
    """The simulation inside an environment. This class is for Gymnasium's `MujocoEnv`."""

    def __init__(self, core: Any) -> None:
        self._core = core

    @property
    def data(self) -> Any:
        """The present `MjData`. A reset may replace it."""
        return self._core.data

    def settings(self) -> dict[str, Any]:
        """Return the `Recorder` settings that the environment implies."""
        camera = getattr(self._core, "camera_name", None)
        return _rate(self._core.dt) | {"site_groups": VISIBLE_GROUPS, "cameras": camera and [camera]}

    def is_success(self, info: Mapping[str, Any]) -> bool | None:
        """Return whether the task is achieved after a step, or None if the environment does not say."""
        return next((bool(info[key]) for key in ("success", "is_success") if key in info), None)

    @contextmanager
    def watching_steps(self, on_step: Callable[[Any], None]) -> Iterator[None]:
        """Report each physics step in the block, if the controls may change from one to the next."""
        yield


class DmControl(Simulator):
    @property
    def data(self) -> Any:
        return self._core.physics.data.ptr

    def settings(self) -> dict[str, Any]:
        return _rate(self._core.control_timestep()) | {"site_groups": VISIBLE_GROUPS}


class Robosuite(Simulator):
    @property
    def data(self) -> Any:
        return self._core.sim.data._data

    def settings(self) -> dict[str, Any]:
        env = self._core
        shown = (env.render_collision_mesh, env.render_visual_mesh, True)
        return _rate(1 / env.control_freq) | {
            "geom_groups": [group for group, is_shown in enumerate(shown) if is_shown],
            "action_names": [f"action_{i}" for i in range(env.action_dim)],
            "cameras": env.camera_names,
            "resolution": (env.camera_widths[0], env.camera_heights[0]),
        }

    def is_success(self, info: Mapping[str, Any]) -> bool | None:
        return bool(self._core._check_success())

    @contextmanager
    def watching_steps(self, on_step: Callable[[Any], None]) -> Iterator[None]:
        sim = self._core.sim

        def watched(step: Callable[..., None]) -> Callable[..., None]:
            def run(*arguments: Any) -> None:
                step(*arguments)
                on_step(self.data)

            return run

        names = [name for name in ("step", "step2") if hasattr(sim, name)]
        vars(sim).update({name: watched(getattr(sim, name)) for name in names})
        try:
            yield
        finally:
            for name in names:
                delattr(sim, name)


def find_simulator(env: Any) -> Simulator:
    """Return the simulation inside an environment and its wrappers, or raise `InputError`."""
    core = env
    for _ in range(_MAX_WRAPPERS):
        inner = next(
            (vars(core)[key] for key in ("env", "_env") if key in getattr(core, "__dict__", ())), None
        )
        if inner is None:
            break
        core = inner
    if hasattr(core, "sim") and hasattr(core, "control_freq"):
        return Robosuite(core)
    if hasattr(core, "physics") and hasattr(core, "control_timestep"):
        return DmControl(core)
    if hasattr(core, "data") and hasattr(core, "dt"):
        return Simulator(core)
    raise InputError(
        f"{type(core).__name__} is not one MuJoCo environment of Gymnasium, robosuite or dm_control. "
        "Record each environment of a vector into its own folder, and any other loop with simstrata.Recorder."
    )


def _rate(seconds: float) -> dict[str, Any]:
    return {"fps": max(round(1 / seconds), 1)}
