"""Cameras, LiDARs and IMUs, against the map, each other and MuJoCo's rays."""

import shutil

import mujoco
import numpy as np
import pytest
from scipy.ndimage import map_coordinates
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import simstrata
from simstrata.render.rays import RayCaster
from simstrata.world import World

pytestmark = pytest.mark.slow


def unprojected(episode, camera, t):
    depth = episode.depth(camera, t)
    rows, columns = np.nonzero(depth)
    rays = np.column_stack([columns, rows, np.ones_like(rows)]) @ np.linalg.inv(episode.intrinsics(camera)).T
    pose = episode.camera_pose(camera, t)
    return rays * depth[rows, columns, None] @ pose[:3, :3].T + pose[:3, 3]


@pytest.mark.parametrize("sensor", ["front_left", "lidar", "scan"])
def test_points_land_on_occupied_cells(carter, sensor):
    read = (
        (lambda t: unprojected(carter, sensor, t))
        if sensor in carter.cameras
        else (lambda t: carter.scan(sensor, t).points())
    )
    points = np.concatenate([read(t) for t in carter.rows(sensor)])
    points = points[(points[:, 2] > 0.1) & (points[:, 2] < 0.62)]
    occupied = KDTree(carter.occupancy.to_world(np.argwhere(carter.occupancy.cells == 100)))
    assert len(points) > 500 and occupied.query(points[:, :2])[0].max() < 0.037  # Half a cell's diagonal.


def test_stereo_disparity_agrees_with_depth(carter):
    left, right = (carter.depth(camera, 60) for camera in carter.cameras)
    rows, columns = np.indices(left.shape)
    shifted = columns - carter.intrinsics("front_left")[0, 0] * 0.15 / left
    seen = shifted >= 0
    inverse = map_coordinates(1 / right, [rows[seen], shifted[seen]], order=1)
    assert (
        np.abs(inverse * left[seen] - 1) < 1e-3
    ).mean() > 0.85  # The rest is hidden from one side, or an edge.
    greys = [carter.rgb(camera, 60).mean(2) for camera in carter.cameras]

    def mismatch(share):
        moved = columns[seen] + share * (shifted - columns)[seen]
        return np.abs(map_coordinates(greys[1], [rows[seen], moved], order=1) - greys[0][seen]).mean()

    assert min((0, 0.5, 1, 1.5), key=mismatch) == 1


def test_semantic_ids_are_the_classes_of_the_instances(carter):
    names = np.array(["", *(entity.category for entity in carter.entities.values())])
    classes = np.array(carter.classes)[carter.semantics("front_left", 0)]
    assert (classes == names[carter.instances("front_left", 0)]).all() and classes[-1, 80] in (
        "floor",
        "floor_marking",
    )


def test_the_integrated_imu_follows_the_pose(carter):
    imu = carter.imu()
    truth = carter.pose("carter")
    turns = Rotation.from_quat(truth[:, 3:], scalar_first=True)
    places = truth[:, :3] + turns.apply((-0.11, 0, 0.2))
    turn = turns[0]
    place = places[0]
    velocity = np.zeros(3)
    for spin, force in zip(imu.angular_velocity[1:], imu.linear_acceleration[1:], strict=True):
        change = (turn.apply(force) - (0, 0, 9.81)) / 30
        turn = turn * Rotation.from_rotvec(spin / 30)
        place = place + (velocity + change / 2) / 30
        velocity = velocity + change
    assert np.linalg.norm(place - places[-1]) < 0.02 and np.linalg.norm(places[0] - places[-1]) > 2
    assert (turn.inv() * turns[-1]).magnitude() < 1e-6
    assert imu.linear_acceleration[0] == pytest.approx((0, 0, 9.81))
    assert imu.angular_velocity[1:, 2] == pytest.approx(carter.velocity("carter")[1:, 5], abs=0.1)


def test_render_adds_noise_new_sensors_and_takes_mobilitygens_intervals(carter, carter_run, cli, tmp_path):
    noise = [
        "sensor.scan.noise=0.02",
        "sensor.scan.dropout=0.25",
        "sensor.imu.gyro_noise=0.01",
        "sensor.up.type=imu",
    ]
    flags = [
        *(word for change in noise for word in ("--set", change)),
        "--set",
        "sensor.up.rpy_degrees=[0,-90,0]",
    ]
    flags += [
        "--cameras",
        "chase",
        "--layers",
        "flow,semantic",
        "--render-interval",
        20,
        "--write-interval",
        3,
    ]
    assert cli("render", carter_run, "--out", "again", "--workers", 0, *flags).code == 0
    noisy = simstrata.open_dataset(tmp_path / "again")[0]
    assert (
        noisy.rows("chase").step == 60
        and noisy.mask("chase", 60, "carter").any()
        and noisy.flow("chase", 0).any()
    )
    ranges = noisy.scan("scan", 30).ranges
    clean = carter.scan("scan", 30).ranges
    assert (ranges == 0).mean() == pytest.approx(0.25, abs=0.06)
    assert (ranges - clean)[ranges > 0].std() == pytest.approx(0.02, rel=0.15)
    assert (noisy.imu().angular_velocity - carter.imu().angular_velocity).std() == pytest.approx(
        0.01 * 30**0.5, rel=0.15
    )
    assert noisy.imu("up").linear_acceleration[0] == pytest.approx((9.81, 0, 0))
    assert (
        "--overwrite"
        in cli("render", shutil.copytree(carter_run, tmp_path / "copy"), "--sensors", "imu", *flags[:2]).err
    )


def test_rays_meet_what_mujocos_do():
    rng = np.random.default_rng(0)
    spec = mujoco.MjSpec()
    spec.add_mesh(name="rock", uservert=rng.normal(0, 0.3, 90))
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(3, 2, 1), pos=(0, 0, -2))
    for index, kind in enumerate(["BOX", "SPHERE", "ELLIPSOID", "CYLINDER", "CAPSULE", "MESH"] * 6):
        body = spec.worldbody.add_body(
            pos=rng.uniform(-2, 2, 3), quat=rng.normal(size=4), mocap=index % 4 == 0
        )
        body.add_geom(
            type=getattr(mujoco.mjtGeom, f"mjGEOM_{kind}"),
            size=rng.uniform(0.1, 0.5, 3),
            meshname="rock" * (kind == "MESH"),
        )
    world = World(spec).compile()
    data = mujoco.MjData(world.model)
    data.mocap_pos += 0.3
    mujoco.mj_forward(world.model, data)
    origin = np.array([0.1, 0.2, 3.5])
    rays = Rotation.random(3000, rng).apply((1, 0, 0))
    geom = np.zeros(1, np.int32)
    truth = np.array(
        [(mujoco.mj_ray(world.model, data, origin, ray, None, 1, -1, geom), geom[0]) for ray in rays]
    )
    ranges, links = RayCaster(world.scene).cast(world.link_poses(data), origin, rays, 0.0, 6.0)
    hit = (truth[:, 0] > 0) & (truth[:, 0] < 6)
    assert ranges == pytest.approx(truth[:, 0] * hit, abs=1e-4)
    assert (links == world.geom_links[truth[:, 1].astype(int)] * hit).all() and len(set(links)) > 20


def test_a_drive_cannot_be_amplified(carter_run, tmp_path):
    with pytest.raises(simstrata.InputError, match="has no arm"):
        simstrata.mimic(carter_run, out=tmp_path)
