import pytest
from samples import Tilted, write_captures

import simstrata

IMAGES = {"resolution": "128x96", "cameras": "front,wrist", "workers": 0}


@pytest.fixture(scope="session")
def arm_runs(tmp_path_factory):
    """A folder with two `pick_cube` episodes, then one of `samples.Tilted`. Tests must not change it."""
    out = tmp_path_factory.mktemp("arms")
    assert simstrata.collect("pick_cube", 2, out, **IMAGES).ok
    assert simstrata.collect(Tilted(), 1, out, **IMAGES).ok
    return out


@pytest.fixture(scope="session")
def real_runs(tmp_path_factory):
    """Imported captures: `mug` has episodes 0 to 2 and `towel` 3 and 4, of different lengths."""
    folder = tmp_path_factory.mktemp("real")
    for name, lengths in {"mug": {0: 23, 1: 10, 2: 31}, "towel": {3: 17, 4: 1}}.items():
        captures = write_captures(folder / "captures" / name, lengths)
        assert simstrata.import_episodes(captures, folder / "runs", prompt=f"Move the {name}.", workers=0).ok
    return folder / "runs"


@pytest.fixture(scope="session")
def two_arm_run(tmp_path_factory):
    """Two arms and household objects, with every second row rendered."""
    out = tmp_path_factory.mktemp("two")
    options = {"cameras": "front,wrist,right_panda_wrist", "resolution": "192x144", "stride": 2, "workers": 0}
    return simstrata.collect("tomato_bowl_handoff", 1, out, **options).path
