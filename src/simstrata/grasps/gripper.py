"""An arm's gripper on its own, in the tool frame."""

from functools import cache

import mujoco
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from simstrata.assets.arms import ArmModel
from simstrata.assets.mjcf.geoms import GeomReader, collision_geoms, geom_points
from simstrata.geometry.poses import (
    Array,
    as_pose,
    from_matrix,
    invert,
    make_transform,
    to_matrix,
    transform_points,
    upright,
)
from simstrata.grasps.grasp import Grasp
from simstrata.scene import Shape

PARTS = {"hand": 0.0, "left_finger": 0.5, "right_finger": -0.5}
"""Each rigid part, and how far it moves along y for each metre of opening."""
FIXED_GAP = 0.003
"""The gap in metres between a fixed finger and the object on approach. Closing pushes the object over."""


class Gripper:
    """The geometry of an arm's gripper: the fingers, the hand, and whatever else the last joint carries."""

    def __init__(self, arm: ArmModel) -> None:
        self.arm = arm
        spec = arm.prefab.spec.copy()
        for joint, actuator in zip(arm.joints, arm.actuators, strict=True):
            spec.delete(spec.actuator(actuator))
            spec.delete(spec.joint(joint))
        for joint in (coupling.joint for coupling in arm.couplings):
            for element in (spec.equality(joint), spec.actuator(joint), spec.joint(joint)):
                spec.delete(element)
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
            opens = arm.jaw or tool_from_base[1, :3] @ data.joint(joint).xaxis > 0
            groups[int(model.joint(joint).bodyid[0])] = "left_finger" if opens else "right_finger"
        parts = {body: groups[group] for body, group in enumerate(model.body_weldid) if group in groups}
        if arm.jaw:
            parts[model.body(arm.fingers[1]).id] = "right_finger"
        self._hinge = transform_points(tool_from_base, data.joint(arm.finger_joints[0]).xanchor)
        self._shares = (0.0, 1.0, 0.0) if arm.jaw else tuple(PARTS.values())
        for body in spec.bodies[1:]:
            if model.body(body.name).id not in parts:
                for geom in body.geoms:
                    geom.contype = geom.conaffinity = 0
        self._spec = spec
        self._mount = from_matrix(tool_from_base)

        self.hulls: dict[str, list[Array]] = {part: [] for part in PARTS}
        """The vertices of each collision geom, by part, with the gripper closed."""
        for geom in (geom for group in groups for geom in collision_geoms(model, group)):
            cloud = transform_points(poses[model.geom_bodyid[geom]], geom_points(model, geom))
            self.hulls[parts[model.geom_bodyid[geom]]].append(cloud[ConvexHull(cloud).vertices])
        reader = GeomReader(model)
        drawn = [
            reader.shape(g, model.body(model.geom_bodyid[g]).name)
            for g in range(model.ngeom)
            if reader.is_visible(g)
        ]
        self.shapes: tuple[Shape, ...] = tuple(
            shape.changed(
                link=parts[body.id], pose=as_pose(from_matrix(poses[body.id] @ to_matrix(shape.pose)))
            )
            for shape in (*arm.prefab.shapes, *drawn)
            if (body := model.body(shape.link)).id in parts
        )
        """The visual shapes, with the gripper closed. Each shape's `link` is its part."""

        finger = np.concatenate(self.hulls["left_finger"])
        if arm.jaw:  # The fixed finger, mirrored about its pad.
            fixed = np.add(np.concatenate(self.hulls["right_finger"]), (0, arm.jaw.fixed_side, 0))
            finger = fixed * (1, -1, 1)
        self.tip = float(finger[:, 2].max())
        """How far the fingers reach past the tool frame."""
        end = finger[finger[:, 2] > self.tip - 0.02]
        self.half_width = float(np.abs(end[:, 0]).max())
        """Half a fingertip's width, along x."""
        self.thickness = float(end[:, 1].max())
        """A fingertip's thickness, along y."""
        self.pad_length = float(np.clip(2 * self.half_width, 0.008, 0.018))
        boxes = [(hull.min(0), hull.max(0)) for hull in self.hulls["hand"]]
        self.hand_boxes = np.array(sorted(boxes, key=lambda box: -box[1][2]))
        """The bounding boxes (n, 2, 3) of the hand's collision geoms, the foremost first."""
        self.friction = float(
            model.geom_friction[collision_geoms(model, model.body(arm.fingers[0]).id), 0].max()
        )
        outlines = [np.concatenate(self.hulls[part]) for part in PARTS]
        if arm.jaw:  # The volume that the jaw sweeps, without its travel along y.
            openings = np.linspace(0, arm.max_opening, 5)
            swung = [transform_points(self.part_poses(o)[1], outlines[1]) - (0, o, 0) for o in openings]
            outlines[1] = np.concatenate(swung)
        self._outlines = [points[ConvexHull(points).vertices] for points in outlines]

    def attach(self, spec: mujoco.MjSpec) -> None:
        """Attach the gripper to a spec, with the tool frame at the origin and names prefixed `gripper/`."""
        frame = spec.worldbody.add_frame(pos=self._mount[:3], quat=self._mount[3:])
        spec.attach(self._spec.copy(), prefix="gripper/", frame=frame)

    def part_poses(self, opening: float) -> Array:
        """Return the poses (3, 4, 4) of `PARTS` in the tool frame, at this opening."""
        poses = to_matrix([upright((0, share * opening, 0)) for share in self._shares])
        if self.arm.jaw:
            rotation = Rotation.from_rotvec((-opening / self.arm.jaw.radius, 0, 0))
            poses[1] = make_transform(rotation.as_matrix(), self._hinge - rotation.apply(self._hinge))
        return poses

    def offset(self, grasp: Grasp) -> Array:
        """Return the tool's pose (4, 4) in the grasp's frame. It shifts a fixed finger next to the object."""
        pose = np.eye(4)
        if self.arm.jaw:
            gap = min(FIXED_GAP, (grasp.opening - grasp.width) / 2)
            pose[1, 3] = self.arm.jaw.fixed_side - grasp.width / 2 - gap
        return pose

    def reach(self, directions: Array, opening: float | Array) -> Array:
        """Return how far the gripper extends along directions (..., 3) of the tool frame."""
        reaches = [
            (directions @ points.T).max(-1) + share * opening * directions[..., 1]
            for points, share in zip(self._outlines, self._shares, strict=True)
        ]
        farthest: Array = np.max(reaches, axis=0)
        return farthest


@cache
def gripper_of(arm: ArmModel) -> Gripper:
    """Return an arm's `Gripper`, cached."""
    return Gripper(arm)
