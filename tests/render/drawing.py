"""Small scenes for the renderer's tests."""

import math

import mujoco
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from simstrata.geometry.poses import look_at
from simstrata.render.cpu.renderer import CpuRenderer
from simstrata.scene import Camera
from simstrata.world import World

KINDS = ("box", "sphere", "ellipsoid", "cylinder", "capsule", "mesh")


def world_of(worldbody, extra="", roles=None):
    xml = f"<mujoco>{extra}<worldbody>{worldbody}</worldbody></mujoco>"
    return World(mujoco.MjSpec.from_string(xml), roles)


def camera_at(position, target=(0, 0, 0), size=(96, 72), fov=50, **changes):
    return Camera.with_fov("eye", look_at(position, target), math.radians(fov), size).changed(**changes)


def draw(world, camera, **options):
    scene = world.compile().scene
    return CpuRenderer(scene).render(scene.link_poses(), camera, **options)


def scene_depth(frame):
    layers = np.stack(
        [p.whole(frame.camera) for p in (frame.background_depth, *frame.entity_depths.values())]
    )
    nearest = np.where(layers > 0, layers, np.inf).min(0)
    return np.where(np.isfinite(nearest), nearest, 0)


def _lumpy_mesh(spec, name, rng):
    """A concave ball of many small triangles; one in three has had its top cut off, and so is open."""
    points = rng.normal(size=(rng.choice([30, 400, 4000]), 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    faces = ConvexHull(points).simplices
    inward = np.linalg.det(points[faces]) < 0
    faces[inward] = faces[inward, ::-1]
    if rng.random() < 1 / 3:
        faces = faces[points[faces, 2].max(1) < rng.choice([0.3, 0.9])]
    points *= 1 + 0.3 * np.sin(points @ rng.normal(size=(3, 1)) * 3)
    vertices = (points * rng.uniform(0.08, 0.25, 3)).ravel()
    spec.add_mesh(
        name=name,
        uservert=vertices,
        userface=faces.ravel(),
        inertia=mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL,
    )


def random_world(rng):
    """Shapes of every kind and role, overlapping, above a floor and a height field."""
    spec = mujoco.MjSpec()
    spec.worldbody.add_light(pos=(0, 0, 3), dir=(0.2, 0.1, -1))
    spec.worldbody.add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, dir=(-0.5, 0.4, -1), diffuse=[0.3] * 3
    )
    spec.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(2, 3, 1), pos=(0, 0, -0.5))
    spec.add_hfield(name="hill", nrow=6, ncol=7, size=(0.5, 0.4, 0.2, 0.05), userdata=rng.random(42))
    spec.worldbody.add_geom(
        name="hill", type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname="hill", pos=(0.3, 0, -0.43)
    )
    roles = {}
    for i in range(9):
        body = spec.worldbody.add_body(name=f"thing{i}", pos=rng.uniform(-0.5, 0.5, 3), quat=_turn(rng))
        roles[body.name] = ("robot", "object", "background")[i % 3]
        if roles[body.name] != "background":
            body.add_freejoint()
        child = body.add_body(name=f"part{i}", pos=rng.uniform(-0.2, 0.2, 3))
        child.add_joint(axis=rng.normal(size=3))
        for j, owner in enumerate((body, child)):
            kind = KINDS[(i + 3 * j + i // 3) % len(KINDS)]
            fields = {"size": rng.uniform(0.03, 0.2, 3), "pos": rng.uniform(-0.1, 0.1, 3), "quat": _turn(rng)}
            if kind == "mesh":
                _lumpy_mesh(spec, f"mesh{i}_{j}", rng)
                fields["meshname"] = f"mesh{i}_{j}"
            color = (*rng.uniform(0.2, 1, 3), 1)
            owner.add_geom(type=getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}"), rgba=color, **fields)
    return World(spec, roles)


def random_camera(rng):
    """Any pinhole: off centre, skewed, of an awkward size, and often among the shapes or riding on one."""
    width, height = int(rng.integers(120, 150)), int(rng.integers(80, 110))
    direction = rng.normal(size=3) * (1, 1, 0.4)
    position = direction / np.linalg.norm(direction) * rng.choice([0.6, 1.0, 1.8])
    link = rng.choice([None, None, "thing0/part0"])
    focal = rng.uniform(50, 160)
    return Camera(
        name="eye",
        link=link,
        pose=look_at(position, rng.uniform(-0.2, 0.2, 3), up=rng.normal(size=3)),
        width=width,
        height=height,
        fx=focal,
        fy=focal * rng.uniform(0.8, 1.2),
        cx=width * rng.uniform(0.3, 0.7),
        cy=height * rng.uniform(0.3, 0.7),
        skew=rng.uniform(-5, 5),
        near=rng.choice([0.01, 0.3, 0.5]),
    )


def _turn(rng):
    return Rotation.random(rng=rng).as_quat(scalar_first=True)
