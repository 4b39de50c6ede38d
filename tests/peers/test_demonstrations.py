"""robosuite's own demonstrations, and ones that it records here, are imported, drawn and exported."""

import os
import re
from importlib import import_module

import h5py
import mujoco
import numpy as np
import pytest
from peer_environments import ROOT
from scipy.spatial.transform import Rotation

import simstrata

pytestmark = pytest.mark.slow

FILES = {"lift": "lift/demo.hdf5", "handover": "handover/panda_panda/demo.hdf5"}
SIZE = 64
STRIDE = 20


@pytest.fixture(scope="module")
def assets(peer):
    return peer("robosuite-1.4").packages / "robosuite/models/assets"


@pytest.fixture(scope="module")
def runs(assets, tmp_path_factory):
    folder = tmp_path_factory.mktemp("demonstrations")
    for name, file in FILES.items():
        done = simstrata.import_episodes(
            assets / "demonstrations" / file, folder, name=name, asset_root=assets
        )
        assert (done.n_episodes, done.faults) == ({"lift": 3, "handover": 7}[name], [])
    return folder


def last_demonstration(assets, name):
    with h5py.File(assets / "demonstrations" / FILES[name]) as file:
        demo = file["data"][max(file["data"])]
        return demo.attrs["model_file"], demo["states"][:], demo["actions"][:]


def bodies_seen(text, assets, state):
    """The top-level body at each pixel of `agentview`, by MuJoCo's rays on the visual geoms."""
    model = mujoco.MjModel.from_xml_string(re.sub(r'file="[^"]*/models/assets', f'file="{assets}', text))
    data = mujoco.MjData(model)
    data.qpos[:] = state[1 : 1 + model.nq]
    mujoco.mj_forward(model, data)
    camera = data.camera("agentview")
    across = ((np.arange(SIZE) + 0.5) * 2 / SIZE - 1) * np.tan(np.radians(model.camera("agentview").fovy) / 2)
    visual = np.array([0, 1, 0, 0, 0, 0], np.uint8)
    geom = np.zeros(1, np.int32)
    names = []
    for y, x in np.ndindex(SIZE, SIZE):
        direction = camera.xmat.reshape(3, 3) @ (across[x], -across[y], -1)
        mujoco.mj_ray(model, data, camera.xpos, direction, visual, 1, -1, geom)
        names.append(model.body(model.body_rootid[model.geom_bodyid[geom[0]]]).name if geom[0] >= 0 else "")
    return np.reshape(names, (SIZE, SIZE))


@pytest.mark.parametrize(
    ("name", "bodies"),
    [
        ("lift", {"panda": "robot0_base", "cube": "cube_main"}),
        ("handover", {"robot0": "robot0_base", "robot1": "robot1_base", "hammer": "hammer_root"}),
    ],
)
def test_the_masks_are_those_of_mujocos_rays(assets, runs, tmp_path, name, bodies):
    text, states, actions = last_demonstration(assets, name)
    source = max((runs / name).glob("episode_*"))
    simstrata.rerender(
        source, tmp_path, cameras="agentview", resolution=(SIZE, SIZE), stride=STRIDE, workers=0
    )
    ep = simstrata.open_episode(tmp_path / name / source.name)
    assert simstrata.validate(ep.path).faults == []
    assert ep.meta["fps"] == 20 and np.array_equal(ep.actions, actions)
    assert {entity.name for entity in ep.scene.entities if entity.role != "background"} == set(bodies)
    row = ep.rows("agentview")[-1]
    seen = bodies_seen(text, assets, states[row])
    for entity, body in bodies.items():
        assert (seen == body).any() and (ep.mask("agentview", row, entity) != (seen == body)).sum() <= 3


def test_the_table_and_then_the_fingers_bear_the_cube(runs):
    ep = simstrata.open_dataset(runs / "lift")[0]
    contacts = [row for row in ep.contacts().to_pylist() if row["entity_a"] == "cube"]
    resting = [row for row in contacts if row["frame"] == 30]
    (half_sides,) = (shape.size for shape in ep.scene.shapes if shape.link.startswith("cube/"))
    assert {row["entity_b"] for row in resting} == {"table"}
    assert sum(row["force"][2] for row in resting) == pytest.approx(
        9.81 * 8000 * np.prod(half_sides), rel=0.05
    )
    assert {row["entity_b"] for row in contacts if row["frame"] == len(ep) - 1} == {"panda"}


def test_lerobot_loads_them(assets, runs, tmp_path, monkeypatch):
    if not (loaders := os.environ.get("SIMSTRATA_TEST_LOADERS")):
        pytest.skip("SIMSTRATA_TEST_LOADERS is not set")
    monkeypatch.syspath_prepend(ROOT / "tests/formats")
    for name in FILES:
        source = max((runs / name).glob("episode_*"))
        simstrata.rerender(
            source, tmp_path / "drawn", cameras="agentview", resolution="32x32", layers="rgb", workers=0
        )
        simstrata.export(tmp_path / "drawn" / name, "lerobot-v3", tmp_path / name, workers=0)
    answers = import_module("loaders.asking").ask(
        loaders, "v3", "load", [str(tmp_path / name) for name in FILES]
    )
    for name, prompt in (("lift", "Lift"), ("handover", "TwoArmHandover")):
        _, states, actions = last_demonstration(assets, name)
        for answer in answers[str(tmp_path / name)].values():
            assert not isinstance(answer, str), answer
            for row, frame in answer["episodes"][0].items():
                assert frame["task"] == prompt and frame["observation.images.agentview"].std() > 0.05
                assert np.array_equal(frame["action"], actions[row].astype(np.float32))
                arm = [*states[row, 1:8], states[row, 8] - states[row, 9]]
                np.testing.assert_allclose(frame["observation.state"][:8], arm, atol=1e-6)


@pytest.mark.parametrize(("environment", "task"), [("robosuite-1.4", "PickPlaceCan"), ("robosuite", "Door")])
def test_the_poses_are_those_that_robosuite_observed(peer, tmp_path, environment, task):
    script = """
        import json
        import sys
        import h5py
        import numpy as np
        import robosuite

        env = robosuite.make(sys.argv[1], robots="Panda", has_offscreen_renderer=False, use_camera_obs=False)
        env.reset()
        rows = []
        for action in np.random.default_rng(0).uniform(-1, 1, (6, env.action_dim)):
            env.sim.forward()
            seen = env._get_observations(force_update=True)
            rows.append({"states": env.sim.get_state().flatten(), "actions": action})
            rows[-1] |= {f"obs/{key}": np.array(value) for key, value in seen.items()}
            env.step(action)
        with h5py.File("demo.hdf5", "w") as file:
            demo = file.create_group("data/demo_0")
            demo.update({key: [row[key] for row in rows] for key in rows[0]})
            model = env.sim.model.get_xml()
            demo.attrs["model_file"] = model.replace(robosuite.__path__[0], "/gone/robosuite")
            file["data"].attrs["env_args"] = json.dumps({"env_name": sys.argv[1], "type": 1})

        import simstrata
        simstrata.import_episodes("demo.hdf5", "there", workers=0)
    """
    theirs = peer(environment)
    theirs.run(script, task, cwd=tmp_path)
    simstrata.import_episodes(
        tmp_path / "demo.hdf5", tmp_path / "here", asset_root=theirs.packages / "robosuite", workers=0
    )
    for run in ("there", "here"):
        ep = simstrata.open_dataset(tmp_path / run)[0]
        seen = ep.channels
        thing = {"PickPlaceCan": ("Can", "obs.Can_pos"), "Door": ("Door/Door_door", "obs.door_pos")}[task]
        np.testing.assert_allclose(ep.pose(thing[0])[:, :3], seen[thing[1]], atol=1e-5)
        arm = ep.scene.robots[0].arm
        hand = ep.pose(arm.hand)
        turns = Rotation.from_quat(hand[:, 3:], scalar_first=True)
        tool = hand[:, :3] + turns.apply(arm.hand_from_tool[:3])
        np.testing.assert_allclose(tool, seen["obs.robot0_eef_pos"], atol=1e-5)
        assert (turns * Rotation.from_quat(seen["obs.robot0_eef_quat"]).inv()).magnitude().max() < 1e-4
        assert ep.meta["fps"] == 20
