"""`teleop --dry-run`: running a session's start-up checks without writing anything."""

from simstrata.drivers.teleop.journal import journals, read_log
from simstrata.runs.collection import make_order
from simstrata.runs.folder import RunFolder
from simstrata.runs.teleop.settings import DRIVER, Plan
from simstrata.runs.teleop.shelf import check_unfinished


def check_start(plan: Plan) -> None:
    """Raise any error that would stop a session from opening its first run."""
    request = next((request for request in plan.requests if not plan.is_done(request)), None)
    if request is None:
        return
    job = make_order(request).job.changed(driver=DRIVER)
    check_unfinished(request.path, job)
    RunFolder(request.path).check_claim(job)
    for path in journals(request.path).values():
        read_log(path)
