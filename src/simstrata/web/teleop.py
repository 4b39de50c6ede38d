"""The page of `simstrata teleop`: a live view and controls for a teleoperation session."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from simstrata.drivers.teleop.leaders import BROWSER_DEVICES, Leader
from simstrata.runs.ledger import Summary
from simstrata.runs.progress import Progress, prepare_renderer, silent
from simstrata.runs.settings import gather
from simstrata.runs.teleop.session import Session
from simstrata.runs.teleop.settings import Plan, TeleopSettings, describe, make_plan
from simstrata.web.controls import Controls
from simstrata.web.server import Server
from simstrata.web.sockets import Message
from simstrata.web.teleop_view import BrowserSticks, Painter, attend

FAREWELL = 0.3
"""Seconds to wait after a session, so that the page learns that it has finished."""


class Station:
    """Connects a teleoperation device and session to their page.

    The constructor validates the settings, then connects the device, and writes nothing.

    Args:
        config: A settings file.
        overrides: `KEY=VALUE` settings, as for `--set`.
        **settings: Those of `collect`, and `device`, `serial`, `baud`, `bridge`, `calibration`,
            `device_file`, `position_scale`, `rotation_scale`, `gripper_threshold`, `invert_gripper`,
            `family`, `tasks`, `only_successes` and `lid_snap`.
    """

    def __init__(
        self, config: str | Path | None = None, overrides: Sequence[str] = (), **settings: Any
    ) -> None:
        self.plan: Plan = make_plan(gather(TeleopSettings, config, settings, overrides))
        wanted, self._leader = self.plan.settings, None
        with ExitStack() as stack:
            if wanted.device not in BROWSER_DEVICES:
                self._leader = stack.enter_context(closing(Leader(wanted)))
                self._leader.check_calibrated()
            self.about = describe(self.plan, self._leader)
            """The resolved set-up, as plain data."""
            stack.pop_all()

    def attach(self, server: Server, progress: Progress = silent) -> None:
        """Create the session, and register its socket with a server that serves teleop.html."""
        prepare_renderer(progress)
        controls, painter = Controls(), Painter()
        device = self._leader or BrowserSticks(controls, self.plan.settings.device)
        self._session = session = Session(self.plan, device, progress)

        def take(message: Message) -> None:
            controls.take(message)
            if isinstance(name := message.get("command"), str):
                session.command(name)

        def look() -> tuple[Message, list[bytes]]:
            return session.status, painter.pictures(session.sight)

        server.on_socket("/teleop", lambda socket: attend(socket, look, take))

    def record(self) -> list[Summary]:
        """Run the session on this thread until it ends, and return a summary of each run."""
        summaries = self._session.run()
        time.sleep(FAREWELL)
        return summaries

    def close(self) -> None:
        """Disconnect the leader arm, if there is one."""
        if self._leader:
            self._leader.close()
