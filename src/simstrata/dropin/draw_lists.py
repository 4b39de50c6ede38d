"""Converts an `MjvScene` to a `DrawList`, by the rules of MuJoCo's classic renderer."""

import math

import mujoco
import numpy as np

from simstrata.dropin.parts import Parts
from simstrata.geometry.poses import Array
from simstrata.render.classic.layout import BACK, BOTH, LIGHT
from simstrata.render.classic.painter import DrawList, Mirror
from simstrata.render.classic.shadows import ShadowSettings
from simstrata.render.classic.views import View, look
from simstrata.utils.errors import InputError

FLAGS = {
    name.removeprefix("mjRND_").lower(): int(flag) for name, flag in mujoco.mjtRndFlag.__members__.items()
}
"""The index in `MjvScene.flags` of each effect."""

OPAQUE = 0.995
SKY_DISTANCE = 0.7
"""The sky's radius, as a fraction of the distance to the far plane."""

_DECOR = int(mujoco.mjtCatBit.mjCAT_DECOR)
_NO_PARTS = np.zeros(0, dtype=np.int64)
_NO_FOG = np.zeros(0, dtype=np.float32)


def intrinsics_of(camera: mujoco.MjvGLCamera, height: int, width: int) -> Array:
    """Return fx, fy, cx and cy, with pixel centres at integers."""
    tall = camera.frustum_top - camera.frustum_bottom
    if camera.frustum_near <= 0 or tall <= 0:
        raise InputError("The scene has no camera. Call update_scene first.")
    wide = 2 * camera.frustum_width or tall * width / height
    distance = 1 if camera.orthographic else camera.frustum_near
    cx = (0.5 - camera.frustum_center / wide) * width - 0.5
    cy = camera.frustum_top / tall * height - 0.5
    return np.array([distance * width / wide, distance * height / tall, cx, cy])


def view_of(scene: mujoco.MjvScene, height: int, width: int) -> View:
    """Return the scene's view, from between its two eyes."""
    if scene.stereo or scene.enabletransform:
        raise InputError(f"scene.{'stereo' if scene.stereo else 'enabletransform'} is not supported.")
    camera = mujoco.mjv_averageCamera(*scene.camera)
    intrinsics = intrinsics_of(camera, height, width)
    eye, forward, up = np.array([camera.pos, camera.forward, camera.up], dtype=np.float64)
    return look(
        eye, forward, up, intrinsics, camera.frustum_near, camera.frustum_far, bool(camera.orthographic)
    )


def posed(scene: mujoco.MjvScene, geoms: Array, parts: Parts, view: View) -> Array:
    """Return the parts' rows with their poses, and with the faces that the camera sees."""
    rows = parts.rows.copy()
    poses = rows["world_from_mesh"][:-2]
    turns = geoms["mat"][parts.geoms]
    poses[..., :3] = turns * parts.scales[:, None]
    poses[..., 3] = geoms["pos"][parts.geoms] + turns[..., 2] * parts.heights[:, None]
    poses[parts.deforms] = np.eye(3, 4)
    is_behind = ((view.eye - poses[..., 3]) * turns[..., 2]).sum(1) < 0
    is_faint = is_behind & (parts.kinds == "plane")
    rows["faces"][:-2][is_faint] = BACK
    rows["rgba"][:-2][is_faint, 3] *= 0.3
    if not scene.flags[FLAGS["cull_face"]]:
        rows["faces"] = BOTH
    return rows


def draw_list(
    model: mujoco.MjModel, scene: mujoco.MjvScene, geoms: Array, parts: Parts, view: View
) -> DrawList:
    """Return what the scene's colour image shows."""
    _refuse_overlays(scene, geoms)
    flags = dict(zip(FLAGS, scene.flags.tolist(), strict=False))
    rows = posed(scene, geoms, parts, view)
    is_opaque = rows["rgba"][:-2, 3] >= OPAQUE
    order = np.flatnonzero(~is_opaque)
    if len(order):
        order = order[np.argsort(_distances(geoms, parts, order, view), kind="stable")]
        order = order if flags["additive"] else np.concatenate([order, order[::-1]])
    is_flat = (parts.kinds == "plane") | (parts.kinds == "box")
    mirrors = np.flatnonzero(is_opaque & is_flat & (geoms["reflectance"][parts.geoms] > 0))[:1]
    is_opaque[mirrors] = False
    casts = geoms["category"] != _DECOR
    if "castshadow" in geoms.dtype.fields:
        casts &= geoms["castshadow"] > 0
    has_sky = flags["skybox"] and rows["packet_count"][-2] > 0
    rows["world_from_mesh"][-2, :, :3] = np.eye(3) * SKY_DISTANCE * view.far
    rows["world_from_mesh"][-2, :, 3] = view.eye
    visual = model.vis
    shadows = None
    if flags["shadow"] and visual.quality.shadowsize > 2:
        reach = model.stat.extent * visual.map.shadowclip
        shadows = ShadowSettings(visual.quality.shadowsize, reach, visual.map.shadowscale)
    return DrawList(
        view=view,
        parts=rows,
        opaque=np.concatenate([mirrors, np.flatnonzero(is_opaque)]),
        transparent=order,
        casters=np.flatnonzero(casts[parts.geoms] & ~rows["is_unlit"][:-2]),
        sky=np.array([len(rows) - 2]) if has_sky else _NO_PARTS,
        haze=_place_haze(geoms, parts, rows, view) if has_sky and flags["haze"] else _NO_PARTS,
        lights=_lights(scene),
        shadows=shadows,
        mirror=_mirror(geoms, parts, rows, int(mirrors[0]), view)
        if len(mirrors) and flags["reflection"]
        else None,
        fog=_fog(model, view) if flags["fog"] else _NO_FOG,
        is_additive=bool(flags["additive"]),
        samples=4 if visual.quality.offsamples > 0 else 1,
    )


def _refuse_overlays(scene: mujoco.MjvScene, geoms: Array) -> None:
    for name in ("wireframe", "depth"):
        if name in FLAGS and scene.flags[FLAGS[name]]:
            raise InputError(f"The flag mjRND_{name.upper()} is not supported.")
    if scene.framewidth:
        raise InputError("scene.framewidth is not supported.")
    if geoms["label"].any():
        label = scene.geoms[geoms["label"].argmax()].label
        raise InputError(
            f"Text labels such as {label!r} cannot be drawn. Set scene_option.label to mjLABEL_NONE."
        )


def _distances(geoms: Array, parts: Parts, chosen: Array, view: View) -> Array:
    """Return the distances from the camera to the geoms' bounding spheres, by which they are sorted."""
    own = geoms[parts.geoms[chosen]]
    kinds = parts.kinds[chosen]
    size = own["size"]
    radii = np.where(kinds == "box", np.sqrt((size * size).sum(1)), size.max(1))
    radii = np.where(kinds == "capsule", size[:, 0] + size[:, 2], radii)
    radii = np.where(kinds == "cylinder", np.hypot(size[:, 0], size[:, 2]), radii)
    radii = np.where(own["objtype"] == int(mujoco.mjtObj.mjOBJ_GEOM), own["modelrbound"], radii)
    return np.where(kinds == "plane", np.inf, np.linalg.norm(own["pos"] - view.eye, axis=1) - radii)


def _mirror(geoms: Array, parts: Parts, rows: Array, part: int, view: View) -> Mirror | None:
    geom = geoms[parts.geoms[part]]
    normal = geom["mat"][:, 2].astype(np.float64)
    point = geom["pos"] + normal * geom["size"][2] * (parts.kinds[part] == "box")
    if (view.eye - point) @ normal < 1e-9 or (view.is_orthographic and view.matrix[3, :3] @ normal < 1e-9):
        return None
    rows["is_mirror"][part] = True
    return Mirror(part, point, normal, float(geom["reflectance"]))


def _place_haze(geoms: Array, parts: Parts, rows: Array, view: View) -> Array:
    """Stand the haze on the first infinite plane, and return it as a list of parts."""
    floors = parts.geoms[(parts.kinds == "plane") & ~geoms["size"][parts.geoms, :2].any(1)]
    if not len(floors):
        return _NO_PARTS
    turn = geoms["mat"][floors[0]]
    height = (view.eye - geoms["pos"][floors[0]]) @ turn[:, 2]
    radius = SKY_DISTANCE * view.far
    rows["world_from_mesh"][-1, :, :3] = turn * (radius, radius, height)
    rows["world_from_mesh"][-1, :, 3] = view.eye - height * turn[:, 2]
    return np.array([len(rows) - 1]) if height > 0 else _NO_PARTS


def _lights(scene: mujoco.MjvScene) -> Array:
    """Return the directional and spot lights. MuJoCo's classic renderer leaves out all others."""
    rows = []
    for light in scene.lights[: scene.nlight]:
        if hasattr(light, "directional"):
            is_directional = light.directional
        elif light.type in (
            int(mujoco.mjtLightType.mjLIGHT_DIRECTIONAL),
            int(mujoco.mjtLightType.mjLIGHT_SPOT),
        ):
            is_directional = light.type == int(mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
        else:
            continue
        direction = light.dir / (math.hypot(*light.dir.tolist()) or 1)
        colors = (light.ambient, light.diffuse, light.specular)
        cone = (light.attenuation, math.radians(light.cutoff), light.exponent)
        rows.append((light.pos, direction, *colors, *cone, is_directional, light.castshadow))
    return np.array(rows, dtype=LIGHT)


def _fog(model: mujoco.MjModel, view: View) -> Array:
    end = model.stat.extent * model.vis.map.fogend
    slope = 1 / max(end - model.stat.extent * model.vis.map.fogstart, 1e-9)
    clearness = ((end - view.far) * slope, slope, 0) if view.is_orthographic else (end * slope, 0, -slope)
    return np.array([*model.vis.rgba.fog[:3], *clearness], dtype=np.float32)
