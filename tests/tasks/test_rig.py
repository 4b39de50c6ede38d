"""Drafting and driving mobile robots as ROS packages describe them."""

import json
from pathlib import Path

import numpy as np
import pytest
import yaml

import simstrata
from simstrata.tasks.driving.rig_draft import draft_rig
from simstrata.utils.errors import InputError

pytestmark = pytest.mark.slow

TROLLEY = (Path(__file__).parents[2] / "examples/mobile/trolley.urdf").read_text()
QUICK = {"racks": 4, "workers": 0, "distance": 1.5}


def part(name, parent, kind, xyz, geometry, more="", mass=0.2):
    shape = f"<geometry>{geometry}</geometry>" if geometry.startswith("<") else geometry
    inertial = f'<inertial><origin xyz="{0.1 * (kind == "revolute")} 0 0"/><mass value="{mass}"/>'
    inertial += '<inertia ixx="1e-4" iyy="1e-4" izz="1e-4"/></inertial>'
    link = f"{inertial}<visual>{shape}</visual><collision>{shape}</collision>" if shape else inertial
    ends = f'<parent link="{parent}"/><child link="{name}"/><origin xyz="{xyz}"/>'
    return f'<link name="{name}">{link}</link><joint name="{name}" type="{kind}">{ends}{more}</joint>'


BAR = '<box size="0.1 0.02 0.02"/>'
PITCH = '<axis xyz="0 1 0"/><limit lower="-2" upper="{}" effort="0.01"/>'
ARM = (
    part(
        "arm/lift",
        "base_link",
        "prismatic",
        "-0.2 0 0.3",
        BAR,
        '<axis xyz="0 0 1"/><limit lower="0" upper="1"/>',
    )
    + part("arm/shoulder", "arm/lift", "revolute", "0 0 0.05", BAR, PITCH.format(-0.5))
    + part(
        "arm/elbow",
        "arm/shoulder",
        "revolute",
        "0.15 0 0",
        BAR,
        PITCH.format(2) + '<mimic joint="arm/shoulder" multiplier="-1"/>',
    )
    + part("arm/roll", "arm/elbow", "continuous", "0.1 0 0", BAR)
)
CASTER = part("fork", "base_link", "continuous", "-0.21 0 -0.05", "", '<axis xyz="0 0 1"/>') + part(
    "roller", "fork", "continuous", "-0.02 0 0", '<sphere radius="0.03"/>', '<axis xyz="0 1 0"/>'
)


def model(folder, more="", *changes):
    text = TROLLEY.replace("</robot>", f"{more}</robot>")
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (folder / "cart.urdf").write_text(text)
    return folder / "cart.urdf"


def cased(link, geometry):
    return (
        f'<link name="{link}"/>',
        f'<link name="{link}"><visual><geometry>{geometry}</geometry></visual></link>',
    )


def test_sensors_see_out_of_their_casings(tmp_path):
    casings = (
        cased("laser", '<box size="0.12 0.12 0.04"/>'),
        cased("camera_link", '<box size="0.04 0.1 0.03"/>'),
    )
    draft = draft_rig(model(tmp_path, "", *casings), tmp_path / "cart.yaml")
    assert not draft.faults and draft.sensors["camera"]["position"] == [0, 0, 0]
    assert 0.02 < draft.sensors["camera"]["near"] < 0.025 and 0.08 < draft.sensors["laser"]["min_range"] < 0.1
    options = {"sensors": "laser", "resolution": "32x32", "stride": 500, "out": tmp_path}
    episode = simstrata.open_dataset(simstrata.drive(tmp_path / "cart.yaml", **QUICK, **options).path)[0]
    assert (episode.scan("laser", 0).ranges[8:] > 0.2).mean() > 0.5
    assert episode.links["cart/laser"].id not in episode.scan("laser", 0).link_ids
    assert not episode.mask("camera", 0, "cart").any()


def test_a_camera_that_sees_only_the_robot_is_left_out(tmp_path):
    wall = part("wall", "base_link", "fixed", "0.2 0 0.2", '<box size="0.01 0.5 0.45"/>')
    draft = draft_rig(model(tmp_path, wall))
    assert list(draft.settings["sensors"]) == ["front", "laser"] and "sees only the robot" in draft.text


def test_a_draft_that_does_not_drive_fails(cli, tmp_path):
    ran = cli("assets", "rig", model(tmp_path, "", ('radius="0.03"', 'radius="0.3"')), "--out", "cart.yaml")
    assert ran.code == 1 and "In a trial" in ran.err and "In a trial" in (tmp_path / "cart.yaml").read_text()


def test_xacro_arguments_go_into_the_draft(cli, tmp_path):
    path = model(tmp_path, "", ("0.16 0", "$(arg half) 0"))
    found = json.loads(cli("assets", "rig", path, "half:=0.2", "--out", "cart.yaml", "--json").out)["draft"]
    assert (found["arguments"], found["wheels"]["track"]) == ({"half": "0.2"}, 0.4)
    assert simstrata.drive("cart.yaml", render=False, **QUICK).ok


@pytest.mark.parametrize("backend", ["mujoco", "sapien", "ovphysx"])
def test_an_arm_is_held_and_a_caster_is_free(tmp_path, backend):
    pytest.importorskip(backend)
    changes = (
        ('radius="0.03"/></geometry></collision>\n', 'radius="0.01"/></geometry></collision>\n'),
        ("left_axle", "left/axle"),
    )
    settings = draft_rig(model(tmp_path, ARM + CASTER, *changes)).settings
    assert settings["home"] == {"arm/lift": 0, "arm/shoulder": -0.5, "arm/roll": 0}
    (tmp_path / "cart.yaml").write_text(yaml.safe_dump(settings | {"home": {"arm/lift": 0.1}}))
    summary = simstrata.drive(tmp_path / "cart.yaml", render=False, out=tmp_path, backend=backend, **QUICK)
    episode = simstrata.open_dataset(summary.path)[0]
    joints = dict(zip((joint.name for joint in episode.scene.joints), episode.joint_positions.T, strict=True))
    for name, position in {"lift": 0.1, "shoulder": -0.5, "elbow": 0.5, "roll": 0}.items():
        assert np.abs(joints[f"cart/arm_{name}"] - position).max() < 0.01
    assert np.ptp(joints["cart/roller"]) > 10


def test_four_driven_wheels_steer_by_skidding(tmp_path):
    tyre = '<sphere radius="0.08"/>'
    rear = "".join(
        part(f"rear{y}", "base_link", "continuous", f"-0.25 {y} 0", tyre, '<axis xyz="0 1 0"/>')
        for y in (-0.16, 0.16)
    )
    draft = draft_rig(model(tmp_path, rear, ('radius="0.03"', 'radius="0.01"')), tmp_path / "cart.yaml")
    assert not draft.faults and draft.settings["wheels"]["left"] == ["left_axle", "rear0.16"]
    assert simstrata.drive(tmp_path / "cart.yaml", render=False, out=tmp_path, **QUICK).n_attempts == 1


def test_a_camera_is_found_by_its_optical_frame(tmp_path):
    optical = part("eye_optical_frame", "eye", "fixed", '0 0.01 0" rpy="-1.5707963 0 0', "")
    sensors = draft_rig(model(tmp_path, part("eye", "base_link", "fixed", "0 0.2 0.3", "") + optical)).sensors
    assert (sensors["eye"]["position"], sensors["eye"]["rpy_degrees"]) == ([0, 0.01, 0], [0, 0, 90])


def test_a_drive_in_which_the_arm_sags_is_no_success(tmp_path, monkeypatch):
    draft_rig(model(tmp_path, ARM), tmp_path / "cart.yaml")
    monkeypatch.setattr("simstrata.assets.mobile.held_joints.SAG", 1.0)
    summary = simstrata.drive(tmp_path / "cart.yaml", render=False, out=tmp_path, max_attempts=1, **QUICK)
    assert summary.n_success == 0 and "lost its pose" in str(summary.rejections)


@pytest.mark.parametrize(
    ("home", "words"),
    [({"arm/lfit": 0}, "Did you mean 'arm/lift'"), ({"arm/lift": 2}, "limits"), ({"arm/elbow": 0}, "mimics")],
)
def test_a_bad_home_is_named(tmp_path, home, words):
    settings = {"model": str(model(tmp_path, ARM)), "radius": 1, "height_band": [0.1, 1], "sensors": {}}
    wheels = {"left": "left_axle", "right": "right_axle", "radius": 0.08, "track": 0.32}
    (tmp_path / "cart.yaml").write_text(yaml.safe_dump(settings | {"wheels": wheels, "home": home}))
    with pytest.raises(InputError, match=words):
        simstrata.drive(tmp_path / "cart.yaml", render=False, out=tmp_path, **QUICK)
