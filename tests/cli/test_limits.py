"""Numbers past any use are refused before anything is written."""

import pytest
from toys import collect_drops

import simstrata

HUGE = "9" * 40


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("collect --task pick_cube --episodes 1000000000", "episodes"),
        ("sweep --tasks pick_cube --episodes 1000000000", "episodes"),
        ("eval --task pick_cube --policy none:act --episodes 1000000000", "episodes"),
        (f"collect --task pick_cube --seed {HUGE}", "seed"),
        (f"collect --task pick_cube --randomise lights --set randomise.seed={HUGE}", "randomise.seed"),
        (f"collect --task pick_cube --set camera.front.effects.seed={HUGE}", "effects.seed"),
        (f"eval --task pick_cube --policy none:act --seed {HUGE}", "seed"),
        (f"render nothing --randomise lights --seed {HUGE}", "seed"),
        (f"map warehouse --scene-seed {HUGE}", "scene_seed"),
        ("map warehouse --inflate inf", "inflate"),
        ("map warehouse --inflate 1e9", "inflate"),
        ("map warehouse --inflate nan", "inflate"),
    ],
)
def test_a_number_past_its_limit_is_refused(cli, tmp_path, command, named):
    ran = cli(*command.split(), "--out", "out")
    assert ran.code == 2
    assert named in ran.err
    assert not list(tmp_path.iterdir())


def test_the_largest_seed_is_stored_whole(tmp_path):
    run = collect_drops(tmp_path, 1, seed=2**64 - 1, stride=30, export="frames").path
    assert simstrata.open_dataset(run)[0].meta["seed"] == 2**64 - 1
