"""The benchmark's baseline must draw the same thing as simstrata does."""

import subprocess
import sys
from pathlib import Path

import pytest

COMPARE = """
from benchmarks.baseline import NINE_PASSES, MujocoLayers
from simstrata.render.cpu.renderer import CpuRenderer
from simstrata.runs.attempt import build_world, simulate_attempt
from simstrata.tasks.pick_cube import PickCube

world = build_world(PickCube(), 0, 0)
recording = simulate_attempt(PickCube(), world.compile(), 0, 0).recording
for name in ("front", "wrist"):
    camera = recording.scene.camera(name)
    frame = CpuRenderer(recording.scene).render(list(recording.link_poses())[100], camera)
    theirs = MujocoLayers(world, camera, stripped=True)
    theirs.pose(recording.engine_state[100:101][0].copy())
    for role, entity in (("robot", "panda"), ("object", "cube")):
        assert ((role,), "ids") in NINE_PASSES
        theirs.draw([((role,), "ids")])
        a, b = theirs.color[::-1].any(2), frame.entity_depths[entity].whole(camera) > 0
        print((a & b).sum() / (a | b).sum())
    theirs.close()
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the baseline needs Mesa's EGL")
def test_opengl_gives_the_same_amodal_masks():
    """In a process of its own, since MuJoCo chooses its GL on import."""
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", COMPARE], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    overlaps = [float(line) for line in done.stdout.split()]
    assert len(overlaps) == 4 and min(overlaps) > 0.99
