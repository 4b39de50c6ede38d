"""Reads MuJoCo's contacts: the points of a row, and the patches of every physics step."""

import mujoco
import numpy as np

from simstrata.engines.rows import RowBuilder
from simstrata.episodes.recording import StepContacts
from simstrata.geometry.poses import Array

_AXES = np.arange(3)[:, None]


class ContactLog:
    """Copies the solver's arrays after each step, and decodes a row's worth of steps at once.

    A call to NumPy costs a tenth of a step of physics, so `add` makes none.
    """

    def __init__(self, model: mujoco.MjModel, geom_links: Array, rows: RowBuilder) -> None:
        self._model = model
        self._geom_links = geom_links
        self._rows = rows
        is_adhesive = any(np.any(getattr(model, name, 0)) for name in ("geom_adhesion", "pair_adhesion"))
        # Only then is a contact's force a plain run of numbers in `efc_force`.
        self._is_plain = model.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC and not is_adhesive
        self._steps: list[tuple[bytes, bytes, bytes, bytes, bytes]] = []

    def add(self, data: mujoco.MjData) -> None:
        """Record the contacts that the last `mj_step` solved for."""
        found = data.contact
        addresses, forces = (found.efc_address, data.efc_force) if self._is_plain else self._decoded(data)
        self._steps.append(
            (
                found.geom.tobytes(),
                found.frame.tobytes(),
                found.dim.tobytes(),
                addresses.tobytes(),
                forces.tobytes(),
            )
        )

    def points(self, data: mujoco.MjData) -> Array:
        """Return the contact points that `data` has solved for, as records of type `CONTACT`."""
        found = data.contact
        active = np.flatnonzero(found.efc_address >= 0)
        wrenches = np.empty((len(active), 6))
        for wrench, index in zip(wrenches, active.tolist(), strict=True):
            mujoco.mj_contactForce(self._model, data, index, wrench)
        frames = found.frame[active].reshape(-1, 3, 3)
        first, second = self._geom_links[found.geom[active].reshape(-1, 2)].T
        forces = np.einsum("ci,cij->cj", wrenches[:, :3], frames)
        return self._rows.contacts(first, second, found.pos[active].reshape(-1, 3), frames[:, 0], forces)

    def clear(self) -> None:
        self._steps = []

    def take(self) -> StepContacts:
        """Return the contacts of the steps since the last call, and clear the log."""
        steps = self._steps
        self.clear()
        if not steps:
            return StepContacts.joined([])
        geoms, frames, dims, addresses, forces = zip(*steps, strict=True)
        address = np.frombuffer(b"".join(addresses), np.int32)
        active = (address >= 0).nonzero()[0]
        step = np.arange(len(steps)).repeat([len(part) // 4 for part in addresses])[active]
        offsets = np.cumsum([0, *(len(part) // 8 for part in forces)])
        local = np.frombuffer(b"".join(forces)).take(address[active] + offsets[step] + _AXES, mode="clip")
        local[1:] *= np.frombuffer(b"".join(dims), np.int32)[active] > 1  # The others have no friction.
        frame = np.frombuffer(b"".join(frames)).reshape(-1, 3, 3).take(active, 0)
        links = self._geom_links[np.frombuffer(b"".join(geoms), np.int32).reshape(-1, 2).take(active, 0)]
        return self._rows.steps(len(steps), step, links, frame[:, 0], np.einsum("ic,cij->cj", local, frame))

    def _decoded(self, data: mujoco.MjData) -> tuple[Array, Array]:
        """Return each contact's address in an array of forces from `mj_contactForce`, and that array."""
        addresses = data.contact.efc_address
        wrenches = np.empty((len(addresses), 6))
        for index, wrench in enumerate(wrenches):
            mujoco.mj_contactForce(self._model, data, index, wrench)
        return np.where(addresses < 0, -1, np.arange(0, wrenches.size, 6)).astype(np.int32), wrenches
