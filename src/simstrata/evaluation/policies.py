"""Loading the user's policy, and running a trial with it."""

import json
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from simstrata.evaluation.trial import Trial
from simstrata.geometry.poses import Array
from simstrata.utils.errors import InputError
from simstrata.utils.heartbeat import heartbeat

Policy: TypeAlias = Callable[[dict[str, Any]], Any]
"""A callable from an observation to an action (n,) or an action chunk (k, n). It may have a `reset()`."""


@contextmanager
def _users_code(doing: str) -> Iterator[None]:
    """Run user code with its prints sent to stderr, and report its exceptions with file and line."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
        frames = [frame for frame in frames if "importlib" not in frame.filename]
        place = f" (from {frames[0].filename}, line {frames[0].lineno})" if frames else ""
        raise InputError(f"{doing}: {type(error).__name__}: {error}{place}") from error


def load_policy(name: str, arguments: Mapping[str, Any]) -> Policy:
    """Load a policy from `module:name` or `file.py:name`.

    If the name is a class, or there are `arguments`, it is called to construct the policy.
    """
    source, _, attribute = name.rpartition(":")
    if not source or not attribute:
        raise InputError(f"Give the policy as module:callable or file.py:callable, not {name!r}.")
    path = Path(source).expanduser().absolute()
    if str(folder := path.parent if path.suffix == ".py" else Path.cwd()) not in sys.path:
        sys.path.append(str(folder))
    with _users_code(f"Cannot load the policy {name}"):
        if path.suffix == ".py":
            spec = spec_from_file_location(f"simstrata_policy_{path.stem}", path)
            assert spec and spec.loader
            module = sys.modules[spec.name] = module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            module = import_module(source)
        target = attrgetter(attribute)(module)
        policy: Policy = target(**arguments) if arguments or isinstance(target, type) else target
    if not callable(policy):
        raise InputError(
            f"{name} gives a {type(policy).__name__}, which cannot be called with an observation."
        )
    return policy


@dataclass(frozen=True)
class NamedPolicy:
    """A reference to a policy, which is sent to workers in its place. Each worker loads it once."""

    name: str
    arguments: dict[str, Any]
    evaluation: str
    """A unique id of the evaluation, so that the next one reloads the policy, whose files may change."""

    def load(self) -> Policy:
        return _loaded(self.name, json.dumps(self.arguments), self.evaluation)


@lru_cache(maxsize=1)
def _loaded(name: str, arguments: str, evaluation: str) -> Policy:
    return load_policy(name, json.loads(arguments))


def run_trial(trial: Trial, policy: Policy) -> Array:
    """Run a policy until the trial is over, and return the link poses at the start and after each step."""
    poses = [trial.simulation.row.poses]
    doing = f"The policy failed in trial {trial.number}"
    with _users_code(doing):
        getattr(policy, "reset", lambda: None)()
    while not trial.over:
        observation = trial.observe() | {"task": trial.prompt}
        with _users_code(doing):
            answer = np.asarray(policy(observation), dtype=np.float64)
        for action in answer if answer.ndim == 2 and len(answer) else [answer]:
            heartbeat()
            trial.step(action)
            poses.append(trial.simulation.row.poses)
            if trial.over:
                break
    return np.array(poses)
