"""`make test-wheel`: build the wheel, and use it as a stranger would. It needs a package index.

Give another interpreter, or `git` to install from the repository's URL: `wheel_check.py python3.13 git`.
"""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2].absolute()
NOBODY = 65534
JOBS = (
    "collect --task pick_cube --episodes 2 --out data",
    "validate data",
    "export data --format lerobot --out lerobot",
)
PLATFORMS = {
    "Linux on Arm": ["manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 36))],
    "Apple silicon": ["macosx_14_0_arm64"],
}


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, **options)


def shared(python, folder):
    """The interpreter, or a copy of it where it lies in a home that strangers cannot enter."""
    asked = run(python, "-c", "import sys; print(sys.base_prefix)", capture_output=True, text=True)
    prefix = Path(asked.stdout.strip())
    if all(above.stat().st_mode & stat.S_IXOTH for above in (prefix, *prefix.parents)):
        return python
    left_out = shutil.ignore_patterns("site-packages", "test", "__pycache__")
    return shutil.copytree(prefix, folder, symlinks=True, ignore=left_out) / "bin/python3"


def check(folder, python=sys.executable, source="wheel"):
    run(shared(python, folder / "python"), "-m", "venv", folder / "venv")
    programs = folder / "venv/bin"
    pip = [programs / "python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    # From a copy, so that nothing stale in `build/` gets in.
    shutil.copytree(ROOT / "src", folder / "source/src", ignore=shutil.ignore_patterns("*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "NOTICE"):
        shutil.copy(ROOT / name, folder / "source")
    run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, folder / "source")
    (wheel,) = folder.glob("*.whl")
    wanted = f"git+{ROOT.as_uri()}" if source == "git" else wheel
    run(*pip, "install", "--only-binary", ":all:", "--constraint", ROOT / "constraints.txt", wanted)

    (site,) = folder.glob("venv/lib/*/site-packages")
    sources = (
        path for path in (ROOT / "src/simstrata").rglob("*") if path.is_file() and path.suffix != ".pyc"
    )
    missing = [path for path in sources if not (site / path.relative_to(ROOT / "src")).exists()]
    assert not missing, f"The wheel lacks {missing}."

    (home := folder / "home").mkdir()
    environment = {"HOME": home, "PATH": programs, "LD_LIBRARY_PATH": folder / "python/lib"}
    stranger = {"cwd": home, "env": environment}
    if os.geteuid() == 0:
        folder.chmod(0o755)
        os.chown(home, NOBODY, NOBODY)
        stranger |= {"user": NOBODY, "group": NOBODY, "extra_groups": []}
    run("chmod", "-R", "a+rX,a-w", folder / "venv")
    try:
        for job in JOBS:
            run(programs / "simstrata", *job.split(), **stranger)
    finally:
        run("chmod", "-R", "u+w", folder / "venv")

    for name, tags in PLATFORMS.items():
        target = ["--target", folder / "nowhere", *(f"--platform={tag}" for tag in tags)]
        run(*pip, "install", "--dry-run", "--only-binary", ":all:", *target, wheel)
        print(f"The core resolves to wheels for {name}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        check(Path(scratch), *sys.argv[1:])
