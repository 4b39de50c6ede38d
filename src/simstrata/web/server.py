"""The one way to listen for a browser: our pages, their sockets and viser's 3D view, on one guarded port.

| Path | Is |
|---|---|
| `/` | The page that the server was given |
| `/static/NAME` | A file of this package's `static` folder |
| `/3d/NAME` | viser's page, for an iframe. `client_at(NAME)` is whoever has it open. |
| Those given to `on_socket` | WebSockets |

Every request carries the server's token: the page as `/?token=TOKEN`, and all that it loads as `/TOKEN/PATH`.

Names and prompts are the user's text. In our pages they go through `h` or `textContent`. In viser's panel
they go into labels, or through `html.escape` into `add_html`, and never into `add_markdown`.
"""

import errno
import io
import os
import secrets
import socket
import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout, suppress
from contextvars import ContextVar
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self

import viser
import websockets.asyncio.server
from websockets import Request, Response
from websockets.asyncio.server import ServerConnection, serve

from simstrata.utils.errors import InputError, Notice, SimstrataError
from simstrata.web.launcher import has_desktop, opened_in_browser
from simstrata.web.security import NO_TOKEN, authorised_path, is_loopback, refusal_reason, security_headers
from simstrata.web.sockets import Socket, serve_connection

STATIC = Path(__file__).with_name("static")
PORTS = range(8080, 8100)
"""The ports to try, in order, if none is given."""

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STARTING = threading.Lock()
_PATH: ContextVar[str] = ContextVar("path")


class _Unshared(viser.ViserServer):
    """A viser server with public tunnels disabled. Any client could request one, even without the button."""

    def request_share_url(self, verbose: bool = True) -> None:
        return None

    def disconnect_share_url(self) -> None:
        return None


class Server:
    """A token-protected web server, which listens from construction until `close`.

    Args:
        page: The file in `static` to serve at `/`.
        port: The port, or 0 for any free one. By default, the first free one from 8080 to 8099.
        host: The address to listen on.
    """

    def __init__(self, page: str, port: int | None = None, host: str = "127.0.0.1") -> None:
        self._files = {f"/static/{file.name}": file for file in STATIC.iterdir() if file.suffix in _TYPES}
        self._files["/"] = self._files[f"/static/{page}"]
        self.token = secrets.token_hex(24)
        self._launchers = ExitStack()
        self._handlers: dict[str, Callable[[Socket], None]] = {}
        self._clients: dict[str, viser.ClientHandle] = {}
        self._closed = threading.Event()
        listener = listen(host, port)
        address, self.port = listener.getsockname()[:2]
        self._names = (
            None if is_loopback(address) else frozenset({host.lower(), socket.gethostname().lower()})
        )
        if self._names:
            text = (
                f"On {host}, this page and its token cross the network unencrypted. An SSH tunnel is safer."
            )
            warnings.warn(text, Notice, stacklevel=2)
        self._authority = _authority(address, self.port)
        self.url = f"http://{self._authority}/?token={self.token}"
        self.viser = self._start(listener)
        """The viser server, for its `scene`, which every 3D view shows, and its `gui`."""
        self.viser.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        _light(self.viser.scene)
        self.viser.on_client_connect(self._arrive)
        self.viser.on_client_disconnect(self._leave)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def on_socket(self, path: str, handler: Callable[[Socket], None]) -> None:
        """Call `handler`, on a new thread, for each page that connects to `path`."""
        self._handlers[path] = handler

    def client_at(self, name: str) -> viser.ClientHandle | None:
        """Return the viser client that has `/3d/NAME` open, or None. Its `scene` is private to it."""
        return self._clients.get(f"/3d/{name}")

    def announce(self, browser: bool = True) -> None:
        """Print the page's URL, and open it if `browser` is true and there is a desktop."""
        print(f"Open {self.url} (Ctrl-C stops the server)", flush=True)
        if "SSH_CONNECTION" in os.environ and self._names is None:
            tunnel = f"ssh -L {self.port}:{self._authority} {socket.gethostname()}"
            print(f"From your own machine, first: {tunnel}", flush=True)
        if browser and has_desktop():
            self._launchers.enter_context(opened_in_browser(self.url))

    def wait(self) -> None:
        """Block until Ctrl-C, or until another thread closes the server."""
        with suppress(KeyboardInterrupt):
            self._closed.wait()

    def close(self) -> None:
        """Stop the server. Closing it again does nothing."""
        if not self._closed.is_set():
            self._closed.set()
            self._launchers.close()
            with redirect_stdout(io.StringIO()):
                self.viser.stop()

    def _start(self, listener: socket.socket) -> viser.ViserServer:
        """Start viser on our socket, behind our checks.

        viser takes neither a socket nor a handshake hook, and a proxy would leave its own port open without a
        token. So `guarded` stands in for websockets' `serve` during the one call that viser makes to it.
        """
        served = []

        def guarded(handler: Any, *address: Any, process_request: Any, **options: Any) -> Any:
            async def connected(connection: ServerConnection) -> None:
                assert connection.request is not None
                path = authorised_path(connection.request.path, self.token)
                assert path is not None
                _PATH.set(path)
                path_handler = self._handlers.get(path)
                await (
                    handler(connection)
                    if path_handler is None
                    else serve_connection(connection, path_handler)
                )

            def answer(connection: ServerConnection, request: Request) -> Response | None:
                return self._answer(connection, request, process_request)

            served.append(True)
            return serve(connected, sock=listener, process_request=answer, **options)

        with _STARTING, redirect_stdout(io.StringIO()):
            websockets.asyncio.server.serve = guarded  # type: ignore[assignment, misc]
            try:
                server = _Unshared("127.0.0.1", 0, label="simstrata", verbose=False)
            finally:
                websockets.asyncio.server.serve = serve  # type: ignore[misc]
        if not served:
            server.stop()
            listener.close()
            raise SimstrataError(
                f"Access to viser {viser.__version__} cannot be restricted. Reinstall simstrata."
            )
        return server

    def _answer(self, connection: ServerConnection, request: Request, ask_viser: Any) -> Response | None:
        """Return the response to an HTTP request, or None to let a WebSocket open."""
        path = authorised_path(request.path, self.token)
        of_viser = False
        response: Response | None
        if reason := refusal_reason(request.headers, self._names):
            response = connection.respond(HTTPStatus.FORBIDDEN, reason)
        elif path is None:
            response = connection.respond(HTTPStatus.FORBIDDEN, NO_TOKEN)
        elif path in self._files and "Upgrade" not in request.headers:
            file = self._files[path]
            text = file.read_text(encoding="utf-8")
            if file.suffix == ".html":
                text = text.replace('="/static/', f'="/{self.token}/static/')
            response = connection.respond(HTTPStatus.OK, text)
            del response.headers["Content-Type"]
            response.headers["Content-Type"] = f"{_TYPES[file.suffix]}; charset=utf-8"
        elif path in self._handlers or path.startswith("/3d/"):
            response = ask_viser(connection, Request("/", request.headers))
            of_viser = True
        else:
            response = connection.respond(HTTPStatus.NOT_FOUND, "There is no such page.")
        if response is not None:
            response.headers.update(security_headers(of_viser))
        return response

    async def _arrive(self, client: viser.ClientHandle) -> None:
        """Register a client by path. viser awaits this in the connection's task, where `_PATH` is set."""
        self._clients[_PATH.get("")] = client

    async def _leave(self, client: viser.ClientHandle) -> None:
        self._clients = {path: other for path, other in self._clients.items() if other is not client}


def _light(api: viser.SceneApi) -> None:
    """Set simple lights. viser's shadows and environment map wash out colours, and are slow with no GPU."""
    api.configure_default_lights(False)
    api.configure_environment_map(None)
    api.add_light_ambient("/lights/ambient", intensity=1.1)
    api.add_light_directional("/lights/key", intensity=1.7, position=(2, -1, 3))
    api.add_light_directional("/lights/fill", intensity=0.6, position=(-2, 2, 1))


def _authority(address: str, port: int) -> str:
    """Return the URL's HOST:PORT.

    It is never `localhost`, which also means ::1, where another user could take the port and receive the
    token.
    """
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def listen(host: str, port: int | None) -> socket.socket:
    """Return a listening socket, or raise an `InputError` that says why it cannot be opened."""
    if port is not None and not 0 <= port <= 65535:
        raise InputError(f"--port must be from 0 to 65535, not {port}.")
    if not host:
        raise InputError("--host needs an address, such as 127.0.0.1.")
    for tried in PORTS if port is None else [port]:
        try:
            return socket.create_server(
                (host, tried), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                cause = str(error.strerror).partition(" (")[0]
                raise InputError(f"Cannot listen on {host}, port {tried}: {cause}.") from error
    busy = f"Ports {PORTS[0]} to {PORTS[-1]} are" if port is None else f"Port {port} is"
    raise InputError(f"{busy} in use. Give another --port, or --port 0 for any that is free.")
