import numpy as np
import pytest
from toys import collect_drops

import simstrata
from simstrata.utils.errors import Notice

LENS = {"resolution": "64x48", "intrinsics": (50, 60, 30.5, 20)}


def test_intrinsics_are_stored_as_given_and_scale_with_a_later_size(tmp_path):
    run = collect_drops(tmp_path, 1, camera={"front": LENS}, stride=50).path
    expected = [[50, 0, 30.5], [0, 60, 20], [0, 0, 1]]
    np.testing.assert_array_equal(simstrata.open_dataset(run)[0].intrinsics("front"), expected)
    simstrata.rerender(run, tmp_path / "twice", resolution="128x96", workers=0)
    expected = [[100, 0, 61.5], [0, 120, 40.5], [0, 0, 1]]
    np.testing.assert_allclose(simstrata.open_dataset(tmp_path / "twice")[0].intrinsics("front"), expected)


def test_a_new_camera_joins_the_defaults_and_rides_on_its_link(tmp_path):
    under = {"link": "box", "pose": (0, 0, -0.06, 0, 1, 0, 0), "layers": "depth"}
    run = collect_drops(tmp_path, 1, camera={"under": under}, resolution="32x32").path
    episode = simstrata.open_dataset(run)[0]
    assert episode.cameras == ["front", "under"]
    for t in (0, 4):
        height = episode.pose("box")[t, 2] - 0.06
        assert episode.depth("under", t)[16, 16] == pytest.approx(height - 0.3, abs=1e-5)


def test_settings_that_would_be_lost_are_named(drop_copy, tmp_path):
    under = {"under": {"link": "box", "pose": (0, 0, -0.06, 0, 1, 0, 0)}}
    with pytest.warns(Notice, match="'under' has settings but is not rendered.*--cameras front,under"):
        collect_drops(tmp_path / "new", 1, camera=under, cameras="front", render=False)
    with pytest.warns(Notice, match="keeps other image settings"):
        simstrata.rerender(drop_copy / "episode_000001", resolution="32x32", overwrite=True, workers=0)


@pytest.mark.parametrize(
    ("camera", "message"),
    [
        ({"position": (0, 0, 1)}, "position and look_at go together"),
        ({"position": (0, 0, 1), "look_at": (0, 0, 1)}, "must differ"),
        ({"position": (0, 0, 1), "look_at": (1, 0, 0), "up": (0, 0, 0)}, "up must not be zero"),
        ({"pose": (0, 0, 0, 0, 0, 0, 0)}, "must have length 1"),
        ({"intrinsics": (50, 50, 20, 20)}, "need the camera's own resolution"),
        (LENS | {"fov_degrees": 40}, "not both"),
        ({"link": "box"}, "needs a pose"),
    ],
)
def test_cameras_that_cannot_be_are_refused(tmp_path, camera, message):
    with pytest.raises(simstrata.InputError, match=message):
        collect_drops(tmp_path, 1, camera={"front": camera})
