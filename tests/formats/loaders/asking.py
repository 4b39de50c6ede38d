"""Asking `judge.py` in one of the environments that `install.py` builds."""

import os
import pickle
import subprocess
import tempfile
from pathlib import Path

RELEASES = {"v2.1": "lerobot-v2.1", "v3": "lerobot-v3"}
"""The format that each environment's loader reads."""


def ask(loaders, release, command, request):
    with tempfile.TemporaryDirectory() as folder:
        asked = Path(folder, "request")
        answered = Path(folder, "answer")
        asked.write_bytes(pickle.dumps(request))
        python = Path(loaders, release, "bin/python").absolute()
        offline = {
            "HF_HOME": folder,
            "HF_HUB_OFFLINE": "1",
            "HF_DATASETS_OFFLINE": "1",
            "OMP_NUM_THREADS": "1",
        }
        arguments = [python, "-I", Path(__file__).with_name("judge.py"), command, asked, answered]
        ran = subprocess.run(
            arguments, env=os.environ | offline, capture_output=True, text=True, errors="replace"
        )
        if ran.returncode:
            raise RuntimeError(ran.stderr[-4000:])
        return pickle.loads(answered.read_bytes())
