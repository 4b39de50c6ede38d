"""The command that shows episodes in the browser."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from tyro.conf import Positional

from simstrata.cli.flags import flag
from simstrata.cli.server_flags import ServerFlags


@dataclass(kw_only=True)
class _ViewFlags:
    path: Positional[Path]
    """An episode, a run, or a folder above runs."""
    camera: Annotated[str | None, flag("NAME|all", "the first with images")] = None
    """The camera to start with, or all of them side by side."""


@dataclass(kw_only=True)
class View(ServerFlags, _ViewFlags):
    """Play episodes in the browser: every layer and label in step, plots, and a 3D replay."""

    def run(self) -> int:
        from simstrata.web.viewer import open_viewer

        return self.serve(open_viewer(self.path, self.camera, self.port, self.host))
