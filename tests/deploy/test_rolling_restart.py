"""Two replicas and Redis behind nginx are both replaced while 200 clients keep reconnecting."""

import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from random import Random

import httpx
import pytest

from tests.deploy.proxies import Nginx
from tests.support.client import Client, text_of
from tests.support.provider import Held
from tests.support.servers import API_KEY, KEYS, eventually, free_port
from tests.support.wires import Answer

CLIENTS = 200
WORDS = 9
PAUSES = "word2.", "word5."


@pytest.fixture
def proxy_kind():
    return Nginx


def answer_to(prompt):
    return " ".join(f"{prompt}-word{number}." for number in range(WORDS))


def prompt_of(request):
    return request.body["messages"][0]["content"][0]["text"]


def read_in_pieces(url, number, restarted):
    """Hangs up after every few events. Every fourth client misses most of the restart."""
    random, events, ids = Random(number), [], []
    request = {"model": "anthropic/m", "prompt": f"client{number}", "streamChunks": False}
    with Client(url, API_KEY) as client:
        while not events or events[-1]["type"] not in ("done", "error"):
            if number % 4 == 0 and len(events) > WORDS // 2:
                assert restarted.wait(240)
            # Both ways to resume: the same request again, as EventSource does, and by the id.
            if ids and random.random() < 0.5:
                connection = client.resume(ids[-1])
            else:
                headers = {"last-event-id": ids[-1]} if ids else {}
                connection = client.open("POST", "/v1/stream", json=request, headers=headers)
            # A replica that exits may also hang up on a reader.
            with connection as stream, suppress(httpx.RemoteProtocolError):
                list(islice(stream, random.randint(1, 4)))
            events += stream.events
            ids += stream.ids
    return events, ids


def test_no_event_is_lost_or_repeated(spawn, provider, redis, front, cleanup):
    held_by_replica = defaultdict(list)

    def reply(request):
        held = Held(Answer(answer_to(prompt_of(request))), *PAUSES)
        held_by_replica[request.headers["x-api-key"]].append(held)
        return held

    def advance(name):
        for held in held_by_replica[name]:
            held.resume()

    def start_replica(name, port=None):
        streams = f'[streams]\nstore = "{redis.url}"\ndisconnect_grace_seconds = 300\n'
        config = provider.section("anthropic") + streams + "[server]\ndrain_seconds = 300"
        return spawn(config, "--port", str(port or free_port()), PROVIDER_KEY=name, **KEYS)

    def drain(replica):
        replica.process.terminate()
        eventually(lambda: replica.get("/readyz").status_code == 503)

    def replace(replica):
        replica.process.wait()
        return start_replica("replacement", replica.base_url.port)

    provider.script(reply)
    first, second = start_replica("first-replica"), start_replica("second-replica")
    proxy = front(first.base_url.port, second.base_url.port)
    restarted, threads = threading.Event(), ThreadPoolExecutor(CLIENTS)
    cleanup.callback(threads.shutdown, wait=False)
    cleanup.callback(restarted.set)
    clients = [threads.submit(read_in_pieces, proxy.url, n, restarted) for n in range(CLIENTS)]
    eventually(lambda: sum(map(len, list(held_by_replica.values()))) == CLIENTS)

    drain(first)
    advance("first-replica")
    advance("second-replica")
    advance("first-replica")
    new_first = replace(first)
    drain(second)
    advance("second-replica")
    new_second = replace(second)
    restarted.set()

    for number, client in enumerate(clients):
        events, ids = client.result()
        assert [event["type"] for event in events] == ["start", *["delta"] * WORDS, "done"]
        assert text_of(events) == answer_to(f"client{number}")
        assert ids == [f"{events[0]['id']}.{n}" for n in [*range(WORDS + 1), "end"]]
    assert sorted(map(prompt_of, provider.requests)) == sorted(f"client{n}" for n in range(CLIENTS))
    assert all(replica.log_lines("stream") for replica in (first, second))
    assert all(replica.metric("gateway_resumes_total") for replica in (new_first, new_second))
