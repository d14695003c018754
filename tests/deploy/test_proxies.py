"""What a client sees through each proxy."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

import httpx
import pytest

from gateway.model.limits import MIB, Limits
from tests.support.client import text_of
from tests.support.provider import Held, Raw
from tests.support.servers import API_KEY, KEYS, eventually, program
from tests.support.threaded import LocalServer
from tests.support.wires import Answer

MODEL = "anthropic/m"
REQUEST = {"model": MODEL, "prompt": "Hi"}
EVENT_SOURCE = {"accept": "text/event-stream"}


@pytest.fixture
def proxied(serve, provider, front):
    """`proxied(toml)` puts one gateway in both of the proxy's places."""

    def start(toml="", **options):
        port = serve(provider.section("anthropic") + toml, **KEYS).base_url.port
        return front(port, port, **options)

    return start


def start_in_every_way(proxy):
    """Each twice running, so that a proxy that merely takes turns meets both replicas."""
    for _ in range(2):
        assert proxy.ending(model=MODEL)["type"] == "done"
    for _ in range(2):
        with proxy.open("GET", "/v1/stream", params=REQUEST, headers=EVENT_SOURCE) as stream:
            assert stream.finish()[-1]["type"] == "done"
    for path, status in ("/v1/streams", 201), ("/v1/complete", 200):
        assert [proxy.post(path, json=REQUEST).status_code for _ in range(2)] == [status] * 2


def test_events_arrive_one_by_one(proxied, provider):
    held = provider.script(Held(Answer("one two three"), "", "one", "two", "three"))

    with proxied().start(model=MODEL) as stream:
        stream.until("start")
        for word in "one", " two", " three":
            held.resume()
            assert stream.until("delta")["content"] == word
        held.resume()
        assert stream.finish()[-1]["type"] == "done"


def test_a_silent_stream_and_a_collected_answer_outlive_the_idle_timeout(proxied, provider):
    held = provider.script(Held(Answer("Late."), ""))
    proxy = proxied("[streams]\nheartbeat_seconds = 0.1", idle_seconds=2)

    with ThreadPoolExecutor() as threads, proxy.start(model=MODEL) as stream:
        collected = threads.submit(proxy.post, "/v1/complete", json=REQUEST)
        stream.until_heartbeats(25)
        held.resume(times=2)
        assert stream.finish()[-1]["type"] == "done"
        assert collected.result().json()["message"]["content"] == "Late."


def test_without_heartbeats_the_idle_timeout_cuts_it(proxied, provider):
    provider.script(Held(Answer("Late."), ""))
    proxy = proxied("[streams]\nheartbeat_seconds = 100", idle_seconds=2)

    with proxy.start(model=MODEL) as stream, suppress(httpx.RemoteProtocolError):
        stream.finish()

    assert [event["type"] for event in stream.events] == ["start"]


def test_http2_is_served(proxied):
    curl = [program("curl"), "--disable", "--silent", "--include", "--insecure", "--noproxy", "*"]
    curl += ["--http2", "--oauth2-bearer", API_KEY, "--data", json.dumps(REQUEST)]

    output = subprocess.check_output([*curl, f"{proxied().url}/v1/stream"], text=True)

    assert output.startswith("HTTP/2 200")
    assert "event: done" in output


def test_the_largest_request_passes_and_a_larger_one_is_refused(proxied, provider):
    proxy = proxied()
    largest = json.dumps(REQUEST).encode().ljust(Limits().max_request_bytes)

    with proxy.open("POST", "/v1/stream", content=largest) as stream:
        assert stream.finish()[-1]["type"] == "done"
    refusal = proxy.post("/v1/stream", content=largest + b" ")

    assert (refusal.status_code, refusal.json()["error"]["code"]) == (413, "too_large")


def test_a_refusal_during_an_upload_reaches_the_client(proxied):
    proxy, body = proxied(), b" " * 8 * MIB
    proxy.headers["authorization"] = "Bearer wrong"

    # Several times, since losing it is a race.
    assert [proxy.post("/v1/stream", content=body).status_code for _ in range(6)] == [401] * 6


def test_a_long_url_reaches_the_gateway_unchanged(proxied, provider):
    prompt = "100% a+b & é/ " * 1000

    with proxied().open("GET", "/v1/stream", params={"model": MODEL, "prompt": prompt}) as stream:
        stream.finish()

    assert provider.request().body["messages"][0]["content"][0]["text"] == prompt


def test_a_client_that_leaves_is_noticed(proxied, provider):
    provider.script(Held(Answer("Unread."), ""))
    proxy = proxied("[streams]\nheartbeat_seconds = 100\ndisconnect_grace_seconds = 0")

    with proxy.start(model=MODEL) as stream:
        stream.until("start")
        request = provider.request()

    assert request.hung_up.wait(20)


def test_no_token_or_prompt_is_logged(spawn, provider, front):
    gateway = spawn(provider.section("anthropic"), **KEYS)
    proxy = front(gateway.base_url.port, gateway.base_url.port)
    token = proxy.post("/v1/tokens", json={"ttlSeconds": 60, "models": [MODEL]}).json()["token"]
    url = proxy.post("/v1/streams", json=REQUEST).headers["location"]
    query = {"model": MODEL, "prompt": "private-prompt", "token": token}
    page = {"referer": "https://app.example.com/?q=private-page"}

    assert proxy.get(url, headers=page).is_success
    assert proxy.get("/v1/stream", params=query, headers=page).is_success
    gateway.kill()
    assert proxy.get(url, headers=page).is_server_error
    assert proxy.get("/v1/stream", params=query, headers=page).is_server_error
    proxy.get("/the-last-request")
    eventually(lambda: "/the-last-request" in proxy.logs)

    assert url.partition("?")[0] in proxy.logs
    for secret in API_KEY, token, url.partition("token=")[2], "private-prompt", "private-page":
        assert secret not in proxy.logs


def test_a_keyless_gateway_is_not_exposed(serve, provider, front):
    port = serve(provider.section("anthropic")).base_url.port

    assert front(port, port).refusal(model=MODEL)[:2] == (403, "forbidden")


def test_new_streams_avoid_a_replica_that_drains_and_then_stops(spawn, serve, provider, front):
    held = provider.script(Held(Answer("Slow."), ""), Answer("Quick."))
    leaving = spawn(provider.section("anthropic"), **KEYS)
    staying = serve(provider.section("anthropic"), **KEYS)

    with leaving.start(model=MODEL) as stream:
        provider.request()
        leaving.process.terminate()
        eventually(lambda: leaving.get("/readyz").status_code == 503)
        proxy = front(leaving.base_url.port, staying.base_url.port)
        proxy.wait_until_checked()
        start_in_every_way(proxy)
        held.resume()
        assert text_of(stream.finish()) == "Slow."
    leaving.process.wait()
    start_in_every_way(proxy)


def test_a_request_moves_on_from_a_replica_that_has_just_died(spawn, serve, provider, front):
    dying = spawn(provider.section("anthropic"), **KEYS)
    proxy = front(dying.base_url.port, serve(provider.section("anthropic"), **KEYS).base_url.port)

    dying.kill()

    # Not a POST: Caddy 2.6 loses its body with the failed dial.
    assert [proxy.get("/v1/models").status_code for _ in range(4)] == [200] * 4


def test_streams_start_while_redis_is_away(proxied, closed_port):
    proxy = proxied(f'[streams]\nstore = "redis://127.0.0.1:{closed_port}"')
    proxy.wait_until_checked()

    assert proxy.get("/readyz").json() == {"status": "redis unreachable"}
    start_in_every_way(proxy)


def test_a_resume_is_told_to_come_back_when_no_replica_answers(front, closed_port):
    proxy = front(closed_port, closed_port)

    for path in "/v1/stream", "/v1/streams/s_1":
        response = proxy.get(path, headers={"last-event-id": "s_1.3"})
        assert (response.status_code, response.text) == (200, "retry: 1000\n\n")
        assert response.headers["content-type"] == "text/event-stream"
        assert proxy.get(path).is_server_error


def test_a_providers_failure_is_not_retried(proxied, provider):
    provider.script(Raw({"error": {"type": "overloaded_error", "message": "Busy"}}, 529))

    assert proxied().refusal("/v1/complete", model=MODEL)[:2] == (503, "overloaded")
    assert len(provider.requests) == 1


class _CrashesOnStreams(BaseHTTPRequestHandler):
    """A replica that dies between taking a request for a stream and answering it."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        if "crash" in self.path:
            self.server.record(self.command)
            self.close_connection = True
        else:
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

    do_GET = do_HEAD = do_POST = answer  # noqa: N815 - the names that http.server calls

    def log_message(self, *_):
        pass


def test_a_request_that_a_replica_has_taken_is_never_sent_again(front, cleanup):
    replica = cleanup.enter_context(LocalServer(_CrashesOnStreams))
    proxy = front(replica.server_port, replica.server_port)

    for method in "GET", "POST":
        proxy.get("/v1/stream")  # leaves a connection to reuse, if the proxy keeps any
        assert proxy.request(method, "/v1/stream?prompt=crash").status_code == 502

    assert replica.requests == ["GET", "POST"]


def test_metrics_are_not_served_to_the_world(proxied):
    assert proxied().get("/metrics").status_code == 404
