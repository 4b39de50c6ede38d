"""`teleop --dry-run`: running a session's start-up checks without writing anything."""

from simstrata.runs.collect import plan_run
from simstrata.runs.storage.folder import RunFolder
from simstrata.teleop.journal import journals, read_log
from simstrata.teleop.settings import DRIVER, TeleopPlan
from simstrata.teleop.take_store import check_unfinished


def check_start(plan: TeleopPlan) -> None:
    """Raise any error that would stop a session from opening its first run."""
    request = next((request for request in plan.requests if not plan.is_done(request)), None)
    if request is None:
        return
    job = plan_run(request).job.changed(driver=DRIVER)
    check_unfinished(request.path, job)
    RunFolder(request.path).check_registration(job)
    for path in journals(request.path).values():
        read_log(path)
