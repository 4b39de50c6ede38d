"""The features of `--format lerobot`."""

from dataclasses import replace
from functools import partial

import numpy as np

from simstrata.episodes.reader import Episode
from simstrata.errors import InputError, unknown
from simstrata.formats.controls import as_real, pose_columns, read_controls, real_units
from simstrata.formats.lerobot.recipe import Columns, Label, Recipe, Video, open_growing, write_dataset
from simstrata.formats.lerobot.schema import BOOKKEEPING, V2, V3, VERSIONS
from simstrata.formats.options import ExportOptions
from simstrata.formats.sampling import choose_sampling
from simstrata.formats.session import Session, check_masks, unique_keys
from simstrata.geometry.poses import Array

CONTROL_KEYS = {
    "lerobot": ("observation.state", "action", "action_commanded"),
    "openpi": ("state", "actions", "actions_commanded"),
}
POSE_KEYS = {"lerobot": "observation.environment_state", "openpi": "environment_state"}
REAL_SO101 = {V2: "so101_follower", V3: "so_follower"}
"""The `robot_type` of lerobot's own recordings."""


def write(session: Session) -> None:
    options, version = session.options, VERSIONS[session.options.format]
    old = open_growing(session, version)
    layers = options.layers or ("composite",)
    needed = (*layers, *(("ids", "depth") if options.masks else ("depth",) if options.depth else ()))
    sampling = choose_sampling(session, needed, options.cameras, options.fps, options.resolution)
    if not sampling.sizes and (options.layers or options.masks or options.depth):
        raise InputError("The episodes have no pictures. `simstrata render` makes them.")
    check_masks(session)
    masks, depth = (
        ("observation.masks.", "observation.depth.") if options.keys == "lerobot" else ("mask_", "depth_")
    )
    videos, labels = [], []
    for camera in sampling.sizes:
        videos += [(video_key(options.keys, camera, layer), Video(camera, layer)) for layer in layers]
        labels += [
            (f"{masks}{camera}_{entity}_{label.kind}", label)
            for entity in options.masks or ()
            for label in (Label(camera, "visible", entity), Label(camera, "amodal", entity))
        ]
        labels += [(depth + camera, Label(camera, "depth"))] if options.depth else []
    recipe = Recipe(version, sampling, partial(_columns, options), unique_keys(videos), unique_keys(labels))
    robots = next(session.episodes()).stored.outline.robots
    if real_units(robots, options.controller, options.units) and len(robots) == 1:
        recipe = replace(recipe, robot_type=REAL_SO101[version])
    write_dataset(session, recipe, old)


def video_key(keys: str, camera: str, layer: str) -> str:
    name = camera if layer == "composite" else f"{camera}_{layer}"
    if keys == "lerobot":
        return f"observation.images.{name}"
    return "wrist_image" if name == "wrist" else f"image_{name}"


def _columns(options: ExportOptions, episode: Episode, rows: Array) -> Columns:
    controls, scene = read_controls(episode, rows, options.controller), episode.stored.outline
    if units := real_units(scene.robots, options.controller, options.units):
        controls = as_real(controls, units)
    state, action, commanded = CONTROL_KEYS[options.keys]
    columns: Columns = {
        key: (values.astype(np.float32), names)
        for key, values, names in (
            (state, controls.state, controls.state_names),
            (action, controls.action, controls.action_names),
            (commanded, controls.commanded, controls.action_names),
        )
        if names and not (units and key == commanded)
    }
    if options.object_poses:
        objects, names = pose_columns(scene)
        poses = np.concatenate([episode.pose(name)[rows] for name in objects], axis=1)
        columns[POSE_KEYS[options.keys]] = poses.astype(np.float32), names
    for name in options.channels or ():
        if name not in episode.channels:
            raise unknown(f"channel of {episode.path}", name, episode.channels)
        if name in columns or name in BOOKKEEPING:
            raise InputError(f"The channel {name!r} has the name of another feature.")
        values = episode.channels[name][rows]
        if values.dtype != object:
            values = values.reshape(len(rows), -1).astype(
                np.float32 if values.dtype.kind == "f" else values.dtype
            )
        columns[name] = values, None
    return columns
