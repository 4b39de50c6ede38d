import os
from pathlib import Path

import pytest

import simstrata


@pytest.fixture(scope="session")
def shared_data():
    if not (folder := os.environ.get("SIMSTRATA_TEST_DATA")):
        pytest.skip("SIMSTRATA_TEST_DATA does not name the folder with `maps` and `policies`")
    assert Path(folder, "maps").is_dir() and Path(folder, "policies").is_dir()
    return Path(folder)


@pytest.fixture(scope="session")
def carter_run(tmp_path_factory):
    """One short drive with a stereo pair and every other sensor. Tests must not change it."""
    return simstrata.drive(
        out=tmp_path_factory.mktemp("carter"),
        racks=4,
        distance=3,
        cameras="front_left,front_right",
        layers="rgb,instance,depth,normals",
        resolution="160x100",
        stride=30,
        sensors="lidar,scan,imu",
        sensor={"lidar": {"rate": 1, "samples": 256}, "scan": {"rate": 1}},
        workers=0,
    ).path


@pytest.fixture
def carter(carter_run):
    with simstrata.open_episode(carter_run / "episode_000000") as episode:
        yield episode
