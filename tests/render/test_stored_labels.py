"""What the reader gives for a collected episode, against MuJoCo's ray caster on the full Panda."""

import numpy as np
import pytest
from oracles import RayOracle

import simstrata
from simstrata.runs.attempt import build_world
from simstrata.tasks.pick_cube import PickCube


def collected(folder, resolution, stride, **options):
    options |= {"cameras": "front,wrist", "layers": "masks", "resolution": resolution, "stride": stride}
    episode = simstrata.open_dataset(simstrata.collect("pick_cube", 1, folder, seed=5, **options).path)[0]
    return episode, RayOracle(build_world(PickCube(), 5, episode.meta["attempt"]).full_spec())


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return collected(tmp_path_factory.mktemp("labels"), "160x120", 1)


def check_row(episode, oracle, name, t):
    camera = episode.stored.meta.cameras[name]
    oracle.set_state(episode.engine_state(t))
    rays = oracle.cast(camera)
    inner = rays.off_edges()
    links = oracle.link_ids(rays, list(episode.links))
    assert inner.mean() > 0.5

    assert (episode.link_ids(name, t) == links).mean() >= 0.999
    owners = np.array([0, *(episode.entities[link.split("/")[0]].id for link in episode.links)])[links]
    assert (episode.instances(name, t) == owners).mean() >= 0.999
    assert oracle.depth_error(camera, rays, episode.depth(name, t)) < 1e-4
    cosines = (episode.normals(name, t) * rays.normal).sum(-1)[inner]
    assert (cosines > np.cos(np.radians(1))).mean() >= 0.995  # The rest lie on a crease between triangles.
    eye, rotation = oracle.camera_frame(camera)
    np.testing.assert_allclose(episode.camera_pose(name, t)[:3], np.column_stack([rotation, eye]), atol=1e-9)

    for entity, role in (("panda", "robot"), ("cube", "object")):
        alone = oracle.cast(camera, only=entity)
        assert (alone.geom >= 0).any()
        for key in (entity, role):
            assert (episode.mask(name, t, key) == (owners == episode.entities[entity].id)).mean() >= 0.999
            assert (episode.mask(name, t, key, amodal=True) == (alone.geom >= 0)).mean() >= 0.999
            assert oracle.depth_error(camera, alone, episode.depth(name, t, key), entity) < 1e-4

    flow = oracle.flow(camera, rays, lambda: oracle.set_state(episode.engine_state(t + camera.stride)))
    assert np.abs(flow).max() > 0.1
    assert np.abs(episode.flow(name, t) - flow)[inner].max() < 0.05


@pytest.mark.parametrize("camera", ["front", "wrist"])
@pytest.mark.parametrize("share", [0.2, 0.75])
def test_stored_labels_match_rays(small, camera, share):
    check_row(*small, camera, int(share * len(small[0])))


@pytest.mark.slow
def test_labels_follow_a_distorting_lens(tmp_path):
    episode, oracle = collected(
        tmp_path, "160x120", 6, effects={"distortion": [-0.12, 0.03, 0.004, -0.003, 0.002]}
    )
    assert episode.distortion("wrist").tolist() == [-0.12, 0.03, 0.004, -0.003, 0.002]
    for camera in ("front", "wrist"):
        for row in (24, 78):
            check_row(episode, oracle, camera, row)
    assert simstrata.validate(episode.path).ok


@pytest.mark.slow
def test_full_size_labels_match_rays_across_a_stride(tmp_path):
    episode, oracle = collected(tmp_path, "640x480", 3)
    for camera, share in (("front", 0.75), ("wrist", 0.25)):
        check_row(episode, oracle, camera, int(share * len(episode)) // 3 * 3)


def test_frame_0_shows_its_own_episode(tmp_path):
    """Episodes that follow each other in one process, with the cube at opposite ends of the table."""
    centres = []
    for i, y in enumerate((-0.25, 0.25)):
        run = simstrata.collect("pick_cube", 1, tmp_path / str(i), options={"y": (y, y)}, stride=500)
        episode = simstrata.open_dataset(run.path)[0]
        point = np.linalg.inv(episode.camera_pose("front", 0)) @ (*episode.pose("cube")[0, :3], 1)
        u, v = np.round(episode.intrinsics("front") @ point[:3] / point[2]).astype(int)[:2]
        assert episode.mask("front", 0, "cube")[v, u]
        red, green, _ = episode.rgb("front", 0)[v, u].astype(int)
        assert red > 2 * green
        centres.append(u)
    assert abs(centres[0] - centres[1]) > 100
