"""`make bench-realism`: what path tracing and a real camera's flaws cost."""

import os
import tempfile
from functools import partial

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import simstrata
from benchmarks.timing import cpu_seconds, machine

CASES = {
    "None": {},
    "Distortion": {"effects": {"distortion": [-0.2, 0.05]}},
    "Exposure and noise": {"effects": {"exposure": 0.5, "noise": 3}},
    "Motion blur": {"effects": {"shutter": 0.02}},
    "Noisy depth": {"effects": {"depth_noise": 0.003}},
    "Path tracing, 4 samples": {"renderer": "pathtrace", "pathtrace": {"samples": 4}, "stride": 30},
    "Path tracing, 16 samples": {"renderer": "pathtrace", "stride": 30},
}


def main() -> None:
    print(f"{machine()}; `render` of one `pick_cube` episode at 640×480, all layers, CPU ms a frame")
    with tempfile.TemporaryDirectory() as out:
        run = simstrata.collect("pick_cube", 1, out, render=False, workers=0).path
        render = partial(simstrata.rerender, run, out, workers=0, overwrite=True, name="again")
        render(stride=100, **CASES["Distortion"])
        for title, settings in CASES.items():
            spent = cpu_seconds(partial(render, **settings))
            frames = len(simstrata.open_dataset(f"{out}/again")[0].rows("front"))
            print(f"| {title} | {1000 * spent / frames:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
