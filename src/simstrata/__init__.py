"""Robot training data from simulation, with exact layered ground truth, on an ordinary CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simstrata.errors import DamagedDataError, InputError, SimstrataError

if TYPE_CHECKING:
    from simstrata.episodes.dataset import Dataset, open_dataset
    from simstrata.episodes.reader import Episode, open_episode
    from simstrata.evaluation.scoring import evaluate
    from simstrata.formats.hub import push
    from simstrata.formats.lerobot.merging import merge
    from simstrata.formats.validation import validate
    from simstrata.jobs.running import run_job
    from simstrata.runs.collection import collect
    from simstrata.runs.diffing import diff
    from simstrata.runs.doctor import diagnose
    from simstrata.runs.driving import drive
    from simstrata.runs.exporting import export
    from simstrata.runs.filming import film
    from simstrata.runs.fleets import fleet
    from simstrata.runs.importing import import_episodes
    from simstrata.runs.mapping import make_map
    from simstrata.runs.mimicking import mimic
    from simstrata.runs.replaying import replay
    from simstrata.runs.reports import report
    from simstrata.runs.rerendering import rerender
    from simstrata.runs.restarting import restart
    from simstrata.runs.reviewing import review
    from simstrata.runs.safety_checks import check_safety
    from simstrata.runs.sweeping import sweep
    from simstrata.runs.transferring import transfer
    from simstrata.sentences.asking import ask_model
    from simstrata.sentences.composing import parse_sentence
    from simstrata.web.viewer import open_viewer

__version__ = "0.1.0"

__all__ = [
    "DamagedDataError",
    "Dataset",
    "Episode",
    "InputError",
    "SimstrataError",
    "ask_model",
    "check_safety",
    "collect",
    "diagnose",
    "diff",
    "drive",
    "evaluate",
    "export",
    "film",
    "fleet",
    "import_episodes",
    "make_map",
    "merge",
    "mimic",
    "open_dataset",
    "open_episode",
    "open_viewer",
    "parse_sentence",
    "push",
    "replay",
    "report",
    "rerender",
    "restart",
    "review",
    "run_job",
    "sweep",
    "transfer",
    "validate",
]

# Imported on first use, so that `--help` is instant and reading data loads no physics engine.
_HOMES = {
    "Dataset": "episodes.dataset",
    "open_dataset": "episodes.dataset",
    "Episode": "episodes.reader",
    "open_episode": "episodes.reader",
    "validate": "formats.validation",
    "evaluate": "evaluation.scoring",
    "export": "runs.exporting",
    "import_episodes": "runs.importing",
    "merge": "formats.lerobot.merging",
    "push": "formats.hub",
    "check_safety": "runs.safety_checks",
    "collect": "runs.collection",
    "mimic": "runs.mimicking",
    "drive": "runs.driving",
    "fleet": "runs.fleets",
    "film": "runs.filming",
    "make_map": "runs.mapping",
    "rerender": "runs.rerendering",
    "replay": "runs.replaying",
    "restart": "runs.restarting",
    "diff": "runs.diffing",
    "report": "runs.reports",
    "review": "runs.reviewing",
    "sweep": "runs.sweeping",
    "transfer": "runs.transferring",
    "run_job": "jobs.running",
    "parse_sentence": "sentences.composing",
    "ask_model": "sentences.asking",
    "diagnose": "runs.doctor",
    "open_viewer": "web.viewer",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'simstrata' has no attribute {name!r}")
    return getattr(import_module(f"simstrata.{_HOMES[name]}"), name)
