"""The flags and behaviour shared by the commands that serve a web page."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from simstrata.cli.flags import flag

if TYPE_CHECKING:
    from simstrata.web.server import Server


@dataclass(kw_only=True)
class ServerFlags:
    port: Annotated[int | None, flag("N", "the first that is free from 8080")] = None
    """The port to listen on; 0 is any that is free."""
    host: Annotated[str, flag("ADDRESS", "127.0.0.1")] = "127.0.0.1"
    """The address to listen on. Nothing is encrypted, so prefer an SSH tunnel to changing it."""
    no_browser: Annotated[bool, flag("")] = False
    """Only print the page's address."""

    def serve(self, server: "Server") -> int:
        """Serve a page until Ctrl-C, and return the exit code."""
        with server:
            server.announce(not self.no_browser)
            server.wait()
        return 0
