"""`on_end` and the webhook, with a receiver on loopback."""

import base64
import hmac
import json
import queue
import threading
import time
from http.server import BaseHTTPRequestHandler

import pytest

from gateway import create_app
from gateway.config.loading import load_config
from gateway.model.errors import ConfigError
from tests.support.client import Client
from tests.support.hosting import around, hosted
from tests.support.provider import PROVIDER_KEY, Continuing, Held, Raw, Received
from tests.support.servers import API_KEY, KEYS, eventually
from tests.support.threaded import LocalServer
from tests.support.wires import Answer

OLD_KEY, NEW_KEY = b"o" * 24, b"n" * 32
SECRET = {
    "HOOK_SECRET": ",".join(f"whsec_{base64.b64encode(k).decode()}" for k in (OLD_KEY, NEW_KEY))
}
SAID = [{"role": "user", "content": "Hi"}]
ROUTES = {
    "/v1/stream": {"messages": SAID},
    "/v1/complete": {"messages": SAID},
    "/v1/chat/completions": {"messages": SAID},
    "/v1/responses": {"input": "Hi", "store": False},
    "/v1/messages": {"messages": SAID, "max_tokens": 50},
    "/v1/ai-sdk/chat": {
        "id": "c1",
        "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}],
    },
}


class Receiver(LocalServer):
    """It answers with `status`. Clear `may_answer` to hold every response."""

    def __init__(self):
        super().__init__(_Handler)
        self.status = 204
        self.taken = []
        self.may_answer = threading.Event()
        self.may_answer.set()

    def section(self, settings=""):
        return f'[hooks]\non_end_url = "{self.url}/in"\nsecret_env = "HOOK_SECRET"\n{settings}\n'


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        post = Received("", self.path, headers, self.rfile.read(int(headers["content-length"])))
        status = self.server.status
        self.server.record(post)
        self.server.may_answer.wait(60)
        if status < 300:
            self.server.taken.append(post.body["id"])
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(cleanup):
    receiver = cleanup.enter_context(Receiver())
    yield receiver
    receiver.may_answer.set()


def stream_id(gateway, **request):
    return gateway.events(model="anthropic/m", **request)[0]["id"]


def test_on_end_gets_every_stream_from_every_route(provider, write_config, monkeypatch, tmp_path):
    environ = {"PROVIDER_KEY": PROVIDER_KEY, "GATEWAY_DATA_DIR": str(tmp_path)}
    monkeypatch.setattr("os.environ", environ)
    ended = queue.SimpleQueue()

    def on_end(stream):
        ended.put(stream)
        raise RuntimeError("this costs no stream anything")

    llm = create_app(
        write_config(provider.section("anthropic")), identify=lambda _: "ann", on_end=on_end
    )
    with hosted(around(llm)) as url, Client(f"{url}/llm") as gateway:
        for route, body in ROUTES.items():
            assert "Hello" in gateway.post(route, json={"model": "anthropic/m"} | body).text
            stream = ended.get(timeout=20)
            assert (stream.subject, stream.chat_id) == ("ann", body.get("id"))
            assert (stream.request["model"], len(stream.request["messages"])) == ("anthropic/m", 1)
            assert stream.ending["message"]["content"] == "Hello there."

        provider.script(Raw({}, 500))
        failed = stream_id(gateway, metadata={"ticket": "7"})
        stream = ended.get(timeout=20)
        assert (stream.id, stream.metadata, stream.ending["type"]) == (
            failed,
            {"ticket": "7"},
            "error",
        )

        held = provider.script(Held(Answer("One two"), "One"))
        with gateway.start(model="anthropic/m") as left:
            left.until("delta")
        held.resume()

    assert ended.get_nowait().ending["message"]["content"] == "One two"
    assert ended.empty()


def test_a_post_is_signed_with_each_secret(serve, provider, receiver):
    gateway = serve(provider.section("anthropic") + receiver.section(), **SECRET, **KEYS)

    start, *_, ending = gateway.events(model="anthropic/m", user="ann", metadata={"é": "😀"})

    post = receiver.request()
    assert post.body | {"timestamp": None} == {
        "type": "stream.ended",
        "timestamp": None,
        "id": start["id"],
        "key": "default",
        "subject": "ann",
        "chatId": None,
        "metadata": {"é": "😀"},
        "request": {"model": "anthropic/m", "prompt": "Hi", "user": "ann", "metadata": {"é": "😀"}},
        "ending": ending,
    }
    sent_at = post.headers["webhook-timestamp"]
    signed = f"{post.headers['webhook-id']}.{sent_at}.".encode() + post.raw
    digests = (base64.b64encode(hmac.digest(key, signed, "sha256")) for key in (OLD_KEY, NEW_KEY))
    assert post.headers["webhook-signature"].split() == [f"v1,{d.decode()}" for d in digests]
    assert post.headers["webhook-id"] == start["id"]
    assert abs(int(sent_at) - time.time()) < 60


def test_a_slow_receiver_delays_no_stream_and_misses_none(serve, provider, receiver):
    gateway = serve(provider.section("anthropic") + receiver.section(), **SECRET)
    receiver.may_answer.clear()

    ids = [stream_id(gateway) for _ in range(40)]

    receiver.request(31)
    assert (len(receiver.requests), receiver.taken) == (32, [])
    receiver.may_answer.set()
    eventually(lambda: sorted(receiver.taken) == sorted(ids))


@pytest.mark.slow
@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_retries_outlive_a_kill(request, spawn, provider, receiver, tmp_path, store):
    toml = provider.section("anthropic") + receiver.section("timeout_seconds = 1")
    if store == "redis":
        toml += f'[streams]\nstore = "{request.getfixturevalue("redis").url}"'
    env = SECRET | {"GATEWAY_DATA_DIR": str(tmp_path / "data")}
    receiver.status = 503

    first = spawn(toml, **env)
    private = {"model": "anthropic/m", "input": "for nobody's disk", "store": False}
    first.post("/v1/responses", json=private).raise_for_status()
    ids = [stream_id(first) for _ in range(3)]
    receiver.request(3)
    first.kill()
    on_disk = b"".join(file.read_bytes() for file in tmp_path.glob("data/*") if file.is_file())
    assert (b"stream.ended" in on_disk, b"nobody's disk" in on_disk) == (store == "sqlite", False)
    receiver.status = 200
    spawn(toml, **env)

    eventually(lambda: set(ids) <= set(receiver.taken))
    assert len({post.raw for post in receiver.requests if post.body["id"] == ids[0]}) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("key", "outcome"), [("shop", "done"), ("renamed", "error")])
def test_a_stream_that_moves_is_posted_once_by_whoever_ends_it(
    spawn, provider, receiver, holding, tmp_path, key, outcome
):
    toml = provider.section("anthropic") + receiver.section() + "[server]\ndrain_seconds = 0\n"
    env = SECRET | {"GATEWAY_DATA_DIR": str(tmp_path / "data"), "KEY": API_KEY}
    provider.script(Held(Answer("One two"), "One"), Continuing(Answer("One two")))
    first = spawn(toml + '[keys.shop]\nkey_env = "KEY"', **env)

    with holding(first, API_KEY).start(model="anthropic/m") as stream:
        stream.until("delta")
    first.process.terminate()
    first.process.wait(60)
    assert receiver.requests == []
    spawn(toml + f'[keys.{key}]\nkey_env = "KEY"', **env)

    post = receiver.request().body
    assert (post["id"], post["request"]["prompt"]) == (stream.id, "Hi")
    assert post["ending"]["type"] == outcome


@pytest.mark.slow
def test_a_killed_stream_whose_request_was_not_stored_is_posted(
    spawn, provider, receiver, tmp_path
):
    toml = provider.section("anthropic") + receiver.section() + "[streams]\nrecover = false"
    env = SECRET | {"GATEWAY_DATA_DIR": str(tmp_path / "data")}
    provider.script(Held(Answer("One two"), "One"))
    first = spawn(toml, **env)

    with first.start(model="anthropic/m", user="ann", metadata={"ticket": "7"}) as stream:
        stream.until("delta")
        first.kill()
    spawn(toml, **env)

    post = receiver.request().body
    assert (post["id"], post["subject"], post["metadata"]) == (stream.id, "ann", {"ticket": "7"})
    assert (post["request"], post["ending"]["code"]) == ({}, "unavailable")


# The process dies at the moment that its stream's ending is stored, or is about to be.
DYING = """
import os
from gateway.streams.{module} import {cls}
{cls}.{method} = lambda *_, **__: os._exit(1)
"""
ONCE_STORED = DYING.format(module="local", cls="LocalStreams", method="retain")
JUST_BEFORE = DYING.format(module="log", cls="Log", method="end")


@pytest.mark.slow
@pytest.mark.parametrize("fault", [ONCE_STORED, JUST_BEFORE], ids=["after", "before"])
def test_a_crash_at_the_ending_loses_no_post_and_sends_no_false_one(
    spawn, provider, receiver, tmp_path, fault
):
    toml = provider.section("anthropic") + receiver.section()
    env = SECRET | {"GATEWAY_DATA_DIR": str(tmp_path / "data")}
    (tmp_path / "sitecustomize.py").write_text(fault)
    held = Held(Answer("One two"), "One")
    provider.script(held, Raw({}, 401))
    first = spawn(toml, **env, PYTHONPATH=str(tmp_path))

    with first.start(model="anthropic/m") as stream:
        stream.until("delta")
        held.resume()
        first.process.wait(60)
    second = spawn(toml, **env)

    post, ending = receiver.request().body, second.replay(stream.id)[-1]
    assert (post["id"], post["request"]["prompt"], post["ending"]) == (stream.id, "Hi", ending)
    assert ending["type"] == ("done" if fault == ONCE_STORED else "error")


@pytest.mark.slow
def test_the_backlog_is_bounded_and_what_it_drops_is_logged(spawn, provider, receiver):
    settings = receiver.section("max_backlog = 2\nretry_seconds = 2")
    gateway = spawn(provider.section("anthropic") + settings, **SECRET)
    receiver.status = 500
    ids = [stream_id(gateway) for _ in range(2)]
    receiver.request(1)

    ids.append(stream_id(gateway))

    eventually(lambda: len(gateway.log_lines("webhook dropped")) == 2)
    full, late = gateway.log_lines("webhook dropped")
    assert (full["id"], full["reason"]) == (ids[2], "the backlog has no room")
    assert "retry_seconds" in late["reason"]
    tried = [json.loads(post.raw)["id"] for post in receiver.requests]
    assert tried.count(ids[2]) == 1 < tried.count(late["id"])


@pytest.mark.parametrize("secret", [None, "not base64!", "whsec_c2hvcnQ="])
def test_a_webhook_needs_a_real_secret(write_config, secret):
    toml = '[hooks]\non_end_url = "http://127.0.0.1:9000/"\n' + 'secret_env = "S"' * bool(secret)

    with pytest.raises(ConfigError, match=r"hooks\.secret_env: .*openssl") as fault:
        load_config(write_config(toml), {"S": secret or ""})

    assert str(secret) not in str(fault.value)
