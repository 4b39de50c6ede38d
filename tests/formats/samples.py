"""Sources with known content: images that spell out which frame they are, captures, and a tilted object."""

import io
from typing import ClassVar

import mujoco
import numpy as np
from PIL import Image

from simstrata.assets.arms import panda
from simstrata.geometry.poses import upright
from simstrata.tasks.pick_cube import PickCube
from simstrata.tasks.settings import furnish_room
from simstrata.tasks.tabletop import RED, add_cube
from simstrata.world import World
from simstrata.world.rooms import TABLE_HEIGHT

C = np.cos(np.pi / 6)
S = np.sin(np.pi / 6)
TILT = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]) @ np.array([[1, 0, 0], [0, C, -S], [0, S, C]])
"""A roll of 30°, then a yaw of 90°."""
TILT_WXYZ = np.sqrt(0.5) * np.array(
    [np.cos(np.pi / 12), np.sin(np.pi / 12), np.sin(np.pi / 12), np.cos(np.pi / 12)]
)
ELL = "thé ell [1]"
ELL_AT = (0.62, -0.22, TABLE_HEIGHT + 0.22)
ODD_PROMPT = 'Hebe den Würfel <b>auf</b> | "jetzt"\n立方体'
BASE_YAW = 0.4


class Tilted(PickCube):
    """`pick_cube` by an arm on a turned base, beside a weightless, tilted object without symmetry."""

    name: ClassVar[str] = "tilted"

    def build(self, rng):
        world = World()
        world.add_arm("panda", panda(), upright((0, 0, TABLE_HEIGHT), BASE_YAW))
        add_cube(world, "cube", (rng.uniform(0.45, 0.5), 0.15), 0.3, self.size, self.mass, RED)
        body = world.add_entity(ELL, "object", (*ELL_AT, *TILT_WXYZ), category="ell")
        body.gravcomp = 1
        blue = world.add_material((0.1, 0.2, 0.9))
        kinds = mujoco.mjtGeom
        body.add_geom(type=kinds.mjGEOM_BOX, size=(0.1, 0.02, 0.03), pos=(0.08, 0, 0), material=blue)
        body.add_geom(type=kinds.mjGEOM_CYLINDER, size=(0.025, 0.06, 0), pos=(0, 0, 0.06), material=blue)
        body.add_geom(type=kinds.mjGEOM_CAPSULE, size=(0.02, 0.04, 0), pos=(0.16, 0, -0.05), material=blue)
        body.add_geom(
            type=kinds.mjGEOM_ELLIPSOID, size=(0.02, 0.06, 0.03), pos=(0.08, 0.05, 0), material=blue
        )
        furnish_room(world)
        return world

    def prompt(self, world):
        return ODD_PROMPT


def code(episode, row, camera=0):
    return (episode * 2 + camera) * 1024 + row


def barcode(number, size=(64, 48)):
    """Sixteen bits as a grid of orange and dark blue, which survives any codec, scaling and a 16:9 crop."""
    bits = (number >> np.arange(16) & 1).reshape(2, 8).astype(np.uint8)
    image = np.array([(10, 20, 70), (240, 160, 40)], np.uint8)[bits]
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.NEAREST))


def read_barcode(image):
    """Red says each bit, so swapped channels do not read."""
    height, width = image.shape[:2]
    red = image[height // 4 :: height // 2, width // 16 :: width // 8, 0]
    return int(((red.ravel() > 128) << np.arange(16)).sum())


def jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def capture(episode, rows, size=(64, 48)):
    """The arrays of a real Franka's capture. The tool starts at `TILT`, and turns about the world's z."""
    rng = np.random.default_rng(episode)
    t = np.arange(rows)
    c = np.cos(0.01 * t)
    s = np.sin(0.01 * t)
    w, x, y, z = TILT_WXYZ
    turned = np.column_stack([c * w - s * z, c * x - s * y, c * y + s * x, c * z + s * w])
    arrays = {
        "joint_position": episode + rng.normal(0, 0.02, (rows, 7)).cumsum(0),
        "joint_velocity": rng.normal(0, 0.3, (rows, 7)),
        "cartesian_position": np.column_stack([0.4 + rng.normal(0, 0.003, (rows, 3)).cumsum(0), turned]),
        "gripper_position": np.clip(2 * t / rows - 0.5, 0, 1),
    }
    for camera in (0, 1):
        images = [jpeg(barcode(code(episode, row, camera), size)) for row in range(rows)]
        arrays[f"image/cam{camera}"] = np.array(images, dtype=object)
    others = {"timestamp": 1.7e9 + t / 15, "meta": np.array({"operator": "nobody"})}
    return {f"observation/{key}": values for key, values in arrays.items()} | others


def write_captures(folder, lengths, size=(64, 48)):
    """`lengths` is by episode number."""
    folder.mkdir(parents=True, exist_ok=True)
    for episode, rows in lengths.items():
        np.savez(folder / f"{episode}.npz", **capture(episode, rows, size))
    return folder
