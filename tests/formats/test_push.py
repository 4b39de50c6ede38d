"""`push`, with the real `huggingface_hub`, against a stand-in for the Hub on loopback."""

import base64
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from toys import fingerprints

import simstrata

REPO = "lab/mugs"
TOKEN = "hf_made_up"
LOOPBACK_ONLY = """
import sys

def refuse(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise SystemExit(f"It looked up {arguments[0]}.")

sys.addaudithook(refuse)
from simstrata.cli.main import main
sys.exit(main())
"""


class Hub(ThreadingHTTPServer):
    """One repository. Parquet and MP4 files go through Git LFS, as on the Hub."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private = None
        self.commits = [{}]
        self.tags = {}
        self.blobs = {}
        self.cut_after = None
        """The next commit stops after so many files, as an upload in several commits can."""

    def answer(self, method, path, body):
        route = f"{method} {path.replace(f'/api/datasets/{REPO}', '~')}"
        if route == "POST /api/repos/create":
            status = 200 if self.private is None else 409
            if status == 200:
                self.private = wants_private(json.loads(body))
            return status, {"url": f"{self.url}/datasets/{REPO}"}
        if route == "PUT ~/settings":
            self.private = wants_private(json.loads(body))
            return 200, {}
        if route == "GET ~":
            return 200, {"id": REPO, "private": self.private, "sha": self.head}
        if route == "GET ~/tree/main":
            return 200, [
                {"type": "directory", "path": "meta", "oid": "0"},
                *map(self.describe, self.commits[-1]),
            ]
        if route == "POST /api/validate-yaml":
            return 200, {}
        if route == "POST ~/preupload/main":
            modes = {
                f["path"]: "lfs" if is_large(f["path"]) else "regular" for f in json.loads(body)["files"]
            }
            return 200, {
                "files": [{"path": p, "uploadMode": mode, "shouldIgnore": False} for p, mode in modes.items()]
            }
        if route.endswith("/info/lfs/objects/batch"):
            upload = {"actions": {"upload": {"href": f"{self.url}/blob"}}}
            return 200, {"objects": [blob | upload for blob in json.loads(body)["objects"]]}
        if route == "PUT /blob":
            self.blobs[hashlib.sha256(body).hexdigest()] = body
            return 200, {}
        if route == "POST ~/commit/main":
            self.commit(map(json.loads, body.splitlines()[: self.cut_after and 1 + self.cut_after]))
            if self.cut_after:
                self.cut_after = None
                return 400, {"error": "The connection was cut"}
            return 200, {
                "commitUrl": f"{self.url}/datasets/{REPO}/commit/{self.head}",
                "commitOid": self.head,
            }
        if match := re.fullmatch(r"POST ~/tag/([0-9]{40})", route):
            tag = json.loads(body)["tag"]
            return 409 if tag in self.tags else 200, {"commit": self.tags.setdefault(tag, int(match[1]))}
        if route.startswith("DELETE ~/tag/"):
            return 404 if self.tags.pop(path.rpartition("/")[2], None) is None else 200, {}
        return 404, {}

    @property
    def head(self):
        return f"{len(self.commits) - 1:040d}"

    def commit(self, lines):
        self.commits.append(files := dict(self.commits[-1]))
        for kind, value in ((line["key"], line["value"]) for line in lines):
            if kind == "deletedFile":
                del files[value["path"]]
            elif kind != "header":
                content = (
                    self.blobs[value["oid"]] if kind == "lfsFile" else base64.b64decode(value["content"])
                )
                files[value["path"]] = hashlib.sha256(content).hexdigest()
                self.blobs[files[value["path"]]] = content

    def describe(self, name):
        checksum = self.commits[-1][name]
        content = self.blobs[checksum]
        file = {"type": "file", "path": name, "size": len(content)}
        if is_large(name):
            return file | {"oid": "0", "lfs": {"oid": checksum, "size": len(content), "pointerSize": 130}}
        return file | {"oid": hashlib.sha1(f"blob {len(content)}\0".encode() + content).hexdigest()}


def is_large(name):
    return name.endswith((".mp4", ".parquet"))


def wants_private(settings):
    return settings.get("private", settings.get("visibility") == "private")


class Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        allowed = path == "/blob" or self.headers.get("Authorization") == f"Bearer {TOKEN}"
        status, value = (
            self.server.answer(self.command, path, body) if allowed else (401, {"error": "Invalid token"})
        )
        self.send_response(status)
        if status == 404 and "/tag/" in path:
            self.send_header("X-Error-Code", "RevisionNotFound")
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    pytest.importorskip("huggingface_hub", reason="needs the `hub` extra")
    with Hub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def push(hub, tmp_path):
    def run(*arguments, token=TOKEN):
        own = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "home"), "HF_TOKEN": token, "NO_PROXY": "*"}
        own |= {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        others = {
            k: v
            for k, v in os.environ.items()
            if not k.startswith(("HF_", "HUGGING")) and "proxy" not in k.lower()
        }
        command = [sys.executable, "-c", LOOPBACK_ONLY, "push", tmp_path / "d", "--repo", REPO, *arguments]
        return subprocess.run(command, env=others | own, capture_output=True, text=True)

    return run


def visible_files(dataset):
    return {name: own for name, own in fingerprints(dataset, "**/*").items() if "/." not in f"/{name}"}


@pytest.mark.slow
@pytest.mark.parametrize(("format", "tag"), [("lerobot-v2.1", "v2.1"), ("lerobot-v3", "v3.0")])
def test_a_private_dataset_under_its_version_tag(real_runs, tmp_path, hub, push, format, tag):
    simstrata.export(real_runs, format, tmp_path / "d")
    files = visible_files(tmp_path / "d")
    for name in (".env", ".simstrata/kept/notes.txt", "meta/.cache/key"):
        (tmp_path / "d" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "d" / name).write_text("not for the Hub")
    ran = push()
    assert ran.returncode == 0, ran.stderr
    assert (
        f"(private, tagged {tag})" in ran.stdout
        and hub.private is True
        and hub.commits[hub.tags[tag]] == files
    )
    simstrata.export(real_runs / "towel", format, tmp_path / "d", overwrite=True)
    refused = push()
    assert refused.returncode == 2 and "--overwrite" in refused.stderr and len(hub.commits) == 2
    assert push("--overwrite").returncode == 0
    assert hub.commits[hub.tags[tag]] == visible_files(tmp_path / "d") != files


@pytest.mark.slow
def test_an_interrupted_upload_goes_on_and_replaces_nothing_else(real_runs, tmp_path, hub, push):
    simstrata.export(real_runs, "lerobot-v2.1", tmp_path / "d", workers=0)
    files = visible_files(tmp_path / "d")
    hub.cut_after = len(files) - 2
    cut = push()
    assert cut.returncode == 1 and "Run it again" in cut.stderr and not hub.tags
    arrived = hub.commits[-1]
    assert len(arrived) == len(files) - 2
    for is_lfs in (True, False):
        name = next(name for name in arrived if is_large(name) == is_lfs and name != "README.md")
        hub.blobs["other"] = hub.blobs[arrived[name]][::-1]
        hub.commits[-1] = arrived | {name: "other"}
        assert f"whose {name} is not that of" in push().stderr and len(hub.commits) == 2
    hub.commits[-1] = arrived | {"README.md": "other"}
    resumed = push()
    assert resumed.returncode == 0 and "keeps its own README.md" in resumed.stderr
    assert hub.commits[hub.tags["v2.1"]] == files | {"README.md": "other"}


@pytest.mark.slow
def test_nothing_becomes_public_unasked_and_tokens_are_explained(real_runs, tmp_path, hub, push):
    simstrata.export(real_runs, "lerobot", tmp_path / "d")
    for token, message in (("", "hf auth login"), ("hf_wrong", "may not write to lab/mugs")):
        refused = push(token=token)
        assert refused.returncode == 2 and message in refused.stderr and hub.private is None
    hub.private = False
    assert "is public. Give --public" in push().stderr and len(hub.commits) == 1
    assert json.loads(push("--public", "--json").stdout)["private"] is False


def test_what_is_checked_before_the_hub_is_asked(real_runs, tmp_path, cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    simstrata.export(real_runs, "lerobot", "d")
    assert "pip install '.[hub]'" in cli("push", "d", "--repo", REPO).err
    assert "OWNER/NAME" in cli("push", "d", "--repo", "mugs").err
    assert "not an exported dataset" in cli("push", real_runs, "--repo", REPO).err
    shutil.rmtree(tmp_path / "d/videos")
    refused = cli("push", "d", "--repo", REPO)
    assert refused.code == 1 and "was not pushed" in refused.err
