"""Tasks that take milliseconds, for testing what is built around tasks."""

import ctypes
import hashlib
import json
import os
import re
import signal
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

import h5py
import mujoco
import numpy as np

import simstrata
from simstrata.gates import above, at_rest
from simstrata.geometry.poses import look_at, upright
from simstrata.motion import Wait
from simstrata.rollout import Range, Task
from simstrata.scene import Camera, Texture
from simstrata.world import World

BOX = mujoco.mjtGeom.mjGEOM_BOX
TOP, EDGE, HALF = 0.3, 0.3, 0.05
"""The table's height and half-width, and half of the box's edge."""


class Drop(Task):
    """A box is dropped, and must come to rest on a table. Beyond the table's edge it fails."""

    name: ClassVar[str] = "drop"

    x: Range = (-0.2, 0.6)
    """Where the box starts."""
    y: Range = (-0.1, 0.1)
    seconds: Range = (0.9, 1.3)
    fresh_cloth: bool = False
    """Give each table a texture of its own."""

    def build(self, rng):
        world = World()
        place = (rng.uniform(*self.x), rng.uniform(*self.y), TOP + 0.3)
        box = world.add_entity("box", "object", upright(place, rng.uniform(-3, 3)))
        box.add_geom(type=BOX, size=[HALF] * 3, material=world.add_material((0.9, 0.2, 0.1)))
        squares = np.kron(np.indices((4, 4)).sum(0) % 2, np.ones((8, 8)))[..., None] * (40, 60, 80) + 120
        if self.fresh_cloth:
            squares = rng.integers(0, 256, (256, 256, 3))
        table = world.add_entity("table", "background", upright((0, 0, TOP / 2)))
        cloth = world.add_material(texture=Texture(squares.astype(np.uint8)))
        table.add_geom(type=BOX, size=(EDGE, EDGE, TOP / 2), material=cloth)
        world.add_entity("floor", "background").add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(2, 2, 1))
        world.spec.worldbody.add_light(pos=(1, -1, 3), dir=(-1, 1, -3))
        world.add_camera(Camera.with_fov("front", look_at((0.1, -0.9, 0.8), (0.1, 0, 0.4)), 0.8, (96, 64)))
        riding = look_at((0.3, 0, 0.3), (0, 0, 0))
        world.add_camera(Camera.with_fov("wrist", riding, 1.0, (64, 64), "box/box"))
        return world

    def prompt(self, world):
        return "Drop the box on the table."

    def goal(self, world):
        return [above("box", TOP), at_rest("box")]

    def script(self, simulation, rng):
        yield Wait("fall", rng.uniform(*self.seconds))


class Troubled(Drop):
    """`Drop`, with trouble whenever the box starts on the left of the table."""

    trouble: Literal["raise", "missing file", "build", "crash", "hang", "hang in C", "dawdle"] = "raise"
    once: str | None = None
    """A folder in which to note each trouble, so that it does not come again."""

    def build(self, rng):
        world = super().build(rng)
        if self.trouble == "build" and world.spec.body("box").pos[0] < 0:
            raise KeyError("no such shelf")
        return world

    def script(self, simulation, rng):
        x = simulation.pose("box")[0, 3]
        note = self.once and Path(self.once) / repr(float(x))
        if x < 0 and not (note and note.exists()):
            if note:
                note.write_text(str(os.getpid()))
            {
                "raise": lambda: 1 / 0,
                "missing file": Path("no such file").read_text,
                "crash": lambda: os.kill(os.getpid(), signal.SIGKILL),
                "hang": lambda: time.sleep(1000),
                "hang in C": lambda: ctypes.PyDLL(None).sleep(1000),
                "dawdle": lambda: None,
            }[self.trouble]()
            for _ in range(25 if self.trouble == "dawdle" else 0):
                time.sleep(0.2)
                yield Wait("dawdle", 1 / self.fps)
        yield from super().script(simulation, rng)


def collect_drops(out, episodes, task=None, **settings):
    """By default in this process, which saves starting another."""
    place = {} if "cluster" in settings else {"workers": 0}
    return simstrata.collect(task or Drop(), episodes, out, **place | settings)


def read(path):
    return json.loads(Path(path).read_text())


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)


def fingerprints(folder, pattern="episode_*/**/*"):
    """The hash of each file, by name: a comparison that owes nothing to `diff`."""
    files = (path for path in Path(folder).glob(pattern) if path.is_file())
    return {str(path.relative_to(folder)): hashlib.sha256(_content(path)).hexdigest() for path in files}


def _content(path):
    """A file's bytes, but for labels: their compressor now and then packs the same pixels in another way."""
    with suppress(OSError, ValueError):  # Damaged.
        if path.name == "meta.json":
            return re.sub(rb'("labels/[^"]*": ){[^}]*}', rb"\1", path.read_bytes())
        if path.parent.name == "labels":
            with h5py.File(path) as file:
                names = []
                file.visit(names.append)
                arrays = [(name, file[name][:]) for name in names if isinstance(file[name], h5py.Dataset)]
            return repr([(n, a.tolist() if a.dtype == object else zlib.crc32(a)) for n, a in arrays]).encode()
    return path.read_bytes()


class Ran(NamedTuple):
    """What the `cli` fixture gives."""

    code: int
    out: str
    err: str
