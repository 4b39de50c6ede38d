"""Finds an arm's joints, hand, fingers, tool frame and wrist camera in a compiled model."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from simstrata.assets.arms.arm_file import ArmFile, Tool, WristCamera
from simstrata.assets.mjcf.couplings import Coupling, place_followers, read_couplings
from simstrata.assets.mjcf.geoms import collision_geoms, geom_points
from simstrata.geometry.poses import Array, invert, look_at, to_matrix, transform_points
from simstrata.scene import Camera
from simstrata.utils.errors import InputError, unknown_name_error

TIP_SHARE = 0.3
"""The fraction of a finger's length, from its tip, that is searched for the pad."""
WIDEST_JAW = 0.8
"""The widest jaw angle for grasping, in radians. A wider jaw pushes objects away."""

_SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)
_HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)


@dataclass(frozen=True)
class Finger:
    """A moving finger: its joint and body ids, and how the joint opens it."""

    joint: int
    body: int
    """The body that carries its pad."""
    closed: float
    """The joint's position at which the pad is in the middle of the gripper, or a jaw is shut."""
    sign: float
    """1 if the joint's positive direction opens the gripper, otherwise -1."""


@dataclass(frozen=True)
class Jaw:
    """A finger that swings on a hinge, against one that is fixed on the tool frame's -y side."""

    radius: float
    """Metres from the hinge to the pads. The gripper's opening is the jaw's arc length at this radius."""
    full_opening: float
    """The opening at the hinge's limit, in metres."""
    fixed_side: float
    """Metres from the tool frame to the fixed finger's pad."""


@dataclass(frozen=True)
class ArmStructure:
    """The parts of an arm. Ids refer to the compiled model before `add_arm_actuators` changes it."""

    joints: list[int]
    home: tuple[float, ...]
    hand: int
    fingers: list[Finger]
    """The moving fingers: two sliding ones, or one hinged jaw."""
    pads: list[int]
    """The two bodies that touch a held object."""
    openings: tuple[float, float]
    """The minimum and maximum distance between the pads, in metres."""
    hand_from_tool: Array
    wrist_camera: Camera
    couplings: list[Coupling]
    """The joints that follow those of `joints`."""
    jaw: Jaw | None = None

    @property
    def lever(self) -> float:
        """Metres of opening for each metre or radian of a finger joint."""
        return self.jaw.radius if self.jaw else 1.0


def find_arm_structure(model: mujoco.MjModel, file: ArmFile) -> ArmStructure:
    """Validate the arm file against the model, and infer whatever the file leaves out."""
    if file.jaw is not None:
        return _find_jaw_parts(model, file, _joints(model, [file.jaw])[0])
    slides = _finger_joints(model, file)
    carrier = int(model.body_parentid[model.jnt_bodyid[slides[0]]])
    hand = carrier if file.hand is None else _body(model, "hand", file.hand)
    if any(_mount(model, joint) != model.body_weldid[hand] for joint in slides):
        raise InputError(f"Both finger joints must be mounted on the hand, {model.body(hand).name!r}.")
    joints, couplings = _arm_joints(model, file, hand, slides)
    home = _home(model, file, joints, couplings)

    data = posed(model, joints, home, couplings)
    data.qpos[model.jnt_qposadr[slides]] = model.jnt_range[slides].mean(1)
    mujoco.mj_kinematics(model, data)
    bodies = _finger_bodies(model, file, slides)
    clouds = [_points(model, data, body) for body in bodies]
    axes = data.xaxis[slides]
    if abs(axes[0] @ axes[1]) < 0.999:
        raise InputError("The two finger joints must slide along the same line.")
    world_from_hand = _pose(data, hand)
    if file.tool is None:
        tool = _tool_between(clouds, axes[0], world_from_hand, data.xpos[model.body_rootid[hand]])
    else:
        tool = _given_tool(model, data, file.tool, hand)
    clouds = [transform_points(invert(tool), cloud) for cloud in clouds]
    _check_tool(clouds, axes[0] @ tool[:3, :3])

    fingers = []
    travels = []
    for joint, body, cloud, axis in zip(slides, bodies, clouds, axes, strict=True):
        side = np.sign(_tip(cloud)[:, 1].mean())
        sign = float(np.sign(side * axis @ tool[:3, 1]))
        closed = round(float(model.jnt_range[joint].mean() - sign * (side * _tip(cloud)[:, 1]).min()), 6)
        fingers.append(Finger(joint, body, closed, sign))
        travels.append(np.sort(sign * (model.jnt_range[joint] - closed)))
    least = max(0.0, *(t[0] for t in travels))
    most = min(t[1] for t in travels)
    if most - least < 1e-3:
        raise InputError(
            "The fingers cannot open and close about the tool frame within their joints' limits."
        )
    hand_from_tool = invert(world_from_hand) @ tool
    palm = transform_points(invert(tool), _points(model, data, hand))
    camera = _wrist_camera(file.wrist_camera, hand_from_tool, palm, np.concatenate(clouds))
    openings = (round(2 * float(least), 6), round(2 * float(most), 6))
    return ArmStructure(joints, home, hand, fingers, bodies, openings, hand_from_tool, camera, couplings)


def posed(
    model: mujoco.MjModel, joints: list[int], positions: Sequence[float], couplings: list[Coupling]
) -> mujoco.MjData:
    """Return new data with the joints at these positions, and their followers at theirs."""
    data = mujoco.MjData(model)
    data.qpos[model.jnt_qposadr[joints]] = positions
    place_followers(data, couplings)
    return data


def _find_jaw_parts(model: mujoco.MjModel, file: ArmFile, hinge: int) -> ArmStructure:
    assert file.fingers and file.tool
    if model.jnt_type[hinge] != _HINGE or not model.jnt_limited[hinge]:
        raise InputError(f"The jaw's joint {file.jaw!r} must be a hinge with limits.")
    swung = int(model.jnt_bodyid[hinge])
    hand = int(model.body_parentid[swung]) if file.hand is None else _body(model, "hand", file.hand)
    named = [_body(model, "finger", name) for name in file.fingers]
    moving, fixed = sorted(named, key=lambda body: bool(model.body_weldid[body] != swung))
    groups = [*model.body_weldid[[moving, fixed]], _mount(model, hinge)]
    if groups != [swung, *model.body_weldid[[hand, hand]]] or fixed == hand:
        raise InputError(
            f"Of `fingers`, {file.jaw!r} must move one, and the other be a link fixed to the hand."
        )
    joints, couplings = _arm_joints(model, file, hand, [hinge])
    home = _home(model, file, joints, couplings)

    data = posed(model, joints, home, couplings)
    mujoco.mj_kinematics(model, data)
    tool = _given_tool(model, data, file.tool, hand)
    anchor = transform_points(invert(tool), data.xanchor[hinge])
    axis = data.xaxis[hinge] @ tool[:3, :3]
    finger = transform_points(invert(tool), _points(model, data, fixed, own=True))
    side = -float(_tip(finger)[:, 1].max())
    if abs(axis[0]) < 0.999 or side < 0 or not anchor[2] < 0 <= finger[:, 2].max():
        raise InputError(
            "The tool frame must lie between the fingertips, with +z pointing out of the hand, x along the "
            "jaw's hinge, and the fixed finger on its -y side."
        )
    sign = -float(np.sign(axis[0]))
    low, high = model.jnt_range[hinge].tolist()
    radius = round(math.hypot(anchor[1] + side, anchor[2]), 3)
    jaw = Jaw(radius, round(radius * (high - low), 6), round(side, 6))
    hand_from_tool = invert(_pose(data, hand)) @ tool
    palm = transform_points(invert(tool), _points(model, data, hand, own=True))
    return ArmStructure(
        joints,
        home,
        hand,
        [Finger(hinge, moving, low if sign > 0 else high, sign)],
        [moving, fixed],
        (0.0, min(round(radius * WIDEST_JAW, 6), jaw.full_opening)),
        hand_from_tool,
        _wrist_camera(file.wrist_camera, hand_from_tool, palm, finger),
        couplings,
        jaw,
    )


def _names(model: mujoco.MjModel, joints: Iterable[int]) -> str:
    return ", ".join(model.joint(joint).name or "(no name)" for joint in joints) or "none"


def _index(kind: str, name: str, names: list[str]) -> int:
    if name not in names:
        raise unknown_name_error(kind, name, filter(None, names))
    return names.index(name)


def _joints(model: mujoco.MjModel, names: Sequence[str]) -> list[int]:
    return [_index("joint", name, [model.joint(j).name for j in range(model.njnt)]) for name in names]


def _body(model: mujoco.MjModel, kind: str, name: str) -> int:
    return 1 + _index(f"{kind} link", name, [model.body(b).name for b in range(1, model.nbody)])


def _mount(model: mujoco.MjModel, joint: int) -> int:
    """Return the weld id of the parent of the joint's body."""
    return int(model.body_weldid[model.body_parentid[model.jnt_bodyid[joint]]])


def _pose(data: mujoco.MjData, body: int) -> Array:
    return to_matrix([*data.xpos[body], *data.xquat[body]])


def _points(model: mujoco.MjModel, data: mujoco.MjData, body: int, own: bool = False) -> Array:
    """Return world points (n, 3) of a body's collision geoms and, unless `own`, of bodies welded to it."""
    geoms = [geom for geom in collision_geoms(model, body) if not own or model.geom_bodyid[geom] == body]
    if not geoms:
        raise InputError(f"The link {model.body(body).name!r} has no collision shape.")
    return np.concatenate(
        [transform_points(_pose(data, model.geom_bodyid[g]), geom_points(model, g)) for g in geoms]
    )


def _finger_joints(model: mujoco.MjModel, file: ArmFile) -> list[int]:
    if file.finger_joints is not None:
        found = _joints(model, file.finger_joints)
    elif file.fingers is not None:
        found = [int(model.body_jntadr[model.body_weldid[_body(model, "finger", n)]]) for n in file.fingers]
    else:
        mounts = [_mount(model, joint) for joint in range(model.njnt)]
        hand = None if file.hand is None else model.body_weldid[_body(model, "hand", file.hand)]
        last = [j for j in range(model.njnt) if model.jnt_bodyid[j] not in mounts]
        found = [j for j in last if model.jnt_type[j] == _SLIDE and hand in (None, mounts[j])]
    if len(set(found)) != 2 or min(found) < 0 or (model.jnt_type[found] != _SLIDE).any():
        slides = _names(model, np.flatnonzero(model.jnt_type == _SLIDE))
        raise InputError(
            "The gripper must have two fingers that each slide on a joint of their own, named in "
            f"`finger_joints`, or one that is hinged, named in `jaw`. Sliding joints in the model: {slides}."
            + (f" Mimic joints: {', '.join(mimics)}." if (mimics := read_couplings(model)) else "")
        )
    if not model.jnt_limited[found].all():
        raise InputError(f"The finger joints {_names(model, found)} need limits.")
    return found


def _finger_bodies(model: mujoco.MjModel, file: ArmFile, slides: list[int]) -> list[int]:
    bodies = []
    named = [_body(model, "finger", name) for name in file.fingers or ()]
    for joint in slides:
        moved = int(model.jnt_bodyid[joint])
        solid = [int(model.geom_bodyid[geom]) for geom in collision_geoms(model, moved)]
        choices = [body for body in named if model.body_weldid[body] == moved] if named else [moved, *solid]
        if not choices:
            raise InputError(f"None of `fingers` is moved by the finger joint {model.joint(joint).name!r}.")
        bodies.append(choices[-1])  # A pad that is a link of its own comes after its finger.
    return bodies


def _arm_joints(
    model: mujoco.MjModel, file: ArmFile, hand: int, fingers: list[int]
) -> tuple[list[int], list[Coupling]]:
    """Return the joints that an action moves, and the couplings of the others but the fingers'."""
    chain = list[int]()
    body = hand
    while body:
        chain = np.flatnonzero(model.jnt_bodyid == body).tolist() + chain
        body = model.body_parentid[body]
    odd = [j for j in chain if model.jnt_type[j] not in (_HINGE, _SLIDE) or not model.joint(j).name]
    if odd or not chain:
        raise InputError(
            "The base must be fixed, and named hinges or slides must lead from it to the hand. "
            f"Joints on the way: {_names(model, chain)}."
        )
    ours = np.flatnonzero(model.body_rootid[model.jnt_bodyid] == model.body_rootid[hand]).tolist()
    couplings = _couplings(model, ours, fingers)
    leaders = {model.joint(c.joint).id: model.joint(c.leader).id for c in couplings}
    driven = list(dict.fromkeys(leaders.get(joint, joint) for joint in chain))
    if loose := [joint for joint in ours if leaders.get(joint, joint) not in driven + fingers]:
        raise InputError(
            f"These joints move neither the hand nor a finger: {_names(model, loose)}. Make them fixed."
        )
    joints = driven if file.joints is None else _joints(model, file.joints)
    if sorted(joints) != sorted(driven):
        raise InputError(
            f"`joints` must name each joint from the base to the hand once: {_names(model, driven)}."
            + _left_out(couplings)
        )
    return joints, couplings


def _couplings(model: mujoco.MjModel, ours: list[int], fingers: list[int]) -> list[Coupling]:
    """Return the couplings of the arm's joints. Those of two fingers are left to the gripper."""
    couplings = []
    for coupling in read_couplings(model).values():
        pair = {model.joint(coupling.joint).id, model.joint(coupling.leader).id}
        if pair == set(fingers) and math.isclose(abs(coupling.multiplier), 1, rel_tol=0.01):
            continue
        if pair & set(fingers):
            raise InputError(
                f"The joint {coupling.joint!r} mimics {coupling.leader!r}. In a gripper, only one sliding "
                "finger may mimic the other, with a multiplier of 1 or -1."
            )
        if pair & set(ours):
            couplings.append(coupling)
    return couplings


def _left_out(couplings: list[Coupling]) -> str:
    return "".join(f" Leave out {c.joint}, which mimics {c.leader}." for c in couplings)


def _home(
    model: mujoco.MjModel, file: ArmFile, joints: list[int], couplings: list[Coupling]
) -> tuple[float, ...]:
    home = file.home
    if home is None and "home" in [model.key(k).name for k in range(model.nkey)]:
        home = tuple(model.key("home").qpos[model.jnt_qposadr[joints]].tolist())
    every = sorted(joints + [model.joint(coupling.joint).id for coupling in couplings])
    if couplings and home is not None and len(home) == len(every) and file.joints is None:
        own = tuple(home[every.index(joint)] for joint in joints)  # A whole posture, as ROS lists it.
        agrees = np.allclose(
            posed(model, joints, own, couplings).qpos[model.jnt_qposadr[every]], home, atol=1e-3
        )
        home = own if agrees else home
    if home is None or len(home) != len(joints):
        raise InputError(
            f"`home` needs {len(joints)} positions, one for each of {_names(model, joints)}."
            + _left_out(couplings)
        )
    for joint, position in zip(joints, home, strict=True):
        low, high = model.jnt_range[joint]
        if model.jnt_limited[joint] and not low <= position <= high:
            unit = "radians" if model.jnt_type[joint] == _HINGE else "metres"
            raise InputError(
                f"`home` puts {model.joint(joint).name} at {position:g}, "
                f"outside its limits of {low:.4g} to {high:.4g} {unit}."
            )
    return home


def _tip(cloud: Array) -> Array:
    """Return the points near a finger's tip. The finger must point along +z."""
    tip: Array = cloud[cloud[:, 2] >= cloud[:, 2].max() - TIP_SHARE * np.ptp(cloud[:, 2])]
    return tip


def _tool_between(clouds: list[Array], closing: Array, world_from_hand: Array, base: Array) -> Array:
    """Return world_from_tool between the fingertips, with z along the hand axis that points at them."""
    both = np.concatenate(clouds)
    axes = np.concatenate([world_from_hand[:3, :3].T, -world_from_hand[:3, :3].T])
    axes = axes[np.abs(axes @ closing) < 0.1]
    if not len(axes):
        raise InputError(
            "The fingers are askew in the hand's frame, so the tool frame must be given as `tool`."
        )
    z = axes[((both - world_from_hand[:3, 3]) @ axes.T).max(0).argmax()]
    z = z - closing * (z @ closing)
    x = np.cross(closing, z / np.linalg.norm(z))
    tool = np.eye(4)
    outward = (both.mean(0) - base) * (1, 1, 0) + (0, 0, 0.1)  # Up in the wrist camera's image.
    tool[:3, :3] = np.column_stack([x, closing, z / np.linalg.norm(z)])
    tool[:3, :2] *= 1 if x @ outward >= 0 else -1
    low, high = sorted((_tip(cloud @ tool[:3, :3]) for cloud in clouds), key=lambda tip: tip[:, 1].mean())
    across, along = np.concatenate([low, high])[:, [0, 2]].T
    middle = (across.min() + across.max()) / 2, (low[:, 1].max() + high[:, 1].min()) / 2
    tool[:3, 3] = tool[:3, :3] @ (*middle, along.max() - min(np.ptp(across) / 2, 0.01))
    return tool


def _given_tool(model: mujoco.MjModel, data: mujoco.MjData, tool: Tool, hand: int) -> Array:
    link = hand if tool.link is None else _body(model, "tool", tool.link)
    if model.body_weldid[link] != model.body_weldid[hand]:
        raise InputError(f"The tool's link {tool.link!r} must be fixed to the hand.")
    turn = Rotation.from_euler("xyz", tool.rpy).as_quat(scalar_first=True)
    return _pose(data, link) @ to_matrix([*tool.position, *turn])


def _check_tool(clouds: list[Array], closing: Array) -> None:
    """Validate the tool frame against the finger points and closing axis, both expressed in that frame."""
    both = np.concatenate(clouds)
    low, high = both.min(0), both.max(0)
    if abs(closing[1]) < 0.999:
        raise InputError("The fingers must close along the tool frame's y axis. Turn it with `tool: rpy`.")
    sides = [_tip(cloud)[:, 1].mean() for cloud in clouds]
    if sides[0] * sides[1] >= 0 or (low > 0).any() or high[0] < 0 or not -1e-4 <= high[2] <= -low[2]:
        raise InputError(
            "The tool frame must lie between the fingertips, with +z pointing out of the hand. In it the "
            f"fingers reach from {np.round(low, 3).tolist()} to {np.round(high, 3).tolist()} m."
        )


def _wrist_camera(given: WristCamera, hand_from_tool: Array, palm: Array, fingers: Array) -> Camera:
    """Return the wrist camera: by default beside the palm, with the fingertips low in the image."""
    front = palm[:, 2].max()
    fov = math.radians(given.fov_degrees)
    side = palm[palm[:, 2] > front - 0.05, 0].max() + 0.03
    position = np.array([side, 0.0, front - 0.028])
    pitch = math.atan2(side, fingers[:, 2].max() - position[2]) - 0.25 * fov
    ahead = position + 0.2 * np.array([-math.sin(pitch), 0.0, math.cos(pitch)])
    eye, target = transform_points(hand_from_tool, np.stack([position, ahead]))
    pose = look_at(given.position or eye, given.look_at or target, given.up or hand_from_tool[:3, 0])
    return Camera.with_fov("wrist", pose, fov)
