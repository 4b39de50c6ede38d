"""The server's guards, tried on servers that the tests start on loopback."""

import http.client
import json
import socket
import threading
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
import pytest
import viser
from browsing import until
from websockets import Headers, InvalidStatus
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from simstrata.utils.errors import InputError
from simstrata.web.security import refusal_reason
from simstrata.web.server import STATIC, Server


@pytest.fixture(scope="module")
def server():
    def echo(page):
        for message in page:
            page.send(message, [b"ab", b"c"])

    with Server("teleop.html", port=0) as started:
        started.on_socket("/echo", echo)
        yield started


def get(server, path="/", **headers):
    return get_as_given(server, f"/{server.token}{path}", **headers)


def get_as_given(server, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port)
    connection.request(
        "GET", path, headers={name.replace("_", "-"): value for name, value in headers.items()}
    )
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def opened(server, path, host=None, origin=None, token=None):
    """A WebSocket to the server that names it as `host`."""
    own = socket.create_connection(("127.0.0.1", server.port))
    prefix = f"/{server.token}" if token is None else token and f"/{token}"
    address = f"ws://{host or f'localhost:{server.port}'}{prefix}{path}"
    return connect(
        address, sock=own, origin=origin, subprotocols=[f"viser-v{viser.__version__}"], max_size=None
    )


def test_it_listens_on_one_loopback_port():
    import psutil

    def listening():
        return {tuple(c.laddr) for c in psutil.Process().net_connections() if c.status == "LISTEN"}

    before = listening()
    with Server("teleop.html", port=0) as server:
        assert listening() - before == {("127.0.0.1", server.port)}
    until(lambda: listening() == before)


@pytest.mark.parametrize("path", ["/", "/3d/a", "/static/page.js"])
def test_pages_are_only_for_this_site(server, path):
    answer = get(server, path)
    assert answer.status == 200 and answer.body
    assert answer.getheader("Content-Security-Policy").startswith("default-src 'self' data: blob:;")
    assert get(server, path, Host="localhost:9999").status == 200  # The near end of a tunnel.
    assert get(server, path, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document").status == 200
    for headers in (
        {"Host": "other.example"},
        {"Host": f"localhost.other.example:{server.port}"},
        {"Host": "other.example@localhost"},
        {"Host": "192.0.2.1"},
        {"Host": "["},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec_Fetch_Site": "cross-site", "Sec_Fetch_Dest": "iframe"},
        {"Sec_Fetch_Site": "same-site", "Sec_Fetch_Dest": "script"},
    ):
        assert get(server, path, **headers).status == 403, headers


@pytest.mark.parametrize("path", ["/3d/a", "/echo"])
def test_websockets_are_only_for_this_site(server, path):
    with opened(server, path, "localhost:9999", "http://localhost:9999"):
        pass
    for host, origin in [
        (None, "http://other.example"),
        (None, "http://localhost:1"),
        (None, "null"),
        ("other.example", "http://other.example"),
    ]:
        with pytest.raises(InvalidStatus, match="403"), opened(server, path, host, origin):
            pass


def test_only_its_own_token_opens_a_page_a_file_or_a_socket(server):
    files = [f"/static/{file.name}" for file in STATIC.iterdir()]
    with Server("teleop.html", port=0) as other:
        wrong = [other.token, server.token[:-1], server.token + "0", "%C3%BC"]
    for path in ["/", "/3d/a", *files]:
        assert get(server, path).status == get_as_given(server, f"{path}?token={server.token}").status == 200
    for path in ["/", "/3d/a", "/echo", "/missing", *files]:
        targets = [
            path,
            f"{path}?token=",
            *(f"{path}?token={t}" for t in wrong),
            *(f"/{t}{path}" for t in wrong),
        ]
        for target in targets:
            answer = get_as_given(server, target)
            assert answer.status == 403 and b"needs its token" in answer.body, target
            assert server.token not in f"{answer.headers}{answer.body}"
    for path in ("/", "/3d/a", "/echo"):
        for token in ("", *wrong):
            with pytest.raises(InvalidStatus, match="403"), opened(server, path, token=token):
                pass


def test_the_browser_is_started_with_a_private_file_and_not_the_token(monkeypatch, capsys):
    given = []
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr("webbrowser.open", given.append)
    with Server("teleop.html", port=0) as server:
        server.announce()
        file = Path(urlsplit(until(lambda: given)[0]).path)
        assert server.token not in given[0] and server.url in file.read_text()
        assert not file.stat().st_mode & 0o077 and not file.parent.stat().st_mode & 0o077
    assert not file.parent.exists()
    assert f"Open http://127.0.0.1:{server.port}/?token={server.token} " in capsys.readouterr().out


@pytest.mark.slow
def test_two_servers_in_one_browser_stay_apart_and_survive_a_reload(chromium, monkeypatch):
    page = chromium.new_context().new_page()
    given = []
    visits = []
    heard = []
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr("webbrowser.open", given.append)

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(f"{self.path}{self.headers}")
            self.send_error(404)

    with Server("teleop.html", port=0) as first, Server("teleop.html", port=0) as second:
        first.on_socket("/teleop", lambda socket: (visits.append("first"), list(socket)))
        second.on_socket("/teleop", lambda socket: (visits.append("second"), list(socket)))
        first.announce()
        page.goto(until(lambda: given)[0], wait_until="commit")
        until(lambda: visits == ["first"], page)
        page.context.new_page().goto(second.url)
        until(lambda: visits == ["first", "second"], page)
        page.reload()
        until(lambda: visits == ["first", "second", "first"], page)
        with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
            threading.Thread(target=neighbour.serve_forever, daemon=True).start()
            page.evaluate(f"location.href = 'http://127.0.0.1:{neighbour.server_port}/'")
            until(lambda: heard, page)
            neighbour.shutdown()
    page.context.close()
    assert not any(word in heard[0] for word in (first.token, second.token, "Cookie", "Referer"))


def test_a_server_on_a_network_answers_to_addresses_and_its_own_names():
    def answers(host):
        return refusal_reason(Headers(Host=host, Origin=f"http://{host}"), frozenset({"lab"})) is None

    assert all(map(answers, ["lab:8080", "192.0.2.1:8080", "[2001:db8::1]:8080", "localhost"]))
    assert not any(map(answers, ["other.example", "lab.other.example:8080", ""]))


@pytest.mark.parametrize(
    "path", ["/static/../server.py", "/static/%2e%2e/server.py", "/static/", "/../__init__.py", "/server.py"]
)
def test_no_other_file_is_served(server, path):
    assert get(server, path).status == 404


def test_a_client_cannot_ask_for_a_public_tunnel(server, monkeypatch):
    tunnels = []
    asked = threading.Event()
    monkeypatch.setattr("viser._viser.ViserTunnel", lambda *where: tunnels.append(where))
    server.viser._websock_server.register_handler(viser._messages.ShareUrlRequest, lambda *_: asked.set())
    with opened(server, "/3d/a") as client:
        client.send(msgspec.msgpack.encode({"type": "ShareUrlRequest"}))
        assert asked.wait(60)
    assert server.viser.request_share_url() is None
    assert not tunnels


def test_a_socket_carries_data_and_files_and_closes_on_nonsense(server):
    with opened(server, "/echo") as client:
        client.send(
            json.dumps({"name": "<b>ü\udcff", "lost": float("nan")})
        )  # A file's name may be any bytes.
        reply = client.recv()
        assert json.loads(reply[4:-3]) == {"message": {"name": "<b>ü\udcff", "lost": None}, "sizes": [2, 1]}
        assert int.from_bytes(reply[:4], "little") == len(reply) - 7 and reply.endswith(b"abc")
        client.send("[")
        with suppress(ConnectionClosed):
            client.recv()
        assert client.close_code == 1003


def test_a_port_that_cannot_be_used_is_one_clear_error(server):
    with pytest.raises(InputError, match=f"Port {server.port} is in use"):
        Server("teleop.html", port=server.port)
    with pytest.raises(InputError, match="from 0 to 65535"):
        Server("teleop.html", port=70000)


@pytest.mark.slow
def test_in_a_browser_another_site_gets_nothing(chromium, server, tmp_path):
    (tmp_path / "index.html").write_text("<p>Another site")
    trying = """async (url) => {
        const outcome = (thing, good) => new Promise((tell) => {
            thing[good] = () => tell(true);
            thing.onerror = () => tell(false);
        });
        const image = Object.assign(new Image(), { src: `${url}/static/icon.svg` });
        const socket = new WebSocket(`ws${url.slice(4)}/echo`);
        return Promise.all([outcome(image, "onload"), outcome(socket, "onopen")]);
    }"""
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        page = chromium.new_page()
        elsewhere = f"http://localhost:{other.server_port}"
        root = f"http://127.0.0.1:{server.port}/{server.token}"
        page.goto(elsewhere)
        assert page.evaluate(trying, root) == [False, False]
        page.goto(f"{root}/static/page.css")
        assert page.evaluate(trying, root) == [True, True]
        fetching = "(url) => fetch(url, { mode: 'no-cors' }).then(() => true, () => false)"
        assert not page.evaluate(fetching, elsewhere)  # Nor can our pages load from there.
        page.close()
        other.shutdown()
