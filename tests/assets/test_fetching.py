import hashlib
import json
import shutil
import socket
import ssl
import subprocess
import tarfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from object_checks import scan_archive, write_robotwin, ycb_folder

from simstrata.assets.mobile.policies import WALKING_POLICIES
from simstrata.assets.objects import fetch_missing, installed_objects, load_object, robotwin, ycb

APPLE = "/013_apple_google_16k.tgz"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers["Range"]))
        fault = server.faults.pop(0) if server.faults else None
        if isinstance(fault, str) and "://" in fault:
            self.send_response(302)
            self.send_header("Location", fault)
            self.end_headers()
            return
        if isinstance(fault, int) or self.path not in server.files:
            self.send_error(fault or 404)
            return
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and fault != "no ranges" else 0
        body = server.files[self.path][start:]
        self.send_response(416 if not body else 206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100] if fault == "cut" else body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(files, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = files
        server.requests = []
        server.faults = []
        server.address = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def server(tmp_path, monkeypatch):
    with serving({APPLE: scan_archive(tmp_path / "source", "013_apple")}) as server:
        monkeypatch.setenv("SIMSTRATA_YCB_URL", server.address + "/")
        monkeypatch.setenv("SIMSTRATA_ROBOTWIN_URL", server.address + "/objects.zip")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr("simstrata.assets.downloads.https.RETRY_DELAYS", (0, 0, 0))
        yield server


@pytest.fixture
def secure(server, tmp_path, monkeypatch):
    """A server of the same files over https, with a certificate that is trusted."""
    key = tmp_path / "key.pem"
    certificate = tmp_path / "certificate.pem"
    command = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=mirror -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with serving(server.files, tls) as secure:
        monkeypatch.setenv("SIMSTRATA_YCB_URL", secure.address)
        yield secure


@pytest.fixture
def elsewhere(server, monkeypatch):
    """An address that reads as another machine's. Every connection goes to `server`."""
    connect = socket.create_connection
    monkeypatch.setattr(socket, "create_connection", lambda _, *rest: connect(server.server_address, *rest))
    return "http://mirror.invalid"


def kept_files(tmp_path):
    folder = tmp_path / "user data"
    files = (file for file in folder.rglob("*") if not file.is_dir() and file.suffix != ".lock")
    return sorted(file.relative_to(folder).as_posix() for file in files)


def test_a_real_archive_is_fetched_once_and_replaces_the_stand_in(cli, server):
    name = "009_gelatin_box"
    server.files[f"/{name}_google_16k.tgz"] = archive = (ycb_folder() / f"{name}_google_16k.tgz").read_bytes()
    assert load_object(name).key == "builtin/gelatin_box"
    ran = cli("assets", "fetch", name, "--sha256", hashlib.sha256(archive).hexdigest(), "--json")
    assert ran.code == 0 and json.loads(ran.out)["fetched"] == [name]
    assert "CC BY 4.0" in ran.err and f"{len(archive) // 1000}/{len(archive) // 1000}" in ran.err
    assert load_object(name).key == f"ycb/{name}"
    assert json.loads(cli("assets", "fetch", name, "--json").out)["already_installed"] == [name]
    assert len(server.requests) == 1


def test_fetch_missing_takes_only_the_scans_among_the_names(server):
    steps = []
    names = ["tomato", "013_apple", "my/cup.obj"]
    assert fetch_missing(names, lambda *step: steps.append(step)) == ["013_apple"]
    assert "013_apple" in steps[-1][0] and steps[-1][1] == steps[-1][2]
    assert fetch_missing(names) == [] and len(server.requests) == 1


@pytest.mark.parametrize(
    ("faults", "ranges"),
    [
        ([503, 429], [None, None, None]),
        (["cut"] * 5, [None, *(f"bytes={k}00-" for k in range(1, 6))]),
        (["cut", "no ranges"], [None, "bytes=100-"]),
    ],
)
def test_a_download_is_retried_and_resumed(server, faults, ranges):
    server.faults = list(faults)
    fetch_missing(["013_apple"])
    assert [asked for _, asked in server.requests] == ranges and installed_objects() == ["013_apple"]


def test_a_download_that_gave_up_is_resumed_by_the_next_command(cli, server):
    server.faults = ["cut", 500, 500, 500]
    ran = cli("assets", "fetch", "013_apple")
    assert ran.code == 1 and "500" in ran.err and installed_objects() == []
    assert cli("assets", "fetch", "013_apple").code == 0 and server.requests[-1][1] == "bytes=100-"


def test_a_left_over_part_that_is_too_long_is_fetched_again(server, tmp_path):
    (tmp_path / "user data/ycb").mkdir(parents=True)
    (tmp_path / "user data/ycb/.013_apple.part").write_bytes(bytes(100_000))
    assert fetch_missing(["013_apple"]) == installed_objects() == ["013_apple"]


def test_parallel_fetches_download_once(server):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fetch_missing, [["013_apple"]] * 3))
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda good: b"<html>Sign in</html>", [], "not a whole .tgz"),
        (lambda good: good[:-8] + bytes(4) + good[-4:], [], "CRC"),
        (lambda good: good, ["--sha256", "0" * 64], "SHA-256"),
    ],
)
def test_a_bad_download_installs_nothing(cli, server, tmp_path, spoil, options, message):
    server.files[APPLE] = spoil(server.files[APPLE])
    ran = cli("assets", "fetch", "013_apple", *options)
    assert ran.code == 1 and message in ran.err and kept_files(tmp_path) == []


def test_wrong_names_and_addresses_are_named(cli, server, monkeypatch):
    ran = cli("assets", "fetch", "013_apple", "024_bwol")
    assert ran.code == 2 and "Did you mean '024_bowl'" in ran.err and not server.requests
    assert cli("assets", "fetch").code == 2
    ran = cli("assets", "fetch", "024_bowl")
    assert ran.code == 1 and "404" in ran.err and len(server.requests) == 1
    monkeypatch.setenv("SIMSTRATA_YCB_URL", "mirror/ycb")
    assert "must start with https" in cli("assets", "fetch", "024_bowl").err


def test_an_archive_decides_nothing_about_where_files_go(server, tmp_path):
    link = tarfile.TarInfo("013_apple/google_16k/textured.obj")
    link.type = tarfile.SYMTYPE
    link.linkname = str(tmp_path / "stray")
    strays = [
        tarfile.TarInfo(name) for name in ("../../../stray", str(tmp_path / "stray"), "013_apple/run.sh")
    ]
    server.files[APPLE] = scan_archive(tmp_path / "source", "013_apple", link, *strays)
    fetch_missing(["013_apple"])
    names = ("texture_map.png", "textured.mtl", "textured.obj")
    assert kept_files(tmp_path) == [f"ycb/013_apple/google_16k/{name}" for name in names]
    assert not list(tmp_path.rglob("stray"))


def test_robotwin_is_fetched_without_its_jointed_objects(cli, server, tmp_path):
    packed = Path(shutil.make_archive(tmp_path / "objects", "zip", write_robotwin(tmp_path / "twin")))
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr("objects/071_can/../../../stray", "")
    server.files["/objects.zip"] = packed.read_bytes()
    ran = cli("assets", "fetch", "robotwin")
    assert ran.code == 0 and "Objaverse" in ran.err
    assert len(kept_files(tmp_path)) == 9 and not list(tmp_path.rglob("stray"))
    assert load_object("robotwin/071_can").size[2] == pytest.approx(0.1)
    assert "robotwin/071_can_base3" in cli("assets", "list").out


def test_every_built_in_address_is_https():
    addresses = [ycb.DEFAULT_URL, robotwin.DEFAULT_URL, *(policy.url for policy in WALKING_POLICIES.values())]
    assert {address.partition("://")[0] for address in addresses} == {"https"}


@pytest.mark.parametrize(
    ("name", "setting"), [("013_apple", "YCB"), ("robotwin", "ROBOTWIN"), ("spot-policy", "POLICY")]
)
def test_plain_http_to_another_machine_is_refused(cli, server, elsewhere, monkeypatch, name, setting):
    monkeypatch.setenv(f"SIMSTRATA_{setting}_URL", elsewhere)
    ran = cli("assets", "fetch", name)
    assert ran.code == 2 and "must start with https://" in ran.err and not server.requests


def test_a_local_mirror_may_redirect_only_to_a_local_mirror(cli, server, elsewhere):
    server.faults = [elsewhere + APPLE]
    ran = cli("assets", "fetch", "013_apple")
    assert ran.code == 1 and "not https" in ran.err and len(server.requests) == 1
    server.faults = [server.address + APPLE]
    assert cli("assets", "fetch", "013_apple").code == 0


def test_https_may_redirect_only_to_https(cli, server, secure):
    secure.faults = [server.address + APPLE]
    ran = cli("assets", "fetch", "013_apple")
    assert ran.code == 1 and "not https" in ran.err and not server.requests
    secure.faults = [secure.address + APPLE]
    assert cli("assets", "fetch", "013_apple").code == 0 and installed_objects() == ["013_apple"]


def test_a_local_mirror_is_not_asked_through_a_proxy(server, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with serving({}) as proxy:
        monkeypatch.setenv("http_proxy", proxy.address)
        assert fetch_missing(["013_apple"]) == ["013_apple"] and not proxy.requests


def test_a_known_checksum_holds_at_ycbs_own_address(cli, server, tmp_path, monkeypatch):
    server.files["/025_mug_google_16k.tgz"] = scan_archive(tmp_path / "source", "025_mug")
    with monkeypatch.context() as patch:
        patch.setattr(ycb, "DEFAULT_URL", server.address)
        ran = cli("assets", "fetch", "025_mug")
    assert ran.code == 1 and ycb.SHA256["025_mug"] in ran.err and installed_objects() == []
    assert cli("assets", "fetch", "025_mug").code == 0
