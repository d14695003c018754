"""`max_retained_bytes` counts all that is held for streams, and is fair between callers."""

import socket

from redis import Redis

from tests.support.client import Client, text_of
from tests.support.provider import Held
from tests.support.servers import eventually
from tests.support.wires import Answer

MB = 1_000_000


def test_whoever_holds_most_loses_their_streams_first(serve, provider, cleanup):
    config = provider.section("openai-chat", "p") + "[streams]\nmax_retained_bytes = 100_000"
    modest = serve(config, GATEWAY_API_KEYS="modest,greedy")
    greedy = cleanup.enter_context(Client(modest.url, "greedy"))
    provider.script(Answer("Small."), Answer("x" * 10_000))

    oldest = modest.events(model="p/m")
    large_ids = [greedy.events(model="p/m")[0]["id"] for _ in range(10)]

    assert modest.replay(oldest[0]["id"]) == oldest
    assert greedy.get(f"/v1/streams/{large_ids[0]}").status_code == 404


def test_open_requests_count_and_large_ones_leave_room_for_others(serve, provider):
    config = provider.section("openai-chat", "p") + f"[streams]\nmax_retained_bytes = {8 * MB}"
    gateway = serve(config)
    finished = gateway.events(model="p/m")
    held = provider.script(Held(Answer("One two"), "One"), Answer("Small."))
    large = {"model": "p/m", "prompt": "x" * 2 * MB}

    with gateway.start(**large) as stream:
        stream.until("delta")
        assert gateway.metric("gateway_retained_bytes") > 4 * MB
        assert gateway.refusal(**large)[:2] == (503, "unavailable")
        assert gateway.ending(model="p/m")["type"] == "done"
        held.resume()
        stream.finish()

    assert gateway.metric("gateway_retained_bytes") < MB
    assert gateway.replay(finished[0]["id"]) == finished


def test_a_resume_elsewhere_fetches_and_holds_only_what_it_lacks(serve, provider, redis, cleanup):
    config = f'{provider.section("openai-chat", "p")}[streams]\nstore = "{redis.url}"'
    owner, other, inspect = serve(config), serve(config), Redis.from_url(redis.url)
    cleanup.callback(inspect.close)
    answer = Answer(" ".join(f"{n:0200}" for n in range(5000)) + " last end")
    held = provider.script(Held(answer, "last"))

    with owner.start(model="p/m") as local:
        assert any(event.get("content") == " last" for event in local)
        sent_before = inspect.info("stats")["total_net_output_bytes"]
        eventually(lambda: inspect.xrange(f"gateway:v1:stream:{local.id}", min="5002"))
        with other.resume(local.ids[-2]) as near_the_end:
            assert near_the_end.until("delta")["content"] == " last"
            assert inspect.info("stats")["total_net_output_bytes"] - sent_before < MB / 2
            assert 0 < other.metric("gateway_retained_bytes") < 10_000

            with other.open("GET", f"/v1/streams/{local.id}") as from_the_start:
                held.resume()
                assert text_of(from_the_start.finish()) == answer.text
            assert text_of(near_the_end.finish()) == " last end"

    eventually(lambda: other.metric("gateway_retained_bytes") == 0)


def test_a_start_costs_redis_the_same_however_many_streams_are_open(
    serve, provider, redis, cleanup
):
    limit = "[limits]\nconcurrent_streams = 100"
    gateway = serve(
        f'{provider.section("anthropic", "p")}[streams]\nstore = "{redis.url}"\n{limit}'
    )
    inspect = cleanup.enter_context(Redis.from_url(redis.url))
    provider.script(Held(Answer("One"), ""))

    for _ in range(30):
        gateway.post("/v1/streams", json={"model": "p/m", "prompt": "Hi"}).raise_for_status()

    # Looking at each open stream for each start would take 435 of these.
    assert inspect.info("commandstats").get("cmdstat_xrevrange", {"calls": 0})["calls"] < 100


def test_unfinished_uploads_evict_nobodys_streams(serve, provider, cleanup):
    config = provider.section("openai-chat", "p") + f"[streams]\nmax_retained_bytes = {2 * MB}"
    gateway = serve(config)
    finished = gateway.events(model="p/m", background=True)

    for _ in range(12):
        upload = cleanup.enter_context(
            socket.create_connection(("127.0.0.1", gateway.base_url.port))
        )
        head = b"POST /v1/stream HTTP/1.1\r\nhost: localhost\r\ncontent-length: 999999\r\n\r\n"
        upload.sendall(head + b" " * 200_000)
    eventually(lambda: gateway.metric("gateway_retained_bytes") > 4 * MB)

    assert gateway.replay(finished[0]["id"]) == finished
