"""`simstrata teleop`, which records episodes by hand."""

from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from simstrata.cli.output import Outcome, pair_lines, pluralise, show_progress
from simstrata.runs.ledger import Summary
from simstrata.teleop.take_store import check_start
from simstrata.web.server import Server, listen
from simstrata.web.teleop import TeleopPage


def teleop(
    *,
    dry_run: bool = False,
    port: int | None = None,
    host: str = "127.0.0.1",
    no_browser: bool = False,
    **settings: Any,
) -> Outcome | None:
    """Record episodes by teleoperation, with a live view in the browser.

    By default the run is named TASK_teleop_DEVICE. Kept takes are rendered in one more process, or with
    --workers 0 in this one.

    Args:
        dry_run: Run all start-up checks, print the set-up, and write nothing.
    """
    with closing(TeleopPage(**settings)) as page:
        plan = page.plan
        setup = pair_lines({key: value for key, value in page.about.items() if key != "runs"})
        for run in page.about["runs"]:
            of_total = "" if run["wanted"] is None else f" of {run['wanted']}"
            setup += pair_lines({"run": f"{run['path']} ({run['kept']}{of_total} kept)"})
        if dry_run:
            listen(host, port).close()
            check_start(plan)
            return Outcome(page.about, setup)
        print(*setup, sep="\n")
        with Server("teleop.html", port, host) as server, show_progress() as progress:
            page.attach(server, progress)
            outcome = record_in_browser(page.record, server, no_browser)
        for path in plan.unfinished_runs() if outcome else ():
            print(f"An unfinished take is kept in {path}; the same command opens it again.")
    if not outcome or outcome.lines:
        return outcome
    if all(map(plan.is_done, plan.requests)):
        return Outcome(outcome.data, ["Every task has its episodes. For more, raise --episodes."])
    return Outcome(outcome.data, ["Nothing was recorded."])


def record_in_browser(
    record: Callable[[], Sequence[Summary]], server: Server, no_browser: bool
) -> Outcome | None:
    """Announce a page, and record until the person has finished. After Ctrl-C, return None."""
    try:
        server.announce(not no_browser)
        summaries = record()
    except KeyboardInterrupt:
        print("Stopped. All that was recorded is on disk; the same command goes on from it.")
        return None
    lines = []
    for summary in summaries:
        lines.append(f"{pluralise(summary.n_success, 'episode')} in {summary.path}")
        lines += [f"  rejected {count}: {cause}" for cause, count in summary.rejections.items()]
    return Outcome({"runs": summaries}, lines)
