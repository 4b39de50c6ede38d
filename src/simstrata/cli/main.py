"""The entry point, which parses the arguments, runs the command and returns an exit code."""

import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from dataclasses import make_dataclass
from typing import Any

import tyro

import simstrata
from simstrata.cli.analysis import Diff, Report, Review
from simstrata.cli.assets import Assets
from simstrata.cli.checks import Doctor, Tasks, Validate
from simstrata.cli.collect import Collect, Render, Sweep
from simstrata.cli.drive import Drive, Map
from simstrata.cli.evaluation import Eval
from simstrata.cli.fleet import Film, Fleet
from simstrata.cli.formats import Export, Import, Merge, Push
from simstrata.cli.grasps import Grasps
from simstrata.cli.jobs import Run
from simstrata.cli.mimic import Mimic
from simstrata.cli.teleop import Bridge, Calibrate, Teleop, Ui
from simstrata.cli.usage_errors import find_usage_error
from simstrata.cli.view import View
from simstrata.utils.errors import SimstrataError, unknown_name_error

COMMANDS: dict[str, Any] = {
    "run": Run,
    "collect": Collect,
    "mimic": Mimic,
    "sweep": Sweep,
    "drive": Drive,
    "fleet": Fleet,
    "map": Map,
    "render": Render,
    "film": Film,
    "validate": Validate,
    "report": Report,
    "review": Review,
    "view": View,
    "diff": Diff,
    "export": Export,
    "import": Import,
    "merge": Merge,
    "push": Push,
    "eval": Eval,
    "teleop": Teleop,
    "teleop bridge": Bridge,
    "teleop calibrate": Calibrate,
    "ui": Ui,
    "tasks": Tasks,
    "assets": Assets,
    "grasps": Grasps,
    "doctor": Doctor,
}


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    print(f"note: {message}", file=sys.stderr)


def _parse(arguments: list[str]) -> Any:
    name = arguments[0]
    if name not in COMMANDS and not name.startswith("-"):
        raise unknown_name_error("command", name, COMMANDS)
    commands = COMMANDS
    if name in ("-h", "--help"):  # The list shows only the first line of each description.
        commands = {
            name: make_dataclass("Summary", [], namespace={"__doc__": command.__doc__.splitlines()[0]})
            for name, command in COMMANDS.items()
        }
    report = io.StringIO()
    try:
        with redirect_stderr(report):
            return tyro.extras.subcommand_cli_from_dict(
                commands,
                prog="simstrata",
                description=simstrata.__doc__,
                args=arguments,
                config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone, tyro.conf.UseAppendAction),
            )
    except SystemExit as stop:
        if (
            stop.code
            and name in COMMANDS
            and (mistake := find_usage_error(COMMANDS[name], arguments[1:], name))
        ):
            raise mistake from None
        sys.stderr.write(report.getvalue())
        raise


@contextmanager
def _no_lost_interrupts() -> Iterator[None]:
    """Resend a Ctrl-C that Python dropped because it arrived while a finaliser was running."""
    timers: list[threading.Timer] = []
    previous = sys.unraisablehook

    def hook(lost: "sys.UnraisableHookArgs") -> None:
        if not issubclass(lost.exc_type, KeyboardInterrupt):
            previous(lost)
            return
        timers.append(threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)))
        timers[-1].start()

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = previous
        for timer in timers:
            timer.cancel()
    if timers:
        raise KeyboardInterrupt


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit code.

    The code is 0 for success, 1 if it fell short or found a fault, 2 for bad input and 130 if interrupted.
    """
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if arguments == ["--version"]:
        print(f"simstrata {simstrata.__version__}")
        return 0
    if " ".join(arguments[:2]) in COMMANDS:
        arguments[:2] = [" ".join(arguments[:2])]
    # No command uses GL, and a setting left over from other work must not stop MuJoCo from loading.
    os.environ["MUJOCO_GL"] = "disable"
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # A name that the locale cannot spell must not end a command.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = _show_warning
    try:
        with _no_lost_interrupts():
            code = int(_parse(arguments).run())
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # As with `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except SimstrataError as error:
        print(f"error: {error}", file=sys.stderr)
        return error.exit_code
    except PermissionError as error:
        print(f"error: Cannot use {error.filename}: permission denied.", file=sys.stderr)
        return 2
    except RuntimeError as error:
        if "home directory" not in str(error):  # All that `ToolPath.expanduser` says of "~nobody".
            raise
        print("error: A path starts with ~ and a name that is no user's.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(
            "Interrupted. Finished episodes are whole; the same command goes on from them.", file=sys.stderr
        )
        return 130
