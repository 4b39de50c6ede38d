"""Builds an environment that holds one release of lerobot, to judge exports with: `install.py v2.1 FOLDER`.

The two releases need other versions of Python and PyTorch than each other. PyTorch comes from conda-forge,
whose CPU build is far smaller than PyPI's CUDA build; py-rattler fetches it, so conda is not needed.
"""

import asyncio
import shutil
import subprocess
import sys
from pathlib import Path

import rattler

CONDA = {
    "v2.1": ["pytorch 2.7.* cpu_generic*", "torchvision 0.22.* cpu*", "torchcodec 0.7.* cpu*", "numpy 2.2.*"],
    "v3": ["pytorch 2.13.* cpu_generic*", "torchvision 0.28.* cpu*"],
}
JUDGES = {"v2.1": ["lerobot==0.3.3", "robomimic==0.3.0"], "v3": ["lerobot==0.7.1"]}
"""Without what they ask for, most of which is for robots and policies. The .txt files have what they need."""


async def create(specs, folder):
    platform = rattler.VirtualPackage.detect()
    records = await rattler.solve(
        ["conda-forge"], ["python 3.12.*", "pip", *specs], virtual_packages=platform
    )
    await rattler.install(records, folder, show_progress=False)


if __name__ == "__main__":
    release = sys.argv[1]
    folder = Path(sys.argv[2]).absolute()
    shutil.rmtree(folder, ignore_errors=True)
    asyncio.run(create(CONDA[release], folder))
    pip = [folder / "bin/python", "-I", "-m", "pip", "install", "--quiet", "--no-compile"]
    pip += ["--no-warn-conflicts"]
    subprocess.run([*pip, "--requirement", Path(__file__).with_name(f"{release}.txt")], check=True)
    subprocess.run([*pip, "--no-deps", *JUDGES[release]], check=True)
