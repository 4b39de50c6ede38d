"""MuJoCo."""

import copy
import logging
import math
from collections.abc import Callable, Sequence

import mujoco
import numpy as np

from simstrata.episodes.recording import CONTACT, Row
from simstrata.geometry.poses import Array
from simstrata.world import CompiledWorld
from simstrata.world.mechanisms import Weld

_STATE = mujoco.mjtState.mjSTATE_INTEGRATION
_LINEAR_FIRST, _CROSS = np.array([3, 4, 5, 0, 1, 2]), np.array([(1, 2, 0, 2, 0, 1), (2, 0, 1, 1, 2, 0)])
_CONTACT_ORDER = {"object": 0, "robot": 1, "background": 2}


class MujocoEngine:
    def __init__(self, world: CompiledWorld, fps: int, controls: Array) -> None:
        if (
            mujoco.get_mju_user_warning() is None
        ):  # Otherwise MuJoCo writes a log file into the current folder.
            mujoco.set_mju_user_warning(logging.getLogger(__name__).debug)
        self._world = world
        self._model = model = copy.copy(world.model)
        # A whole number of steps a row, none longer than the model asks for.
        self._substeps = math.ceil(1 / (fps * model.opt.timestep) - 1e-9)
        model.opt.timestep = 1 / (fps * self._substeps)
        # MuJoCo would hide a divergence by starting again from the initial pose.
        model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_AUTORESET
        self._data = mujoco.MjData(model)
        self._data.qpos[:], self._data.ctrl[:] = world.start, controls
        self._moving = np.array([link.id - 1 for link in world.scene.moving_links], dtype=np.intp)
        self._bodies = world.link_bodies[self._moving]
        self._roots = model.body_rootid[self._bodies]
        self._qpos, self._qvel = model.jnt_qposadr[world.joints], model.jnt_dofadr[world.joints]
        scene = world.scene
        ranks = [_CONTACT_ORDER[scene.entity(link.entity).role] << 16 | link.id for link in scene.links]
        self._ranks = np.array([0, *ranks])
        self._warnings = self._data.warning.number
        self._fault: str | None = None

    def observe(self, motion_only: bool = False) -> Row:
        model, data, bodies = self._model, self._data, self._bodies
        state = np.empty(0 if motion_only else mujoco.mj_stateSize(model, _STATE))
        if motion_only:
            for stage in (mujoco.mj_kinematics, mujoco.mj_comPos, mujoco.mj_comVel):
                stage(model, data)
        else:
            mujoco.mj_getState(model, data, state, _STATE)
            self._run(mujoco.mj_forward)  # After a step, poses and contacts are one substep older than qpos.
        poses, motion = self._world.link_poses(data), data.cvel.take(bodies, 0).take(_LINEAR_FIRST, 1)
        arm = data.xpos.take(bodies, 0) - data.subtree_com.take(self._roots, 0)
        products = motion.take(_CROSS[0] + 3, 1) * arm.take(_CROSS[1], 1)  # `np.cross` is far slower.
        motion[:, :3] += products[:, :3] - products[:, 3:]
        velocities = np.zeros((len(poses), 6))
        velocities[self._moving] = motion
        return Row(
            time=data.time,
            poses=poses,
            velocities=velocities,
            joint_positions=data.qpos[self._qpos],
            joint_velocities=data.qvel[self._qvel],
            contacts=np.zeros(0, CONTACT) if motion_only else self._contacts(),
            engine_state=state,
            fault=self._fault,
        )

    def step(self, controls: Array) -> None:
        self._data.ctrl[:] = controls
        self._run(mujoco.mj_step, self._substeps)

    def weld(self, welds: Sequence[Weld]) -> None:
        model, scene = self._model, self._world.scene
        self._data.eq_active[list(self._world.welds.values())] = 0
        for weld in welds:
            index = self._world.welds[scene.link(weld.first).name, scene.link(weld.second).name]
            model.eq_data[index, :10], self._data.eq_active[index] = (0, 0, 0, *weld.first_from_second), 1

    def restore(self, engine_state: Array) -> None:
        mujoco.mj_resetData(self._model, self._data)
        mujoco.mj_setState(self._model, self._data, engine_state, _STATE)
        self._fault = None

    def _run(self, function: Callable[..., None], *arguments: int) -> None:
        try:
            function(self._model, self._data, *arguments)
        except mujoco.FatalError as error:
            self._fault = str(error).strip()
        for kind in self._warnings.nonzero()[0][:1]:
            self._fault = mujoco.mju_warningText(kind, self._data.warning.lastinfo[kind])

    def _contacts(self) -> Array:
        found = self._data.contact
        active = np.flatnonzero(found.efc_address >= 0) if self._fault is None else np.zeros(0, dtype=np.intp)
        wrenches = np.empty((len(active), 6))
        for wrench, index in zip(wrenches, active.tolist(), strict=True):
            mujoco.mj_contactForce(self._model, self._data, index, wrench)
        frames = found.frame[active].reshape(-1, 3, 3)
        # MuJoCo's normal points from the first geom to the second, and its force acts on the second.
        first, second = self._world.geom_links[found.geom[active].reshape(-1, 2)].T
        second_is_a = self._ranks[second] < self._ranks[first]
        sign = np.where(second_is_a, 1.0, -1.0)[:, None]
        contacts = np.zeros(len(active), dtype=CONTACT)
        contacts["link_a"], contacts["link_b"] = np.where(second_is_a, (second, first), (first, second))
        contacts["position"], contacts["normal"] = found.pos[active].reshape(-1, 3), sign * frames[:, 0]
        contacts["force"] = sign * np.einsum("ci,cij->cj", wrenches[:, :3], frames)
        return contacts
