"""Trials of objects in MuJoCo, and small files to make them from."""

import io
import os
import tarfile
from pathlib import Path

import mujoco
import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.spatial import ConvexHull

from simstrata.geometry.poses import look_at, to_matrix, upright
from simstrata.render.registry import make_renderer
from simstrata.scene import Camera
from simstrata.world import World


def ycb_folder():
    if "SIMSTRATA_TEST_DATA" not in os.environ:
        pytest.skip("SIMSTRATA_TEST_DATA is not set")
    folder = Path(os.environ["SIMSTRATA_TEST_DATA"]) / "ycb"
    assert (folder / "013_apple_google_16k.tgz").is_file(), f"{folder} holds no YCB archives"
    return folder


def on_a_slab(*placed):
    """The model and data of (object, pose) pairs above a box whose top is at z = 0."""
    world = World()
    world.add_entity("slab", "background", upright((0, 0, -0.05))).add_geom(
        type=mujoco.mjtGeom.mjGEOM_BOX, size=(1, 1, 0.05)
    )
    for index, (model, pose) in enumerate(placed):
        world.add_object(f"object_{index}", model, pose)
    model = world.compile().model
    return model, mujoco.MjData(model)


def assert_rests(item, resting, metres=1e-3, degrees=2.0, spin=1e-3):
    """It stays where the pose puts it, and throughout its third second it does not tremble."""
    model, data = on_a_slab((item, resting.at((0.1, -0.2, 0), 2.1)))
    start = data.qpos.copy()
    mujoco.mj_step(model, data, 1000)
    for _ in range(50):
        mujoco.mj_step(model, data, 10)
        assert np.abs(data.qvel[3:]).max() < spin, item.key
    assert np.linalg.norm(data.qpos[:3] - start[:3]) < metres, item.key
    assert np.degrees(2 * np.arccos(min(abs(data.qpos[3:] @ start[3:]), 1))) < degrees, item.key


def marble_height(item, x=0.0, y=0.0):
    """How high above the table a marble that is dropped into an upright object ends."""
    world = World()
    world.add_object("vessel", item, item.upright.pose, fixed=True)
    marble = world.add_entity("marble", "object", upright((x, y, item.size[2] + 0.01)))
    marble.add_geom(
        size=(0.006, 0, 0), solref=(0.004, 1), priority=1
    )  # Hard, or it sinks through thin walls.
    model = world.compile().model
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 600)
    return data.qpos[2] - 0.006


def distance_outside(item, points):
    """For each point, about how far it is outside the convex parts; negative inside one."""
    planes = [ConvexHull(part).equations for part in item.parts]
    return np.min([(points @ each[:, :3].T + each[:, 3]).max(1) for each in planes], axis=0)


def drawn_points(item):
    return np.concatenate([shape.mesh.vertices for shape in item.shapes])


def lowest_drawn_point(item, resting):
    matrix = to_matrix(resting.pose)
    return (drawn_points(item) @ matrix[2, :3]).min() + matrix[2, 3]


def seen_from(item, direction):
    """An image of an object that glows in its own colours, from a direction, z up."""
    world = World()
    world.add_entity("thing", "background")
    world.add_shapes("thing", [s.changed(material=s.material.changed(emission=1)) for s in item.shapes])
    world.spec.visual.headlight.active = 0
    scene = world.compile().scene
    camera = Camera.with_fov(
        "eye", look_at(np.multiply(direction, 3 * item.size.max()), (0, 0, 0)), 0.4, (32, 32)
    )
    return make_renderer("cpu", scene).render(scene.link_poses(), camera, ["composite"]).rgb()


def quartered(side=16):
    """Red, green above blue, yellow."""
    image = Image.fromarray(np.uint8([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]]))
    return image.resize((side, side), Image.Resampling.NEAREST)


def assert_quartered(image):
    corners = image[[10, 10, 21, 21], [11, 20, 11, 20]] > 128
    assert corners.astype(int).tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]]


BOX_OBJ = """mtllib box.mtl
v 0.10 0.20 0.30
v 0.14 0.20 0.30
v 0.14 0.26 0.30
v 0.10 0.26 0.30
v 0.10 0.20 0.38
v 0.14 0.20 0.38
v 0.14 0.26 0.38
v 0.10 0.26 0.38
vt 0 0
vt 1 0
vt 1 1
vt 0 1
usemtl printed
f 2/1 3/2 7/3 6/4
f 4/1 1/2 5/3 8/4
f 1/1 2/2 6/3 5/4
f 3/1 4/2 8/3 7/4
f 5/1 6/2 7/3 8/4
f 4/1 3/2 2/3 1/4
"""
BOX_SIZE = (0.04, 0.06, 0.08)


def write_box(folder, mesh="box.obj", material="box.mtl", texture="box.png", side=16):
    """A box away from the origin that shows `quartered` upright on its +x face."""
    folder.mkdir(parents=True, exist_ok=True)
    quartered(side).save(folder / texture)
    (folder / material).write_text(f"newmtl printed\nmap_Kd {texture} \n", encoding="utf-8")
    (folder / mesh).write_text(BOX_OBJ.replace("box.mtl", material), encoding="utf-8")
    return folder / mesh


def write_scan(folder, name):
    return write_box(folder / name / "google_16k", "textured.obj", "textured.mtl", "texture_map.png")


def scan_archive(folder, name, *extra_members):
    write_scan(folder, name)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for member in extra_members:
            archive.addfile(member, io.BytesIO(b""))
        archive.add(folder / name, name)
    return packed.getvalue()


def write_robotwin(folder):
    """A can with two models, a board without a scale, and a jointed cabinet. Meshes are y up, off centre."""
    for name, index, data in (
        ("071_can", 0, '{"scale": [0.05, 0.05, 0.05], "center": [0, 1, 0]}'),
        ("071_can", 3, '{"scale": [0.04, 0.06, 0.04]}'),
        ("104_board", 0, "{}"),
        ("036_cabinet", 0, '{"scale": [0.1, 0.1, 0.1]}'),
    ):
        for kind in ("visual", "collision"):
            (folder / "objects" / name / kind).mkdir(parents=True, exist_ok=True)
            mesh = trimesh.creation.box((1, 2, 1)).apply_translation((0.2, 1, 0))
            mesh.export(folder / "objects" / name / kind / f"base{index}.glb")
        (folder / "objects" / name / f"model_data{index}.json").write_text(data)
    (folder / "objects/036_cabinet/46653").mkdir()
    (folder / "objects/036_cabinet/46653/mobility.urdf").write_text("<robot/>")
    return folder
