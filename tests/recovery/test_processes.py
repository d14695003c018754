"""Real processes on the default store, which are killed, drained and started again."""

import os
import random
import resource
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from tests.support.client import Client, of_type, text_of
from tests.support.provider import Continuing, Held, Paced, continued
from tests.support.servers import eventually
from tests.support.wires import Answer

pytestmark = pytest.mark.slow

COUNTING = Answer("One two three four five six seven eight nine ten")


@pytest.fixture
def start(spawn, provider, tmp_path):
    """`start(toml, *arguments)` starts a gateway on the one folder of this test."""
    return lambda toml="", *arguments: spawn(
        provider.section("anthropic", "p") + toml, *arguments, GATEWAY_DATA_DIR=str(tmp_path / "d")
    )


@pytest.mark.parametrize(
    ("signal_number", "status", "cause"),
    [(signal.SIGKILL, -9, "crash"), (signal.SIGTERM, 0, "deploy")],
)
def test_an_answer_goes_on_after_a_restart(start, provider, signal_number, status, cause):
    first = start("[server]\ndrain_seconds = 0")
    provider.script(Held(COUNTING, "three"), Continuing(COUNTING))
    with first.start(model="p/m") as before:
        assert any(event.get("content") == " three" for event in before)
        first.process.send_signal(signal_number)
        assert first.process.wait(20) == status

    with start().resume(before.ids[-1]) as after:
        events = before.events + after.finish()

    assert text_of(events) == events[-1]["message"]["content"] == COUNTING.text
    numbers = [int(event_id.partition(".")[2]) for event_id in (before.ids + after.ids)[:-1]]
    assert numbers == list(range(len(numbers)))
    assert of_type("recovered", events) == [{"type": "recovered", "cause": cause}]


def test_whatever_a_client_was_told_had_finished_outlives_a_kill_at_any_moment(
    start, provider, tmp_path
):
    provider.script(lambda request: Paced(continued(COUNTING, request), 0.001))
    moments, answers, responses = random.Random(0), {}, {}

    def keep_asking(url, client_number, has_finished):
        with Client(url) as client, suppress(httpx.TransportError):
            while True:
                if client_number % 2:
                    key = f"{url}/{client_number}/{len(answers)}"
                    answers[key] = ask(client, key)
                else:
                    response = client.post("/v1/responses", json={"model": "p/m", "input": "Hi"})
                    responses[response.json()["id"]] = response.json()
                has_finished.set()

    def ask(client, key):
        request = {"model": "p/m", "prompt": "Hi"}
        return client.post("/v1/stream", json=request, headers={"idempotency-key": key}).text

    for _ in range(6):
        gateway, has_finished = start(), threading.Event()
        with ThreadPoolExecutor(6) as threads:
            asking = [threads.submit(keep_asking, gateway.url, n, has_finished) for n in range(6)]
            has_finished.wait(20)
            time.sleep(moments.uniform(0, 1.2))  # past the first upkeep, in some rounds
            gateway.kill()
        assert [each.result() for each in asking] == [None] * 6
        assert gateway.log_lines("store is damaged") == []

    with closing(sqlite3.connect(tmp_path / "d" / "streams.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    gateway = start()
    assert min(len(answers), len(responses)) >= 3
    assert {key: ask(gateway, key) for key in answers} == answers
    assert {id_: gateway.get(f"/v1/responses/{id_}").json() for id_ in responses} == responses


def test_new_workers_finish_the_background_streams_of_killed_ones(start, provider, cleanup):
    gateway = start("", "--workers", "2")
    provider.script(*[Held(COUNTING, "three")] * 8, Continuing(COUNTING))
    request = {"model": "p/m", "prompt": "Hi", "background": True}

    def anew():  # so that either worker may answer
        return cleanup.enter_context(Client(gateway.url))

    ids = [anew().post("/v1/streams", json=request).json()["id"] for _ in range(8)]
    provider.request(7)
    for line in gateway.log_lines("worker started"):
        os.kill(line["pid"], signal.SIGKILL)

    eventually(lambda: len(gateway.log_lines("stream")) == 8)
    assert {text_of(anew().replay(stream_id)) for stream_id in ids} == {COUNTING.text}


def test_a_full_disk_costs_no_answer(start, provider):
    gateway = start()
    answer = provider.script(Answer(" ".join(["x" * 1000] * 300)))
    unlimited = resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (100_000, unlimited[1]))

    streams = [gateway.events(model="p/m") for _ in range(3)]
    stored = gateway.post("/v1/responses", json={"model": "p/m", "input": "Hi"}).json()

    assert {text_of(events) for events in streams} == {answer.text}
    assert gateway.get(f"/v1/responses/{stored['id']}").json() == stored
    assert (
        gateway.get("/readyz").status_code,
        len(gateway.log_lines("store cannot be written")),
    ) == (200, 1)

    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, unlimited)
    eventually(lambda: gateway.log_lines("store is back"))
    gateway.kill()
    again = start()
    assert [again.replay(events[0]["id"]) for events in streams] == streams


def test_a_draining_process_closes_the_connection_on_which_it_refuses(start, provider):
    gateway = start()
    held = provider.script(Held(COUNTING, "One"))
    with gateway.start(model="p/m") as stream:
        assert "connection" not in gateway.get("/readyz").headers
        gateway.process.send_signal(signal.SIGTERM)
        eventually(lambda: gateway.get("/readyz").is_error)

        refused = gateway.post("/v1/stream", json={"model": "p/m", "prompt": "Hi"})

        assert (refused.status_code, refused.headers["connection"]) == (503, "close")
        held.resume()
        assert text_of(stream.finish()) == COUNTING.text
    assert gateway.process.wait(20) == 0
