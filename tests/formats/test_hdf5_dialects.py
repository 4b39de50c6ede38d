"""HDF5 demonstrations as LIBERO, robosuite, MimicGen and RoboCasa write them."""

import json

import h5py
import numpy as np
import pytest
from samples import TILT, barcode, read_barcode
from scipy.spatial.transform import Rotation

import simstrata

ROWS = 4
JOINTS = np.linspace(0, 1, ROWS * 7).reshape(ROWS, 7)
STATES = np.column_stack([0.25 + np.arange(ROWS) / 25, np.full((ROWS, 20), 7.0)])
LIBERO = {
    "obs/agentview_rgb": [barcode(row + 1)[::-1] for row in range(ROWS)],
    "obs/joint_states": JOINTS,
    "obs/gripper_states": [(0.03, -0.02)] * ROWS,
    "obs/ee_states": [(1, 2, 3, *Rotation.from_matrix(TILT).as_rotvec())] * ROWS,
}
POSE = {"obs/robot0_eef_pos": JOINTS[:, :3]}


def arguments(kind=1, **settings):
    return {"env_args": json.dumps({"env_name": "Lift", "type": kind, "env_kwargs": settings})}


PANDA = arguments(robots=["Panda"], control_freq=20)


def write(path, datasets, attributes=PANDA, **own):
    with h5py.File(path, "w") as file:
        for key, values in ({"actions": JOINTS, "states": STATES} | datasets).items():
            file[f"data/demo_0/{key}"] = values
        file["data"].attrs.update(attributes)
        file["data/demo_0"].attrs.update(own)
    return path


def imported(path, **options):
    return simstrata.open_dataset(simstrata.import_episodes(path, path.parent, workers=0, **options).path)[0]


@pytest.mark.parametrize(
    ("convention", "instruction"),
    [("opengl", '"open it"'), (np.bytes_("opengl"), ["open", "it"]), ("opencv", "open it")],
)
def test_libero(tmp_path, convention, instruction):
    facts = {
        "macros_image_convention": convention,
        "problem_info": json.dumps({"language_instruction": instruction}),
    }
    upright = {"obs/agentview_rgb": np.flip(LIBERO["obs/agentview_rgb"], 1)} if convention == "opencv" else {}
    ep = imported(write(tmp_path / "a.hdf5", LIBERO | upright, PANDA | facts))
    assert (ep.meta["prompt"], read_barcode(ep.rgb("agentview_rgb", 2))) == ("open it", 3)
    np.testing.assert_allclose(ep.state, np.column_stack([JOINTS, [0.05] * ROWS]))
    tool = ep.pose("panda/tool")[0]
    np.testing.assert_allclose(tool[:3], (1, 2, 3))
    np.testing.assert_allclose(Rotation.from_quat(tool[3:], scalar_first=True).as_matrix(), TILT, atol=1e-6)


def test_images_of_unknown_convention_need_a_flip_and_are_cropped_after_it(tmp_path):
    with pytest.raises(simstrata.InputError, match="'vulkan', not opengl or opencv"):
        imported(write(tmp_path / "a.hdf5", LIBERO, PANDA | {"macros_image_convention": "vulkan"}))
    regenerated = write(tmp_path / "b.hdf5", LIBERO, {})
    with pytest.raises(simstrata.InputError, match="Give --flip vertical"):
        imported(regenerated, prompt="Go.")
    ep = imported(regenerated, prompt="Go.", flip="vertical", crop="0,0,64,24")
    assert read_barcode(ep.rgb("agentview_rgb", 2)) == 0x0303 and ep.state.shape == (ROWS, 8)


def test_robocasa_has_its_instruction_in_the_episode_and_its_rate_in_the_clock(tmp_path):
    images = {"obs/robot0_agentview_left_image": [barcode(5).transpose(2, 0, 1)] * ROWS}
    own = json.dumps({"lang": "turn on the tap"})
    ep = imported(write(tmp_path / "a.hdf5", POSE | images, arguments(robots="PandaOmron"), ep_meta=own))
    assert (ep.meta["prompt"], ep.meta["fps"]) == ("turn on the tap", 25)
    assert read_barcode(ep.rgb("robot0_agentview_left", 0)) == 5


@pytest.mark.parametrize(
    "observations", [{}, {"obs/object": JOINTS, "obs/state": STATES, "obs/sim_state": JOINTS}]
)
def test_the_simulators_state_is_not_the_robots(tmp_path, observations):
    raw = {"env": "Lift", "env_info": json.dumps({"robots": ["Panda"], "control_freq": 10})}
    path = write(tmp_path / "a.hdf5", observations, raw)
    with pytest.raises(simstrata.InputError, match="raw state of the whole simulator"):
        imported(path)
    ep = imported(write(path, observations | {"obs/joints": JOINTS}, raw))
    assert np.array_equal(ep.state, JOINTS) and (ep.meta["prompt"], ep.meta["fps"]) == ("Lift", 10)


@pytest.mark.parametrize(
    ("name", "datasets", "own", "success"),
    [
        ("demo", {}, {}, None),
        ("demo_failed", {}, {}, False),
        ("demo", {"rewards": [0, 0, 0, 0], "dones": [0, 0, 0, 1]}, {}, False),
        ("demo", {"rewards": [0, 0, 1, 0]}, {}, True),
        ("demo", {"rewards": [0.1, 0.2, 0.3, 0.4], "dones": [0, 0, 0, 1]}, {}, None),
        ("demo", {"rewards": [0.1, 0.2, 0.3, 0.4], "dones": [0, 0, 1, 1]}, {}, True),
        ("demo", {"rewards": [0, 0, 0, 1]}, {"success": False}, False),
    ],
)
def test_the_outcome_is_what_the_file_shows_and_survives_exports(tmp_path, name, datasets, own, success):
    ep = imported(write(tmp_path / f"{name}.hdf5", POSE | datasets, **own))
    assert ep.meta["success"] is success and simstrata.validate(ep.path).ok
    if not datasets:
        for format in ("robomimic", "lerobot"):
            exported = simstrata.export(ep.path, format, tmp_path / "exports" / format, workers=0)
            assert any("did not succeed" in notice for notice in exported.notices) == (success is False)
            assert imported(exported.path, name=f"{format}_again").meta["success"] is success
