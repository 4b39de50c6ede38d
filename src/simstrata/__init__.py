"""Robot training data from simulation, with exact layered ground truth, on an ordinary CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from simstrata.utils.errors import DamagedDataError, InputError, Notice, SimstrataError
from simstrata.utils.version import __version__ as __version__

if TYPE_CHECKING:
    from simstrata.analysis.diff import diff
    from simstrata.analysis.doctor import diagnose
    from simstrata.analysis.occupancy_map import make_map
    from simstrata.analysis.replay import replay
    from simstrata.analysis.report import report
    from simstrata.analysis.review import review
    from simstrata.analysis.safety_checks import check_safety
    from simstrata.analysis.transfer import transfer
    from simstrata.episodes.dataset import Dataset, open_dataset
    from simstrata.episodes.reader import Episode, open_episode
    from simstrata.evaluation.evaluator import evaluate
    from simstrata.formats.hub import push
    from simstrata.formats.lerobot.merge import merge
    from simstrata.formats.validation import validate
    from simstrata.jobs.runner import run_job
    from simstrata.jobs.sentences.llm import ask_model
    from simstrata.jobs.sentences.parser import parse_sentence
    from simstrata.runs.collect import collect
    from simstrata.runs.drive import drive
    from simstrata.runs.export import export
    from simstrata.runs.film import film
    from simstrata.runs.fleet import fleet
    from simstrata.runs.import_episodes import import_episodes
    from simstrata.runs.mimic import mimic
    from simstrata.runs.rerender import rerender
    from simstrata.runs.restart import restart
    from simstrata.runs.sweep import sweep
    from simstrata.web.viewer import open_viewer

__all__ = [
    "DamagedDataError",
    "Dataset",
    "Episode",
    "InputError",
    "Notice",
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
    "evaluate": "evaluation.evaluator",
    "push": "formats.hub",
    "merge": "formats.lerobot.merge",
    "validate": "formats.validation",
    "run_job": "jobs.runner",
    "collect": "runs.collect",
    "diff": "analysis.diff",
    "diagnose": "analysis.doctor",
    "drive": "runs.drive",
    "export": "runs.export",
    "film": "runs.film",
    "fleet": "runs.fleet",
    "import_episodes": "runs.import_episodes",
    "make_map": "analysis.occupancy_map",
    "mimic": "runs.mimic",
    "replay": "analysis.replay",
    "report": "analysis.report",
    "rerender": "runs.rerender",
    "restart": "runs.restart",
    "review": "analysis.review",
    "check_safety": "analysis.safety_checks",
    "sweep": "runs.sweep",
    "transfer": "analysis.transfer",
    "ask_model": "jobs.sentences.llm",
    "parse_sentence": "jobs.sentences.parser",
    "open_viewer": "web.viewer",
}


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'simstrata' has no attribute {name!r}")
    return getattr(import_module(f"simstrata.{_HOMES[name]}"), name)
