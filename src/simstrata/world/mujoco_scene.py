"""Converts a compiled MuJoCo model to a `Scene`."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import mujoco
import numpy as np

from simstrata.assets.mjcf.geoms import GeomReader, collision_mask
from simstrata.geometry.pinhole import focal_length
from simstrata.geometry.poses import Array, as_pose, as_vector
from simstrata.scene import Camera, Entity, Environment, Joint, Light, Link, Role, Scene
from simstrata.utils.errors import InputError, unknown_name_error

_FIXED = mujoco.mjtCamLight.mjCAMLIGHT_FIXED


@dataclass(frozen=True)
class EntityIdentity:
    """The entity name, role and class of a top-level body. Fields left as None are inferred."""

    name: str | None = None
    role: Role | None = None
    category: str | None = None


@dataclass(frozen=True)
class SceneMapping:
    """A scene, with the mapping from its links and joints to the MuJoCo model's ids."""

    scene: Scene
    link_bodies: Array
    """The MuJoCo body id of each link."""
    geom_links: Array
    """The link id of each geom."""
    joints: Array
    """The MuJoCo joint id of each of the scene's joints."""


def scene_from_mujoco(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    identities: Mapping[str, EntityIdentity],
    skipped: range = range(0),
) -> SceneMapping:
    """Convert a model to a scene at the pose in `data`, which must have up-to-date kinematics.

    Each top-level body is an entity, and so is each geom of the world body. Unless `identities` says
    otherwise under its name, an entity with an actuator is a robot, any other that can move is an
    object, and the rest are background. `skipped` are hidden geoms of the world body to leave out.
    """
    if model.nflex or model.nskin:
        raise InputError("The model has flexes or skins. Only rigid bodies can be recorded and drawn.")
    entities: list[Entity] = []
    links: list[Link] = []
    link_bodies: list[int] = []
    geom_links = np.zeros(model.ngeom, dtype=np.int32)
    body_links: dict[int, str] = {}
    moving = (model.body_weldid > 0) | (model.body_mocapid[model.body_rootid] >= 0)
    actuated = _actuated_roots(model)
    solid = collision_mask(model)
    solid[[*model.pair_geom1, *model.pair_geom2]] = True

    parts = list(_top_level_parts(model, skipped))
    for key in identities.keys() - {key for key, _, _ in parts}:
        raise unknown_name_error("top-level body or world geom", key, (key for key, _, _ in parts))
    for key, bodies, geom in parts:
        identity = identities.get(key, EntityIdentity())
        name = identity.name or key.replace("/", "_")
        guess: Role = "robot" if bodies[0] in actuated else "object" if moving[bodies].any() else "background"
        fields = {"id": len(entities) + 1, "name": name, "class": identity.category or name}
        entities.append(Entity.model_validate(fields | {"role": identity.role or guess}))
        for body in bodies:
            own_name = _own_name(model.body(body).name or f"body_{body}", name) if body else name
            pose = as_pose([*data.xpos[body], *data.xquat[body]])
            geoms = model.geom_bodyid == body if body else geom
            link = Link(
                id=len(links) + 1,
                name=f"{name}/{own_name}",
                entity=name,
                pose=pose,
                moving=moving[body],
                solid=solid[geoms].any(),
            )
            links.append(link)
            link_bodies.append(body)
            geom_links[geoms] = link.id
            if body:
                body_links[body] = link.name

    reader = GeomReader(model)
    joints = np.flatnonzero(
        np.isin(model.jnt_type, [int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE)])
    )
    scene = Scene(
        entities=tuple(entities),
        links=tuple(links),
        shapes=tuple(
            reader.shape(g, links[geom_links[g] - 1].name)
            for g in range(model.ngeom)
            if g not in skipped and reader.is_visible(g)
        ),
        joints=tuple(_joint(model, j, body_links[model.jnt_bodyid[j]]) for j in joints.tolist()),
        cameras=tuple(_cameras(model, body_links)),
        lights=tuple(_lights(model, data, body_links)),
        environment=_environment(model, reader),
    )
    return SceneMapping(scene, np.array(link_bodies, dtype=np.intp), geom_links, joints)


def _own_name(name: str, entity: str) -> str:
    return name.removeprefix(f"{entity}/").replace("/", "_")


def _top_level_parts(model: mujoco.MjModel, skipped: range) -> Iterator[tuple[str, list[int], int]]:
    """Yield (name, bodies, -1) for each top-level body, then (name, [0], geom) for each world geom."""
    trees: dict[int, list[int]] = {}
    for body in range(1, model.nbody):
        trees.setdefault(int(model.body_rootid[body]), []).append(body)
    names = [model.body(root).name or f"body_{root}" for root in trees]
    yield from ((name, bodies, -1) for name, bodies in zip(names, trees.values(), strict=True))
    for geom in np.setdiff1d(np.flatnonzero(model.geom_bodyid == 0), skipped).tolist():
        name = model.geom(geom).name
        yield (name if name and name not in names else f"geom_{geom}"), [0], geom


def _actuated_roots(model: mujoco.MjModel) -> set[int]:
    bodies: list[int] = []
    for kind, target in zip(
        map(mujoco.mjtTrn, model.actuator_trntype), model.actuator_trnid[:, 0], strict=True
    ):
        if kind in (mujoco.mjtTrn.mjTRN_JOINT, mujoco.mjtTrn.mjTRN_JOINTINPARENT):
            bodies.append(model.jnt_bodyid[target])
        elif kind in (mujoco.mjtTrn.mjTRN_SITE, mujoco.mjtTrn.mjTRN_SLIDERCRANK):
            bodies.append(model.site_bodyid[target])
        elif kind == mujoco.mjtTrn.mjTRN_BODY:
            bodies.append(target)
        elif kind == mujoco.mjtTrn.mjTRN_TENDON:
            owners = {
                int(mujoco.mjtWrap.mjWRAP_JOINT): model.jnt_bodyid,
                int(mujoco.mjtWrap.mjWRAP_SITE): model.site_bodyid,
            }
            wraps = range(model.tendon_adr[target], model.tendon_adr[target] + model.tendon_num[target])
            bodies += [
                owners[model.wrap_type[w]][model.wrap_objid[w]] for w in wraps if model.wrap_type[w] in owners
            ]
    return set(model.body_rootid[bodies].tolist()) - {0}


def _joint(model: mujoco.MjModel, joint: int, link: str) -> Joint:
    entity = link.partition("/")[0]
    return Joint(
        name=f"{entity}/{_own_name(model.joint(joint).name or f'joint_{joint}', entity)}",
        kind="hinge" if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_HINGE else "slide",
        link=link,
        limits=tuple(model.jnt_range[joint]) if model.jnt_limited[joint] else None,
        axis=tuple(model.jnt_axis[joint]),
        anchor=tuple(model.jnt_pos[joint]),
    )


def _cameras(model: mujoco.MjModel, body_links: dict[int, str]) -> Iterator[Camera]:
    for index in range(model.ncam):
        given = model.camera(index).name or f"camera_{index}"
        name = "".join(c if c.isalnum() or c == "_" else "_" for c in given)
        pinhole = model.cam_projection[index] == mujoco.mjtProjection.mjPROJ_PERSPECTIVE
        if model.cam_mode[index] != _FIXED or not pinhole or model.cam_distortion[index].any():
            warnings.warn(f"Camera {given!r} is left out: it is not a rigidly mounted pinhole.", stacklevel=2)
            continue
        width, height = (
            model.cam_resolution[index].tolist() if model.cam_resolution[index].min() > 1 else (640, 480)
        )
        fx = fy = focal_length(math.radians(model.cam_fovy[index]), height)
        shift_x = shift_y = 0.0
        if model.cam_sensorsize[index].all():
            per_metre = np.tile((width, height) / model.cam_sensorsize[index], 2)
            fx, fy, shift_x, shift_y = (model.cam_intrinsic[index] * per_metre).tolist()
        w, x, y, z = model.cam_quat[index]  # MuJoCo looks along -z with y up: half a turn about x from ours.
        yield Camera(
            name=name,
            link=body_links.get(model.cam_bodyid[index]),
            pose=as_pose([*model.cam_pos[index], -x, w, z, -y]),
            width=width,
            height=height,
            fx=fx,
            fy=fy,
            cx=(width - 1) / 2 - shift_x,
            cy=(height - 1) / 2 - shift_y,
        )


def _lights(model: mujoco.MjModel, data: mujoco.MjData, body_links: dict[int, str]) -> Iterator[Light]:
    headlight = model.vis.headlight
    if headlight.active and headlight.diffuse.any():
        yield Light(kind="headlight", color=as_vector(headlight.diffuse), highlight=0.3, casts_shadow=False)
    for index in np.flatnonzero(model.light_active):
        kind = mujoco.mjtLightType(model.light_type[index]).name.removeprefix("mjLIGHT_").lower()
        if kind == "image":
            warnings.warn(
                "An image light is left out: only spot, point and directional ones shine.", stacklevel=2
            )
            continue
        mounted = model.light_mode[index] == _FIXED  # One that tracks a body stays where it began.
        yield Light.model_validate(
            {
                "kind": kind,
                "link": body_links.get(model.light_bodyid[index]) if mounted else None,
                "position": as_vector((model.light_pos if mounted else data.light_xpos)[index]),
                "direction": as_vector((model.light_dir if mounted else data.light_xdir)[index]),
                "color": as_vector(model.light_diffuse[index]),
                "highlight": float(model.light_specular[index].mean() / 0.3),
                "attenuation": as_vector(model.light_attenuation[index]),
                "cutoff": math.radians(model.light_cutoff[index]),
                "exponent": float(model.light_exponent[index]),
                "radius": float(model.light_bulbradius[index]),
                "casts_shadow": bool(model.light_castshadow[index]),
            }
        )


def _environment(model: mujoco.MjModel, reader: GeomReader) -> Environment:
    """Convert the sky and ambient light. Ambient is made stronger from above, so unlit shapes show form."""
    headlight = model.vis.headlight
    ambient = (
        model.light_ambient[model.light_active.astype(bool)].sum(0) + headlight.active * headlight.ambient
    )
    skies = np.flatnonzero(model.tex_type == int(mujoco.mjtTexture.mjTEXTURE_SKYBOX))
    return Environment(
        ambient_up=as_vector(ambient * (1.25, 1.28, 1.35)),
        ambient_down=as_vector(ambient * (0.7, 0.62, 0.52)),
        sky=reader.texture(int(skies[0])) if len(skies) else None,
    )
