"""Record your own MuJoCo loop as a run: `python examples/record_your_loop.py`."""

from pathlib import Path

import mujoco
import numpy as np

import simstrata

model = mujoco.MjModel.from_xml_path(str(Path(__file__).with_name("pusher.xml")))
rng = np.random.default_rng(0)

with simstrata.Recorder(model, "data/mine", fps=25, cameras=["front"], resolution="320x240") as recorder:
    for _ in range(2):
        data = mujoco.MjData(model)
        data.qpos[2] = rng.uniform(-0.08, 0.08)  # The ball's y.
        for row in range(30):
            data.ctrl[0] = 0.012 * row
            recorder.add(data, action=data.ctrl)
            mujoco.mj_step(model, data, nstep=20)  # 20 steps of 2 ms are one row at 25 fps.
        print(recorder.save_episode(prompt="Push the ball.", success=data.body("ball").xpos[0] > 0.1))
