"""Articulated and special-purpose task objects, and a goal marker. Sizes are in metres."""

import math
from functools import lru_cache

import mujoco
import numpy as np

from simstrata.assets.objects.builtin.geometry import loft, sweep
from simstrata.assets.textures import foam
from simstrata.geometry.mesh import Mesh
from simstrata.geometry.poses import Pose, Vector, upright
from simstrata.scene import Material, Shape
from simstrata.world.rooms import add_box
from simstrata.world.world import World

_BOX = mujoco.mjtGeom.mjGEOM_BOX
_CYLINDER = mujoco.mjtGeom.mjGEOM_CYLINDER

STROKE = 0.16
"""The drawer's travel."""
HANDLE = (STROKE / 2 + 0.045, 0.0, 0.085)
"""The centre of the handle's vertical bar, in the drawer's frame."""
LID_OPEN = math.radians(115)
NUT_THICKNESS = 0.02
NUT_HANDLE = (0.0505, 0.03175)


def add_cabinet(world: World, name: str, pose: Pose, size: Vector, color: Vector) -> None:
    """Add a fixed cabinet at `pose`, with a drawer that opens along its +x.

    The link `drawer` has its origin under the middle of the part that comes out, and is closed at 0.
    """
    x, y, top = (size[0] / 2, size[1] / 2, size[2])
    wall = 0.01
    body = world.add_entity(name, "object", pose, "cabinet", fixed=True)
    paint = world.add_material(color, roughness=0.45)
    pale = world.add_material((0.8, 0.7, 0.55), roughness=0.6)
    steel = world.add_material((0.75, 0.75, 0.78), roughness=0.3, metallic=0.6)
    add_box(body, (-x, -y, 0), (x, y, wall), paint)
    add_box(body, (-x, -y, top - wall), (x, y, top), paint)
    add_box(body, (-x, wall - y, wall), (wall - x, y - wall, top - wall), paint)
    for side in (-1, 1):
        add_box(body, (-x, side * (y - wall), wall), (x, side * y, top - wall), paint)

    front = STROKE / 2
    inner = y - wall - 0.002
    drawer = body.add_body(name=f"{name}/drawer", pos=(x - front, 0, 0))
    drawer.add_joint(
        name=f"{name}/slide",
        type=mujoco.mjtJoint.mjJNT_SLIDE,
        axis=(1, 0, 0),
        range=(0, STROKE + 0.005),
        frictionloss=0.6,
        damping=4.0,
        armature=0.5,
    )
    back = front - 2 * x + wall + 0.004
    floor = wall + 0.002
    add_box(drawer, (back, -inner, floor), (front, inner, floor + 0.008), pale, density=400)
    add_box(drawer, (back, -inner, floor + 0.008), (back + 0.006, inner, 0.065), pale, density=400)
    for side in (-1, 1):
        add_box(
            drawer,
            (back + 0.006, side * (inner - 0.006), floor + 0.008),
            (front, side * inner, 0.065),
            pale,
            density=400,
        )
    add_box(drawer, (front + 0.001, -y, 0.004), (front + 0.012, y, top - 0.003), paint, density=400)
    reach, _, height = HANDLE
    add_box(drawer, (reach - 0.006, -0.006, height - 0.033), (reach + 0.006, 0.006, height + 0.033), steel)
    for z in (height - 0.028, height + 0.028):
        add_box(drawer, (front + 0.012, -0.004, z - 0.004), (reach - 0.006, 0.004, z + 0.004), steel)


def add_hinged_jar(world: World, name: str, pose: Pose, size: Vector, color: Vector) -> None:
    """Add a jar centred on `pose`. Its link `lid` is hinged on the +x side, and starts open."""
    radius = size[0] / 2
    half = size[2] / 2
    body = world.add_entity(name, "object", pose, "jar")
    glaze = world.add_material(color, roughness=0.22)
    dark = world.add_material((0.1, 0.09, 0.08), roughness=0.9)
    steel = world.add_material((0.75, 0.75, 0.78), roughness=0.3, metallic=0.6)
    cream = world.add_material((0.88, 0.85, 0.78), roughness=0.3)
    body.add_geom(type=_CYLINDER, size=(radius, half, 0), material=glaze, mass=0.45, condim=4)
    drawn = {"type": _CYLINDER, "contype": 0, "conaffinity": 0, "mass": 0}
    body.add_geom(size=(radius - 0.004, 0.0002, 0), pos=(0, 0, half), material=dark, **drawn)
    body.add_geom(size=(radius + 0.0004, 0.003, 0), pos=(0, 0, half - 0.008), material=steel, **drawn)
    body.add_geom(size=(0.004, 0.009, 0), pos=(radius, 0, half), zaxis=(0, 1, 0), material=steel, **drawn)
    quaternion = (math.cos(LID_OPEN / 2), 0, math.sin(LID_OPEN / 2), 0)
    lid = body.add_body(name=f"{name}/lid", pos=(radius, 0, half), quat=quaternion)
    lid.add_joint(
        name=f"{name}/hinge", axis=(0, 1, 0), ref=LID_OPEN, range=(0, LID_OPEN), damping=0.0012, armature=2e-5
    )
    lid.add_geom(type=_CYLINDER, size=(radius, 0.003, 0), pos=(-radius, 0, 0.0035), material=cream, mass=0.02)


def add_sponge(world: World, name: str, pose: Pose, size: Vector, color: Vector) -> None:
    """Add a sponge with a soft, slippery underside, so that a stiff arm can wipe without dragging a dish."""
    half = np.divide(size, 2)
    pad = 0.008
    body = world.add_entity(name, "object", pose, "sponge")
    soft = world.add_material(color, foam((1.0, 1.0, 1.0)), roughness=1.0)
    scourer = world.add_material((0.12, 0.35, 0.2), roughness=1.0)
    add_box(body, -half + (0, 0, pad), half, soft, mass=0.02, condim=4)
    add_box(
        body,
        -half,
        (*half[:2], pad - half[2]),
        scourer,
        mass=0.004,
        priority=1,
        friction=(0.35, 0.005, 0),
        solref=(0.02, 1),
        solimp=(0.7, 0.9, 0.003, 0.5, 2),
    )


def add_square_nut(world: World, name: str, pose: Pose) -> None:
    """Add a square nut centred on `pose`, with a handle along its +x."""
    body = world.add_entity(name, "object", pose, "nut")
    paint = world.add_material((0.15, 0.3, 0.62))
    outer = 0.0875 / 2
    inner = 0.0455 / 2
    z = NUT_THICKNESS / 2
    solid = {"density": 700, "condim": 4}
    for side in (-1, 1):
        add_box(body, (-outer, side * inner, -z), (outer, side * outer, z), paint, **solid)
        add_box(body, (side * inner, -inner, -z), (side * outer, inner, z), paint, **solid)
    end = 0.054 + NUT_HANDLE[0] / 2
    y = NUT_HANDLE[1] / 2
    add_box(body, (outer, -y, -z), (end, y, z), paint, **solid)


def add_square_peg(world: World, name: str, foot: Vector, yaw: float) -> None:
    """Add a fixed peg, 13 cm tall. Its origin is 3 cm above its foot, as in MimicGen's demonstrations."""
    pose = upright((foot[0], foot[1], foot[2] + 0.03), yaw)
    body = world.add_entity(name, "object", pose, "peg", fixed=True)
    brass = world.add_material((0.8, 0.62, 0.25), roughness=0.35, metallic=0.5)
    add_box(body, (-0.016, -0.016, -0.03), (0.016, 0.016, 0.1), brass)


@lru_cache(maxsize=1)
def _ring() -> Mesh:
    turns = np.linspace(0, math.tau, 49)
    return loft(sweep(np.column_stack([np.cos(turns), np.sin(turns), 0 * turns]), 0.07, 8, (0, 0, 1)))


def add_goal_sphere(world: World, name: str, centre: Vector, radius: float) -> None:
    """Mark a goal with three thin, non-colliding rings. A solid ball would hide the object at the goal."""
    world.add_entity(name, "background", upright(centre), "goal")
    green = Material(color=(0.15, 0.8, 0.3), emission=0.35)
    half = math.sqrt(0.5)
    turns = (1.0, 0.0, 0.0, 0.0), (half, half, 0.0, 0.0), (half, 0.0, half, 0.0)
    ring = Shape(link="", kind="mesh", mesh=_ring(), size=(radius,) * 3, material=green, casts_shadow=False)
    world.add_shapes(name, [ring.changed(pose=(0, 0, 0, *quaternion)) for quaternion in turns])
