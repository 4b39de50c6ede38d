"""Drafting a mobile robot's YAML file from its model, and trying the draft."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np

from simstrata.assets.mjcf.model_files import model_errors
from simstrata.assets.mobile.draft import RobotDraft, draft_robot
from simstrata.assets.mobile.loader import MobileModel, build_mobile
from simstrata.assets.mobile.robot_file import ROW_RATE, RobotFile
from simstrata.episodes import layout
from simstrata.rollout import Simulation
from simstrata.tasks.driving.scene_options import read_robot_model
from simstrata.utils.errors import InputError
from simstrata.utils.files import writing_to
from simstrata.utils.settings_files import validate_settings
from simstrata.world import World

TRIAL_SECONDS = 2.0
"""How long the trial drives straight on, and then how long it turns."""
LEAST_SPEED, LEAST_TURN = 0.7, 0.5
"""The fractions of the commanded distance and angle that a robot must cover."""


def draft_rig(model: Path, out: Path | None = None, arguments: Mapping[str, str] | None = None) -> RobotDraft:
    """Draft a mobile robot's settings from what its model shows, and write them to `out` if it is given.

    `arguments` are a xacro file's. A wheeled robot is tried on a flat floor.
    """
    model = layout.absolute(model)
    out = out and layout.absolute(out)
    arguments = dict(arguments or {})
    if not model.is_file():
        raise InputError(f"There is no file {model}.")
    if out and os.path.lexists(out):
        raise InputError(f"{out} already exists. Choose another --out.")
    with model_errors(model):
        spec = read_robot_model(model, arguments)
        draft = draft_robot(spec.copy(), os.path.relpath(model, out.parent) if out else str(model), arguments)
        if draft.has_wheels:
            file = validate_settings(RobotFile, draft.settings | {"model": str(model)})
            fault = _try_driving(build_mobile(model, file, lambda *_: spec))
            draft = replace(draft, faults=[*draft.faults, fault] if fault else draft.faults)
    if out:
        with writing_to(out.parent), out.open("x", encoding="utf-8") as text:  # The user's file: no manifest.
            text.write(draft.text)
    return draft


def _try_driving(robot: MobileModel) -> str | None:
    """Drive a robot straight on and then turn it, and return what went wrong, or None."""
    name = "the robot"
    built = World()
    built.spec.option.timestep = 1 / robot.file.physics_rate
    built.add_entity("floor", "background").add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    built.add_mobile(name, robot, (0, 0), chased=False)
    simulation = Simulation(built.compile(), ROW_RATE)
    mobile = simulation.world.mobile(name)
    commanded = np.zeros(2)
    turned = 0.0
    for command in ((robot.file.max_speed / 2, 0.0), (0.0, robot.file.max_turn_rate)):
        for _ in range(round(TRIAL_SECONDS * ROW_RATE)):
            *_, before = mobile.place(simulation.row.poses)
            action = mobile.limited(command, simulation.actions[name], ROW_RATE)
            simulation.step({name: action})
            row = simulation.row
            if mishap := mobile.fall(row.poses) or mobile.sag(row.joint_positions):
                return f"In a trial on a flat floor, {mishap}. Check its masses and `home`."
            commanded += action / ROW_RATE
            turned += math.remainder(mobile.place(row.poses)[2] - before, math.tau)
    ahead = mobile.place(simulation.row.poses)[0]
    if ahead >= LEAST_SPEED * commanded[0] and turned >= LEAST_TURN * commanded[1]:
        return None
    return (
        f"In a trial on a flat floor, it drove {ahead:.2f} m of {commanded[0]:.2f}, and turned "
        f"{turned:.2f} rad of {commanded[1]:.2f}. Check `wheels`, and that their collision shapes reach "
        "the floor."
    )
