"""What objects cost to prepare and to simulate, and the gallery image of the built-in ones.

python -m benchmarks.objects              # Also the scans in SIMSTRATA_ASSETS.
python -m benchmarks.objects --gallery    # Writes docs/images/objects.jpg.
"""

import math
import os
import tempfile
from functools import partial
from pathlib import Path

import mujoco
import numpy as np
import tyro
from PIL import Image

from benchmarks.timing import cpu_seconds
from simstrata.assets.arms import panda
from simstrata.assets.objects import installed_objects, load_object
from simstrata.geometry.poses import look_at, upright
from simstrata.render.registry import make_renderer
from simstrata.scene import Camera
from simstrata.world import CompiledWorld, World
from simstrata.world.kitchen import COUNTER_HEIGHT, add_kitchen

GALLERY = Path(__file__).parents[1] / "docs/images/objects.jpg"
FRAMES = 150


def kitchen_with(bowl: str, fruit: str, can: str) -> CompiledWorld:
    """A Panda, a fruit over a bowl, and a can."""
    world = World()
    add_kitchen(world)
    world.add_arm("panda", panda(), upright((0, 0, COUNTER_HEIGHT)))
    for name, (y, z) in ((bowl, (0, 0)), (fruit, (0.01, 0.02)), (can, (0.25, 0))):
        item = load_object(name)
        world.add_object(name, item, item.upright.at((0.5, y, COUNTER_HEIGHT + z)))
    return world.compile()


def frame_seconds(world: CompiledWorld) -> float:
    data = mujoco.MjData(world.model)
    arm = world.arm("panda")
    data.qpos = world.start
    arm.write_controls(np.append(arm.model.home, arm.model.max_opening), data.ctrl)
    steps = round(FRAMES / 30 / world.model.opt.timestep)
    return cpu_seconds(lambda: mujoco.mj_step(world.model, data, steps)) / FRAMES


def measure() -> None:
    scans = installed_objects("ycb")
    with tempfile.TemporaryDirectory() as empty:
        os.environ["SIMSTRATA_CACHE"] = empty
        for name in (*installed_objects("builtin"), *scans):
            seconds = cpu_seconds(partial(load_object, name))
            print(f"{name:26}{seconds:5.2f} CPU s to prepare,{len(load_object(name).parts):3} parts")
        for names in (("bowl", "apple", "meat_can"), ("024_bowl", "013_apple", "010_potted_meat_can")):
            if names[0] == "bowl" or set(names) <= set(scans):
                world = kitchen_with(*names)
                building = min(cpu_seconds(partial(kitchen_with, *names)) for _ in range(5))
                stepping = frame_seconds(world)
                print(
                    f"{', '.join(names)}: {building * 1000:.0f} ms to build, {stepping * 1000:.2f} ms a frame"
                )


def draw_gallery(columns: int = 10, side: int = 150) -> None:
    names = installed_objects("builtin")
    sheet = Image.new("RGB", (columns * side, math.ceil(len(names) / columns) * side))
    for index, name in enumerate(names):
        world = World()
        item = load_object(name)
        add_kitchen(world, props=False)
        world.add_object(name, item, item.upright.at((0.4, 0, COUNTER_HEIGHT)))
        scene = world.compile().scene
        centre = np.array([0.4, 0, COUNTER_HEIGHT + 0.5 * item.size[2]])
        radius = np.linalg.norm(np.concatenate(item.parts), axis=1).max()
        eye = centre + 6.7 * radius * np.array([0.8, -0.22, 0.55])
        camera = Camera.with_fov("eye", look_at(eye, centre), math.radians(19), (3 * side, 3 * side))
        image = make_renderer("cpu", scene).render(scene.link_poses(), camera, ["composite"]).rgb()
        sheet.paste(Image.fromarray(image).reduce(3), (index % columns * side, index // columns * side))
    sheet.save(GALLERY, quality=88)


def main(gallery: bool = False) -> None:
    draw_gallery() if gallery else measure()


if __name__ == "__main__":
    tyro.cli(main)
