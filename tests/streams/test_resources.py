"""Memory, sockets and tasks stay bounded, whatever readers do."""

import gc
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from gateway.upstream.attempt import Attempt
from tests.support.client import text_of
from tests.support.provider import Held
from tests.support.servers import eventually
from tests.support.wires import Answer


def connect(gateway, path):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(20)
    connection.connect(("127.0.0.1", urlsplit(gateway.url).port))
    connection.sendall(f"GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n".encode())
    return connection


def count_sockets(gateway):
    descriptors = Path(f"/proc/{gateway.process.pid}/fd")
    if not descriptors.exists():
        pytest.skip("counting another process's sockets needs /proc")
    return sum(not path.is_file() for path in descriptors.iterdir())  # not the store's


@pytest.mark.slow
def test_a_stalled_reader_delays_nobody_and_is_dropped(spawn, provider):
    gateway = spawn(provider.section("openai-chat", "p") + "[streams]\nstalled_reader_seconds = 3")
    answer = Answer(" ".join(["x" * 50_000] * 300))  # more than the kernel will buffer
    held = provider.script(Held(answer, ""))

    with (
        gateway.start(model="p/m") as healthy,
        connect(gateway, f"/v1/streams/{healthy.id}") as stalled,
    ):
        assert stalled.recv(12) == b"HTTP/1.1 200"
        provider.request()
        with_stalled = count_sockets(gateway)
        held.resume()

        assert text_of(healthy.finish()) == answer.text
        eventually(lambda: count_sockets(gateway) < with_stalled)


def test_the_oldest_finished_streams_make_room_first(serve, provider):
    gateway = serve(provider.section("openai-chat", "p") + "[streams]\nmax_retained_bytes = 50_000")
    held = provider.script(Held(Answer("One two"), "One"), Answer("x" * 10_000))

    with gateway.start(model="p/m") as running:
        running.until("delta")
        ids = [gateway.events(model="p/m")[0]["id"] for _ in range(4)]

        assert [gateway.get(f"/v1/streams/{i}").status_code for i in ids] == [404, 404, 200, 200]
        assert gateway.metric("gateway_retained_bytes") <= 50_000
        held.resume()
        assert running.finish() == gateway.replay(running.id)


@pytest.mark.parametrize(
    "limit", ["[limits]\nmax_open_streams = 1", "[streams]\nmax_retained_bytes = 500"]
)
def test_a_full_gateway_refuses_new_streams_but_not_resumes(serve, provider, limit):
    gateway = serve(provider.section("openai-chat", "p") + limit)
    provider.script(Held(Answer("x" * 500), "x" * 500))

    with gateway.start(model="p/m") as stream:
        stream.until("delta")
        refused = gateway.post("/v1/stream", json={"model": "p/m", "prompt": "Hi"})
        with gateway.resume(stream.ids[0]) as resumed:
            assert resumed.until("delta") == stream.events[-1]

    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert refused.json()["error"]["retryable"]


def test_a_failed_stream_is_freed_without_the_cycle_collector(serve, provider, cleanup):
    """The server runs it seldom, so whatever waits for it is as good as leaked."""
    strict = provider.section("anthropic", "strict", idle_timeout_seconds=0.3)
    gateway = serve(provider.section("anthropic", "p") + strict)
    reset, cut, stalled = (Held(Answer("One two"), "One") for _ in range(3))
    provider.script(reset.reset(), cut.cut(), stalled)
    gc.disable()
    cleanup.callback(gc.enable)

    codes = [gateway.ending(model=f"{name}/freed")["code"] for name in ("p", "p", "strict")]

    assert codes == ["incomplete", "incomplete", "timeout"]
    eventually(
        lambda: not [o for o in gc.get_objects() if type(o) is Attempt and o.model == "freed"]
    )


@pytest.mark.slow
def test_a_thousand_abandoned_streams_leave_nothing_behind(spawn, provider):
    settings = "[streams]\ndisconnect_grace_seconds = 0\nretention_seconds = 0"
    gateway = spawn(provider.section("openai-chat", "p") + settings)
    provider.script(Held(Answer("One two"), "One"))
    tasks, sockets = gateway.metric("gateway_tasks"), count_sockets(gateway)

    for _ in range(20):
        for connection in [connect(gateway, "/v1/stream?model=p/m&prompt=Hi") for _ in range(50)]:
            with connection, connection.makefile("rb") as lines:
                assert b"event: delta\n" in lines

    eventually(lambda: gateway.metric("gateway_streams_total", outcome="abandoned") == 1000)
    assert all(request.hung_up.wait(10) for request in provider.requests)
    eventually(lambda: gateway.metric("gateway_retained_bytes") == 0)
    eventually(lambda: gateway.metric("gateway_tasks") <= tasks + 1)  # sse-starlette's one watcher
    eventually(lambda: count_sockets(gateway) <= sockets + 1)  # uvloop's spare descriptor
