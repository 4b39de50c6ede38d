import subprocess
import sys

import numpy as np
import pytest
from toys import Drop

import simstrata


def test_restarting_from_any_row_repeats_the_next_exactly(panda_run):
    episode = simstrata.open_dataset(panda_run)[0]
    simulation = simstrata.restart(episode, 0)
    contacts = episode.contacts().to_pylist()
    for t in range(len(episode) - 2, -1, -1):
        simulation.restore(episode.engine_state(t), {})
        simulation.step({"panda": episode.actions[t]})
        np.testing.assert_array_equal(simulation.row.poses, episode.link_poses(t + 1))
        forces = [contact["force"] for contact in contacts if contact["frame"] == t + 1]
        assert simulation.row.contacts["force"].tolist() == forces


@pytest.mark.parametrize("share", [0.3, 0.7, 0.99])
def test_a_restart_runs_on_to_the_same_end(panda_run, share):
    episode = simstrata.open_dataset(panda_run)[0]
    t = int(share * len(episode))
    simulation = simstrata.restart(episode.path, t - len(episode))
    np.testing.assert_array_equal(simulation.states()["panda"], episode.state[t])
    for action in episode.actions[t:-1]:
        simulation.step({"panda": action})
    np.testing.assert_array_equal(simulation.row.engine_state, episode.engine_state(-1))


@pytest.mark.slow
def test_stored_actions_replay_without_drift_in_a_new_process(panda_run):
    script = """
import sys, simstrata
episode = simstrata.open_dataset(sys.argv[1])[0]
simulation, same = simstrata.restart(episode, 0), 0
for t, action in enumerate(episode.actions[:-1], 1):
    simulation.step({"panda": action})
    same += (simulation.row.poses == episode.link_poses(t)).all()
print(same)
"""
    same = subprocess.check_output([sys.executable, "-c", script, panda_run], text=True)
    assert int(same) == len(simstrata.open_dataset(panda_run)[0]) - 1


def test_the_stored_world_is_used_whatever_the_task_builds_now(drop_run):
    episode = simstrata.open_dataset(drop_run)[1]
    for task in (None, Drop(x=(0, 0.1))):
        np.testing.assert_array_equal(simstrata.restart(episode, 0, task).row.poses, episode.link_poses(0))
        assert simstrata.replay(episode.path, task)[0].metres == 0
