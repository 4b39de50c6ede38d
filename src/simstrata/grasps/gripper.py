"""An arm's gripper on its own, in the tool frame."""

from functools import cache

import mujoco
import numpy as np
from scipy.spatial import ConvexHull

from simstrata.assets.arm_parts import geom_points, solid_geoms, transformed
from simstrata.assets.arms import ArmModel
from simstrata.assets.geoms import GeomReader
from simstrata.geometry.poses import Array, as_pose, from_matrix, invert, to_matrix, upright
from simstrata.scene import Shape

PARTS = {"hand": 0.0, "left_finger": 0.5, "right_finger": -0.5}
"""Each rigid part, and how far it moves along y for each metre of opening."""


class Gripper:
    """The fingers, the hand, and whatever else the arm's last joint carries."""

    def __init__(self, arm: ArmModel) -> None:
        self.arm = arm
        spec = arm.prefab.spec.copy()
        for joint, actuator in zip(arm.joints, arm.actuators, strict=True):
            spec.delete(spec.actuator(actuator))
            spec.delete(spec.joint(joint))
        model = arm.prefab.spec.copy().compile()
        data = mujoco.MjData(model)
        for joint in arm.finger_joints:
            data.joint(joint).qpos = 0.0
        mujoco.mj_kinematics(model, data)
        poses = to_matrix(np.concatenate([data.xpos, data.xquat], axis=1))
        tool_from_base = invert(poses[model.body(arm.hand).id] @ to_matrix(arm.hand_from_tool))
        poses = tool_from_base @ poses

        groups = {int(model.body(arm.hand).weldid[0]): "hand"}
        for joint in arm.finger_joints:
            opens = tool_from_base[1, :3] @ data.joint(joint).xaxis
            groups[int(model.joint(joint).bodyid[0])] = "left_finger" if opens > 0 else "right_finger"
        for body in spec.bodies[1:]:
            if model.body(body.name).weldid[0] not in groups:
                for geom in body.geoms:
                    geom.contype = geom.conaffinity = 0
        self._spec, self._mount = spec, from_matrix(tool_from_base)

        self.hulls: dict[str, list[Array]] = {}
        """By part, the vertices of each collision shape while the gripper is closed."""
        for group, part in groups.items():
            clouds = [
                transformed(poses[model.geom_bodyid[g]], geom_points(model, g))
                for g in solid_geoms(model, group)
            ]
            self.hulls[part] = [cloud[ConvexHull(cloud).vertices] for cloud in clouds]
        reader = GeomReader(model)
        drawn = [
            reader.shape(g, model.body(model.geom_bodyid[g]).name)
            for g in range(model.ngeom)
            if reader.is_visible(g)
        ]
        self.shapes: tuple[Shape, ...] = tuple(
            shape.changed(
                link=groups[group], pose=as_pose(from_matrix(poses[body.id] @ to_matrix(shape.pose)))
            )
            for shape in (*arm.prefab.shapes, *drawn)
            if (group := (body := model.body(shape.link)).weldid[0]) in groups
        )
        """What is drawn, likewise. Each shape's `link` is its part."""

        finger = np.concatenate(self.hulls["left_finger"])
        self.tip = float(finger[:, 2].max())
        """How far the fingers reach past the tool frame."""
        end = finger[finger[:, 2] > self.tip - 0.02]
        self.half_width = float(np.abs(end[:, 0]).max())
        """Of a fingertip, along x."""
        self.thickness = float(end[:, 1].max())
        """Of a fingertip, along y."""
        self.pad_length = float(np.clip(2 * self.half_width, 0.008, 0.018))
        boxes = [(hull.min(0), hull.max(0)) for hull in self.hulls["hand"]]
        self.hand_boxes = np.array(sorted(boxes, key=lambda box: -box[1][2]))
        """(n, 2, 3): the box around each of the hand's collision shapes, the foremost first."""
        self.friction = float(model.geom_friction[solid_geoms(model, model.body(arm.fingers[0]).id), 0].max())
        outlines = [np.concatenate(self.hulls[part]) for part in PARTS]
        self._outlines = [points[ConvexHull(points).vertices] for points in outlines]

    def attach(self, spec: mujoco.MjSpec) -> None:
        """Fix the gripper in a world, with the tool frame at the origin. Its names start with `gripper/`."""
        frame = spec.worldbody.add_frame(pos=self._mount[:3], quat=self._mount[3:])
        spec.attach(self._spec.copy(), prefix="gripper/", frame=frame)

    def part_poses(self, opening: float) -> Array:
        """(3, 4, 4): tool_from_part."""
        return to_matrix([upright((0, share * opening, 0)) for share in PARTS.values()])

    def reach(self, directions: Array, opening: float | Array) -> Array:
        """How far the gripper extends along directions (..., 3) of the tool frame."""
        reaches = [
            (directions @ points.T).max(-1) + share * opening * directions[..., 1]
            for points, share in zip(self._outlines, PARTS.values(), strict=True)
        ]
        farthest: Array = np.max(reaches, axis=0)
        return farthest


@cache
def gripper_of(arm: ArmModel) -> Gripper:
    return Gripper(arm)
