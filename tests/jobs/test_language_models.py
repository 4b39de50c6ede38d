"""`--llm` against a stand-in on loopback."""

import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

GOOD = {"kind": "collect", "task": "stack_cube", "episodes": 7, "exports": ["lerobot"]}


class Model(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, None, self.headers))
        self.reply(json.dumps({"data": [{"id": name} for name in self.server.models]}).encode())

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append((self.path, body, self.headers))
        answer = self.server.answers[min(len(body["messages"]) // 2, len(self.server.answers)) - 1]
        if callable(answer):
            with suppress(OSError):
                answer(self)
            return
        content = answer if isinstance(answer, str) else json.dumps(answer)
        self.reply(json.dumps({"choices": [{"message": {"content": content}}]}).encode())

    def reply(self, content, status=200, **headers):
        self.send_response(status)
        for key, value in ({"Content-Length": len(content)} | headers).items():
            self.send_header(key, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def ask(cli, monkeypatch, one_lexicon):
    monkeypatch.setenv("no_proxy", "*")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    server.asked = []
    server.models = ["tiny"]
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def run(*answers, sentence="pile up seven towers", more=()):
        server.answers = answers
        return cli(
            "run",
            sentence,
            "--llm",
            f"http://127.0.0.1:{server.server_port}/v1",
            "--dry-run",
            "--json",
            *more,
        )

    run.server = server
    yield run
    server.shutdown()
    server.server_close()


def test_the_model_fills_the_same_schema(ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for someone else")
    ran = ask(f"<think>hm {{</think>Here:\n```json\n{json.dumps(GOOD)}\n```")
    assert (
        ran.code == 0 and json.loads(ran.out).items() >= (GOOD | {"request": "pile up seven towers"}).items()
    )
    (listing, _, _), (path, body, headers) = ask.server.asked
    assert (listing, path, body["model"]) == ("/v1/models", "/v1/chat/completions", "tiny")
    assert "Authorization" not in headers and body["messages"][1]["content"] == "pile up seven towers"
    assert all(word in body["messages"][0]["content"] for word in ("FleetJob", "stack_cube", "vsvxl"))

    monkeypatch.setenv("SIMSTRATA_LLM_KEY", "secret")
    assert ask(GOOD, more=("--llm-model", "big")).code == 0
    assert (
        ask.server.asked[-1][1]["model"] == "big"
        and ask.server.asked[-1][2]["Authorization"] == "Bearer secret"
    )


def test_only_what_every_model_takes_is_sent(ask):
    assert ask(GOOD).code == 0 and set(ask.server.asked[-1][1]) == {"model", "messages"}


@pytest.mark.parametrize(
    "form",
    ['{{"error": {{"message": "{}"}}}}', '{{"detail": "{}"}}', "\x1b[2J{}\n" + "x" * 999],
    ids=range(3),
)
def test_the_reason_for_an_error_is_shown_without_the_key(ask, form, monkeypatch):
    monkeypatch.setenv("SIMSTRATA_LLM_KEY", "sk-123")
    ran = ask(lambda handler: handler.reply(form.format("sk-123 is out of credit").encode(), 429))
    assert ran.code == 1 and "status 429" in ran.err and "[the key] is out of credit" in ran.err
    assert "\x1b" not in ran.err and len(ran.err) < 700


def test_a_bad_answer_is_sent_back_once(ask):
    assert ask(GOOD | {"task": "stack_cubes"}, GOOD).code == 0
    assert "Did you mean 'stack_cube'" in ask.server.asked[-1][1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ("Sure, I can help!", "not JSON"),
        ("[" * 5000, "not JSON"),
        ([GOOD], "not a JSON object"),
        ({"refusal": "no drones"}, "no drones"),
        ({"task": "pick_cube"}, "needs a `kind`"),
        (GOOD | {"episodes": -1}, "greater than 0"),
        (GOOD | {"command": "true"}, "Unknown job setting 'command'"),
        ({"kind": "fleet", "robots": {"drone": 3}}, "Unknown robot 'drone'"),
        (GOOD | {"out": "elsewhere"}, "`out` may not be set by the language model"),
        (GOOD | {"fetch": True}, "`fetch` may not be set by the language model"),
        (
            {"kind": "sweep", "tasks": [{"task": "pick_cube", "out": "elsewhere"}]},
            "`out` may not be set by the language model",
        ),
        (GOOD | {"task": "mine.py"}, "names the file 'mine.py'"),
        (GOOD | {"task": "mine.PY:é"}, "names the file"),
        ({"kind": "sweep", "tasks": "pick_cube, mine.py"}, "names the file 'mine.py'"),
        ({"kind": "drive", "options": {"scenario": "mine.py"}}, "names the file 'mine.py'"),
        ({"kind": "mimic", "source": "data"}, "names the folder 'data'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_answer_is_refused_and_nothing_of_it_is_run(ask, answer, words):
    Path("mine.py").write_text("open('ran', 'w').close()")
    ran = ask(answer)
    assert ran.code == 2 and words in ran.err and not ran.out
    assert not Path("ran").exists()


def test_a_file_that_the_sentence_names_may_be_used(ask):
    Path("mine.yaml").write_text("objects: {mug: }\ngoal: [{pick: mug}]\n")
    ran = ask(GOOD | {"task": "mine.yaml"}, sentence="seven goes at mine.yaml, please")
    assert ran.code == 0 and json.loads(ran.out)["task"] == str(Path("mine.yaml").absolute())


def trickle(handler):
    handler.reply(b"", **{"Content-Length": 1000})
    for _ in range(30):
        handler.wfile.write(b" ")
        time.sleep(0.1)


@pytest.mark.parametrize(
    ("behaviour", "words"),
    [
        (lambda handler: time.sleep(1), "did not answer within 0.4 s"),
        (trickle, "did not answer within 0.4 s"),
        (lambda handler: handler.reply(b"{}", 401), "Put its key in SIMSTRATA_LLM_KEY"),
        (lambda handler: handler.reply(b"", 302, Location="/elsewhere"), "status 302"),
        (lambda handler: handler.reply(b"<html>"), "not JSON"),
        (
            lambda handler: handler.reply(b'{"choices": [{"message": {"content": null}}]}'),
            "OpenAI-compatible",
        ),
        (lambda handler: handler.connection.shutdown(socket.SHUT_RDWR), "Cannot reach"),
    ],
)
def test_a_server_that_fails_is_named(ask, behaviour, words):
    ran = ask(behaviour, more=("--llm-timeout", 0.4, "--llm-model", "tiny"))
    assert ran.code == 1 and words in ran.err and len(ask.server.asked) == 1


def test_the_model_must_be_chosen_and_the_address_be_one(ask, cli):
    ask.server.models = ["small", "large"]
    ran = ask(GOOD)
    assert ran.code == 2 and "--llm-model" in ran.err and "large" in ran.err
    assert "takes an address" in cli("run", "stack cubes", "--llm", "models.txt").err
