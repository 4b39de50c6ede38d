#!/usr/bin/env python3
"""Opens one of the stages beside this file in Isaac Sim. It has never been tried on a real installation.

Set ISAAC_SIM_DIR to the folder that holds Isaac Sim's python.sh, or ISAAC_LAB_DIR to the one that holds
Isaac Lab's isaaclab.sh. It needs nothing else but Python.
"""

import argparse
import os
import sys
from pathlib import Path

PYTHONS = {"ISAAC_SIM_DIR": ("python.sh",), "ISAAC_LAB_DIR": ("isaaclab.sh", "-p")}


def find_python() -> list[str] | None:
    """Return the command that runs a script in the user's Isaac Sim, or None if neither variable is set."""
    for variable, (script, *flags) in PYTHONS.items():
        if folder := os.environ.get(variable):
            path = Path(folder).expanduser() / script
            if not os.access(path, os.X_OK):
                raise FileNotFoundError(f"{variable} is {folder}, which has no {script} that can be run.")
            return [str(path), *flags]
    return None


def show(stage: Path, simulate: bool) -> None:
    """Open a stage from inside Isaac Sim, with physics if `simulate` and otherwise the recorded motion."""
    from isaacsim import SimulationApp

    application = SimulationApp({"headless": False})
    import omni.usd  # It exists only once the application runs.

    context = omni.usd.get_context()
    context.open_stage(str(stage))
    unused = stage.with_name("motion.usdc" if simulate else "physics.usda")
    if stage.with_name("motion.usdc").exists():  # The two would fight over the bodies.
        context.get_stage().MuteLayer(str(unused))
    while application.is_running():
        application.update()
    application.close()


def main() -> None:
    here = Path(__file__).resolve()
    names = sorted(path.parent.name for path in here.parent.glob("*/scene.usda"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default=min(names, default=""), help="a stage's folder")
    parser.add_argument("--simulate", action="store_true", help="play physics, not the recorded motion")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    name = Path(arguments.name).name
    if name not in names:
        parser.error(f"there is no {name}/scene.usda in {here.parent}")
    if arguments.inside:
        show(here.parent / name / "scene.usda", arguments.simulate)
        return
    try:
        python = find_python()
    except FileNotFoundError as error:
        parser.error(str(error))
    if python is None:
        parser.error(f"set {' or '.join(PYTHONS)}")
    os.execv(python[0], [*python, str(here), *sys.argv[1:], "--inside"])


if __name__ == "__main__":
    main()
