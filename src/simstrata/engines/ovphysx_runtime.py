"""A wrapper for the ovphysx runtime, on the CPU and in this thread, with one stage per instance.

It uses the deprecated tensor and contact bindings, so the release is pinned exactly. Their successor is ten
times slower for such small arrays, and starts Warp, which opens the CUDA driver.
"""

import os
import warnings
import weakref
from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np

from simstrata.geometry.poses import Array

os.environ.setdefault("OMNICLIENT_HUB_MODE", "disabled")  # NVIDIA's file cache, which is a server.

import ovphysx
import ovstage
from ovphysx.types import LogLevel, TensorType

MAX_POINTS = 8192


@cache
def _start() -> Any:
    """Configure the runtime, and return an instance that keeps it loaded between worlds."""
    keys = ovphysx.GlobalConfigKey
    for key, value in {keys.CPU_ONLY: True, keys.NUM_THREADS: 0, keys.LOG_LEVEL: int(LogLevel.ERROR)}.items():
        ovphysx.set_global_config(key, value)
    keeper = ovphysx.PhysX()
    schemas = distribution("physx-usd-schemas")
    folders = [
        schemas.locate_file(f"physx_usd_schemas/{name}/resources")
        for name in ("PhysxSchema", "OmniUsdPhysicsDeformableSchema")
    ]
    ovstage.population.register_usd_schemas([*map(str, folders), str(ovphysx.newton_schema_root())])
    return keeper


def _release(instance: Any, stage: Any, bindings: list[Any]) -> None:
    for binding in bindings:
        binding.destroy()
    instance.wait_task(instance.detach_ovstage())
    instance.destroy()
    stage.destroy()


class Tensor:
    """A tensor binding for one quantity, such as pose or velocity, of one body or articulation."""

    def __init__(self, binding: Any) -> None:
        self._binding = binding
        self._values = np.zeros(binding.shape, np.float32)

    @property
    def joints(self) -> list[str]:
        """The names of the articulation's joints, in the tensor's order."""
        return list(self._binding.dof_names)

    def read(self) -> Array:
        self._binding.read(self._values)
        return self._values.ravel()

    def write(self, values: Array) -> None:
        self._values[0] = values
        self._binding.write(self._values)


class AttachedStage:
    """An ovphysx instance with a USD stage attached, given as USDA text."""

    def __init__(self, usda: str) -> None:
        _start()
        self._instance = ovphysx.PhysX()
        stage = ovstage.Stage("simstrata")
        self._bindings = list[Any]()
        ovstage.population.open_usd_from_string(stage, usda, ordinal=1, domains=ovstage.PopulationDomain.ALL)
        stage.advance_write_floor(ordinal=1).wait()
        self._instance.wait_task(self._instance.attach_ovstage(stage, read_ordinal=1))
        self.close = weakref.finalize(self, _release, self._instance, stage, self._bindings)
        self.close.atexit = False  # At exit, ovphysx destroys its instances itself, perhaps before this.
        self._instance.warmup()

    def tensor(self, path: str, kind: str) -> Tensor:
        """Bind the quantity `kind`, a `TensorType` name, of the prim at `path`."""
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            binding = self._instance.create_tensor_binding(
                path, tensor_type=TensorType[kind], raise_if_empty=True
            )
        self._bindings.append(binding)
        return Tensor(binding)

    def watch_contacts(self, actors: list[str], sensors: int) -> None:
        """Start logging contacts between the first `sensors` actors, which must be bodies, and all actors."""
        self._actors = {path: index for index, path in enumerate(actors)}
        self._ids = dict[int, int]()
        self._friction = np.zeros((sensors, len(actors), 3), np.float32)
        self._points = [np.zeros((MAX_POINTS, width), np.float32) for width in (1, 3, 3, 1)]
        self._layout = np.zeros((sensors, 2), np.int32)
        self._pairs = np.zeros((MAX_POINTS, 2), np.uint64)
        self._log: list[list[Array]] = []
        if sensors:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                self._contacts = self._instance.create_contact_binding(
                    actors[:sensors], actors * sensors, len(actors), MAX_POINTS
                )
            self._bindings.append(self._contacts)

    def step(self, seconds: float, times: int) -> None:
        """Run `times` physics steps of `seconds` each, and log each step's contacts."""
        for _ in range(times):
            self._instance.step_sync(seconds)
            count = 0
            if len(self._layout):
                count = self._contacts.read_raw_contact_data(*[*self._points, self._layout, self._pairs])
            if count > MAX_POINTS:
                raise RuntimeError(f"ovphysx found {count} contact points, and has room for {MAX_POINTS}.")
            if count:
                self._contacts.read_friction_force_matrix(self._friction)
            actors = self._actors_of(self._pairs[:count].ravel().tolist())
            friction = self._friction[actors[:, 0], actors[:, 1]]
            self._log.append([actors, friction, *(values[:count].copy() for values in self._points)])

    def take_contacts(self) -> tuple[Array, ...]:
        """Return the contact points logged since the last call, as parallel arrays.

        The arrays are the step, the sensor and other actor, the position, the normal, the normal force on the
        sensor, the separation, and the total friction on the sensor from that actor.
        """
        steps = np.arange(len(self._log)).repeat([len(step[0]) for step in self._log])
        actors, *numbers = map(np.concatenate, zip(*self._log, strict=True))
        friction, forces, positions, normals, gaps = (values.astype(np.float64) for values in numbers)
        self._log = []
        return steps, actors, positions, normals, forces[:, 0], gaps[:, 0], friction

    def _actors_of(self, ids: list[int]) -> Array:
        if new := sorted({*ids} - self._ids.keys()):
            paths = self._contacts.get_other_actor_paths_from_ids(np.array(new, np.uint64))
            self._ids |= {number: self._actors[path] for number, path in zip(new, paths, strict=True)}
        return np.array([self._ids[number] for number in ids], dtype=np.intp).reshape(-1, 2)
