"""Drafts a mobile robot's YAML file from its model's measurements and part names."""

import re
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
import yaml

from simstrata.assets.mjcf.geoms import GeomReader
from simstrata.assets.mobile.gaits import GAITS
from simstrata.assets.mobile.loader import CHASE, make_floating_base
from simstrata.assets.mobile.robot_file import SENSOR_FROM_CAMERA
from simstrata.geometry.poses import Array, from_matrix, invert, to_matrix
from simstrata.geometry.primitives import primitive_mesh

_WORDS = {
    "camera": r"(^|_)cam(era)?($|_|\d)",
    "lidar": r"lidar|laser|velodyne|scan",
    "imu": r"(^|_)imu|imusensor",
}
_SENSED = {mujoco.mjtSensor.mjSENS_GYRO: "imu", mujoco.mjtSensor.mjSENS_ACCELEROMETER: "imu"}
_MUJOCO_FROM_CAMERA = np.diag([1.0, -1.0, -1.0, 1.0])


@dataclass(frozen=True)
class RobotDraft:
    """A drafted robot file, with notes for the user."""

    settings: dict[str, Any]
    sensors: dict[str, dict[str, Any]]
    """The sensors found in the model, without any guessed camera."""
    notes: list[str]
    """What the user should check."""

    @property
    def text(self) -> str:
        """The draft as YAML, with the notes as leading comments."""
        body = yaml.safe_dump(
            self.settings, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110
        )
        return "".join(f"# {note}\n" for note in self.notes) + body


def draft_robot(spec: mujoco.MjSpec, model_file: str) -> RobotDraft:
    """Infer a robot's drive, size and sensors from its model. This modifies `spec`."""
    sensors = _sensors(spec)
    model = make_floating_base(spec).compile()
    data = mujoco.MjData(model)
    reader = GeomReader(model)
    mujoco.mj_kinematics(model, data)
    points = {geom: _points(reader, data, geom) for geom in range(model.ngeom)}
    whole = np.concatenate([np.zeros((1, 3)), *points.values()])
    floor = whole[:, 2].min()
    reach = np.hypot(whole[:, 0], whole[:, 1]).max()
    height = whole[:, 2].max() - floor
    notes = ["The robot drives along its root's x, with z up."]
    gait = next(
        (n for n, g in GAITS.items() if all(spec.joint(joint) is not None for joint in g.joints)), None
    )
    drive: dict[str, Any] = (
        {"gait": gait, "physics_rate": 450} if gait else {"wheels": _wheels(model, data, points, floor)}
    )
    if not gait and not drive["wheels"]:
        notes.append("No pair of wheels that turn about y was found. Fill in `wheels`.")
        drive = {"wheels": {"left": "JOINT", "right": "JOINT", "radius": 0.1, "track": 0.4}}
    rig = dict(sensors)
    if not any(entry["type"] == "camera" for entry in sensors.values()):
        notes.append("The model has no camera, so `front` is a guess.")
        rig = {
            "front": {
                "type": "camera",
                "position": _rounded([whole[:, 0].max() + 0.01, 0, floor + 0.8 * height]),
            }
        } | rig
    behind, above = _rounded([4 * reach + height, 2 * reach + height], 2)
    settings = {"model": model_file} | drive | {
        "radius": round(float(1.1 * reach + 0.03), 2),
        "height_band": _rounded([0.05, max(height + 0.1, 0.15)], 2),
        "max_speed": round(float(min(max(2 * reach, 0.2), 1.0)), 2),
        "chase": {"behind": behind, "height": above},
        "sensors": rig,
    }  # fmt: skip
    return RobotDraft(settings, sensors, notes)


def _rounded(values: Any, digits: int = 4) -> list[float]:
    return [round(float(value), digits) + 0.0 for value in values]


def _points(reader: GeomReader, data: mujoco.MjData, geom: int) -> Array:
    shape = reader.shape(geom, "")
    mesh, scale = (shape.mesh, shape.size) if shape.mesh else primitive_mesh(shape.kind, shape.size)
    points: Array = (mesh.vertices * scale) @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]
    return points


def _wheels(
    model: mujoco.MjModel, data: mujoco.MjData, points: dict[int, Array], floor: float
) -> dict[str, Any] | None:
    """Find the drive wheels: the largest unlimited hinges about y that touch the floor and do not swivel."""
    found = []
    for joint in np.flatnonzero(
        (model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)) & (model.jnt_limited == 0)
    ):
        body = model.jnt_bodyid[joint]
        own = [points[geom] for geom in points if model.body_weldid[model.geom_bodyid[geom]] == body]
        if own and abs(data.xaxis[joint, 1]) > 0.9 and model.body_weldid[model.body_parentid[body]] == 1:
            low, high = np.concatenate(own).min(0), np.concatenate(own).max(0)
            if low[2] - floor < (radius := (high[2] - low[2]) / 2) / 2:
                found.append((model.joint(joint).name, (low[1] + high[1]) / 2, radius))
    largest = max((radius for *_, radius in found), default=0.0)
    left, right = ({n: y for n, y, r in found if r > 0.9 * largest and y * side > 0} for side in (1, -1))
    if not (left and right):
        return None
    radius, track = _rounded([largest, np.mean([*left.values()]) - np.mean([*right.values()])])
    return {"left": list(left), "right": list(right), "radius": radius, "track": track}


def _sensors(spec: mujoco.MjSpec) -> dict[str, dict[str, Any]]:
    """Find sensors: cameras, the sites of inertial sensors, and sites and links named like sensors."""
    model = spec.compile()
    sensors = dict[str, dict[str, Any]]()

    def add(name: str, kind: str, body: int, frame: Array, **more: Any) -> None:
        from scipy.spatial.transform import Rotation

        angles = Rotation.from_quat(from_matrix(frame)[3:], scalar_first=True).as_euler(
            "xyz", True, suppress_warnings=True
        )
        name = re.sub(r"^\W|[^\w.+-]", "_", name)[:80] or kind
        place = {
            "link": model.body(body).name,
            "position": _rounded(frame[:3, 3]),
            "rpy_degrees": _rounded(angles, 2),
        }
        if body:
            sensors[f"{name}_{len(sensors)}" if name in (*sensors, CHASE) else name] = (
                {"type": kind} | place | more
            )

    for camera in map(model.camera, range(model.ncam)):
        frame = (
            to_matrix([*camera.pos, *camera.quat])
            @ _MUJOCO_FROM_CAMERA
            @ invert(to_matrix(SENSOR_FROM_CAMERA))
        )
        add(camera.name, "camera", camera.bodyid[0], frame, fov_degrees=round(float(camera.fovy[0]), 2))
    inertial = {
        model.sensor_objid[i]
        for i in range(model.nsensor)
        if mujoco.mjtSensor(model.sensor_type[i]) in _SENSED
    }
    for site in map(model.site, range(model.nsite)):
        if kind := "imu" if site.id in inertial else _kind(site.name):
            add(site.name, kind, site.bodyid[0], to_matrix([*site.pos, *site.quat]))
    for body in map(model.body, range(1, model.nbody)):
        kind = None if "optical" in body.name.lower() else _kind(body.name)
        if kind and not any((s["type"], s["link"]) == (kind, body.name) for s in sensors.values()):
            add(body.name.removesuffix("_link"), kind, body.id, np.eye(4))
    return sensors


def _kind(name: str) -> str | None:
    return next((kind for kind, pattern in _WORDS.items() if re.search(pattern, name.lower())), None)
