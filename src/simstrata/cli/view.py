"""The command that shows episodes in the browser."""

from dataclasses import dataclass

from simstrata.cli.flags import Command, with_settings
from simstrata.cli.server_flags import ServerFlags


@with_settings("view")
@dataclass(kw_only=True)
class View(ServerFlags, Command):
    """Play episodes in the browser: every layer and label in step, plots, and a 3D replay."""

    def run(self) -> int:
        from simstrata.web.viewer import open_viewer

        return self.serve(open_viewer(**self.settings(), port=self.port, host=self.host))
