"""`record`: recording an environment's episodes as it is stepped."""

import atexit
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, Unpack

import numpy as np
from numpy.typing import ArrayLike

from simstrata.adapters.environments import find_simulator
from simstrata.geometry.poses import Array
from simstrata.runs.recorder import Recorder
from simstrata.utils.errors import Notice
from simstrata.utils.keywords import RecorderKeywords
from simstrata.utils.settings_files import deep_merge

Env = TypeVar("Env")


def record(
    env: Env,
    path: str | Path,
    prompt: str | None = None,
    state: Callable[[Any], ArrayLike] | None = None,
    **settings: Unpack[RecorderKeywords],
) -> Env:
    """Record an environment of Gymnasium, robosuite or dm_control from now on.

    Each `step` adds a row, and one more holds the final state. An episode is saved when the environment ends
    it, or else at the next `reset` or at `close`.

    Args:
        env: The environment, with any wrappers.
        path: The run's folder.
        prompt: The task in words. By default LIBERO's instruction, or else the environment's name.
        state: A function from an observation to the robot's state. By default its joints' positions.
        **settings: The settings of `Recorder`. By default `fps`, the cameras and what is drawn are the
            environment's.

    Returns:
        The same environment. Its attribute `recorder` is the `Recorder`, which can discard an episode.
    """
    hooks = _Hooks(env, path, prompt, state, settings)
    vars(env).update(reset=hooks.reset, step=hooks.step, close=hooks.close, recorder=hooks.recorder)
    if hasattr(env, "reset_from_xml_string"):
        vars(env)["reset_from_xml_string"] = hooks.keeping_open(env.reset_from_xml_string)
    return env


class _Hooks:
    """Takes the place of an environment's `reset`, `step` and `close`, so that it keeps its class."""

    def __init__(
        self,
        env: Any,
        path: str | Path,
        prompt: str | None,
        state: Callable[[Any], ArrayLike] | None,
        settings: Mapping[str, Any],
    ) -> None:
        self._simulator = find_simulator(env)
        self._reset = env.reset
        self._step = env.step
        self._close = env.close
        name = getattr(getattr(env, "spec", None), "id", None) or type(env).__name__
        self._prompt = getattr(env, "language_instruction", name) if prompt is None else prompt
        self._state = state
        self._observation: Any = None
        self._success: bool | None = None
        self._has_ended = False
        self._is_stepping = False
        self._is_reloading = False
        self._last_step: tuple[Any, Array] | None = None
        """The last recorded action, and the `qpos` that it led to."""
        wanted = deep_merge(deep_merge({}, self._simulator.settings()), settings)
        self.recorder = Recorder(self._simulator.data.model, path, **wanted)
        atexit.register(self.recorder.close)  # It says so if rows were not saved.

    def reset(self, *arguments: Any, **keywords: Any) -> Any:
        if not self._is_stepping:
            self._save()
        result = self._reset(*arguments, **keywords)
        self._observation = _observation(result)
        self._has_ended = False
        return result

    def step(self, action: Any) -> Any:
        if self._has_ended:
            return self._step_after_end(action)
        if not self.recorder.n_rows:
            self._success = None
        time = self._simulator.data.time
        self._add_row(action)
        self._last_step = None
        self._is_stepping = True
        try:
            with self._simulator.watching_steps(self.recorder.add_step):
                result = self._step(action)
        finally:
            self._is_stepping = False
        self._observation = _observation(result)
        is_time_step = hasattr(result, "step_type")
        if is_time_step and result.first():  # dm_control ignores the action, and resets instead.
            self.recorder.discard_episode()
            return result
        if (success := self._simulator.is_success({} if is_time_step else result[-1])) is not None:
            self._success = self._success or success
        has_reset = self._simulator.data.time <= time
        if not has_reset:
            self._last_step = (np.array(action), self._simulator.data.qpos.copy())
        if result.last() if is_time_step else any(result[2:-1]):
            self._has_ended = not has_reset
            self._save()
        return result

    def keeping_open(self, reload: Callable[[str], None]) -> Callable[[str], None]:
        """Wrap robosuite's loading of another model, which closes the environment on the way."""

        def wrapped(xml_string: str) -> None:
            self._is_reloading = True
            try:
                reload(xml_string)
            finally:
                self._is_reloading = False

        return wrapped

    def close(self) -> None:
        try:
            self._save()
        finally:
            if not self._is_reloading:
                atexit.unregister(self.recorder.close)
                self.recorder.close()
            self._close()

    def _step_after_end(self, action: Any) -> Any:
        """Take a step that is in no episode. dm_control and Gymnasium's `Autoreset` reset instead."""
        time = self._simulator.data.time
        result = self._step(action)
        self._observation = _observation(result)
        self._has_ended = self._has_ended and self._simulator.data.time > time
        if self._has_ended:
            warnings.warn(
                "Steps after an episode's end are not recorded until `reset`.", Notice, stacklevel=3
            )
        return result

    def _add_row(self, action: Any) -> None:
        state = self._state(self._observation) if self._state else None
        self.recorder.add(self._simulator.data, action, state=state)

    def _save(self) -> None:
        if not self.recorder.n_rows:
            return
        if self._last_step and np.array_equal(self._last_step[1], self._simulator.data.qpos):
            self._add_row(self._last_step[0])
        self._last_step = None
        self.recorder.save_episode(self._prompt, self._success)


def _observation(result: Any) -> Any:
    """Return the observation in what `reset` or `step` returned."""
    if hasattr(result, "step_type"):
        return result.observation
    return result[0] if isinstance(result, tuple) else result
