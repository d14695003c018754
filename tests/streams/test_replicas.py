"""What only Redis can go through: a killed owner, an outage, a restart and several workers."""

import asyncio
import signal
import time
from functools import partial

import pytest
from redis import Redis

from gateway.config.loading import load_config
from gateway.service.service import Service
from tests.support.client import Client, text_of
from tests.support.provider import Held
from tests.support.servers import eventually
from tests.support.wires import Answer

COUNTING = Answer("One two three")


@pytest.fixture
def config(provider, redis):
    return f'{provider.section("anthropic", "p")}[streams]\nstore = "{redis.url}"\n'


@pytest.fixture
def inspect(redis, cleanup):
    return cleanup.enter_context(Redis.from_url(redis.url))


def is_ready(gateway):
    return gateway.get("/readyz").status_code == 200


@pytest.mark.slow
def test_without_recovery_a_killed_owners_readers_get_an_error(spawn, serve, config, provider):
    config += "recover = false"
    owner, other, third = spawn(config), serve(config), serve(config)
    provider.script(Held(COUNTING, "One"))
    created = owner.post("/v1/streams", json={"model": "p/m", "prompt": "Hi"}).json()

    with other.open("GET", created["url"]) as stream:
        stream.until("delta")
        owner.kill()
        killed_at = time.monotonic()
        error = next(iter(stream))

    assert (error["type"], error["code"], error["retryable"]) == ("error", "unavailable", True)
    assert time.monotonic() - killed_at < 20
    assert third.replay(created["id"]) == stream.events
    for never_shared in len(stream.ids) - 1, len(stream.ids) + 5:
        with third.resume(f"{created['id']}.{never_shared}") as ahead:
            assert ahead.finish() == [error]
    assert len(provider.requests) == 1


def test_streams_outlive_a_restart_of_redis_that_loses_everything(serve, config, provider, redis):
    owner, other = serve(config), serve(config)
    finished = owner.events(model="p/m")
    held = provider.script(Held(COUNTING, "One", "two"), COUNTING)

    with owner.start(model="p/m") as local, other.open("GET", f"/v1/streams/{local.id}") as remote:
        remote.until("delta")
        redis.stop()
        eventually(lambda: not is_ready(owner) and not is_ready(other))
        assert owner.get("/readyz").json() == {"status": "redis unreachable"}
        held.resume()
        local.until("delta")
        assert local.until("delta")["content"] == " two"
        begun_in_outage = owner.events(model="p/m")
        come_back_later = other.get(
            "/v1/stream", headers={"last-event-id": finished[0]["id"] + ".0"}
        )
        assert (come_back_later.status_code, come_back_later.text) == (200, "retry: 1000\n\n")
        assert other.delete(f"/v1/streams/{local.id}").status_code == 503

        redis.start()
        assert remote.until("delta")["content"] == " two"
        held.resume()
        assert remote.finish() == local.finish()

    assert text_of(remote.events) == "One two three"
    eventually(lambda: is_ready(owner) and is_ready(other))
    for events in finished, begun_in_outage:
        # Until the owner has written it again, a reader is told to come back.
        assert eventually(partial(other.replay, events[0]["id"])) == events
        assert events[-1]["type"] == "done"


def test_a_stream_begun_in_an_outage_is_not_taken_for_an_expired_one(serve, config, redis, inspect):
    inspect.acl_setuser("owner", enabled=True, nopass=True)  # it may run no command
    owner, other = serve(config.replace("redis://", "redis://owner:x@")), serve(config)
    events = owner.events(model="p/m")

    assert other.get(f"/v1/streams/{events[0]['id']}").text == "retry: 1000\n\n"
    inspect.acl_setuser("owner", enabled=True, keys="*", commands=["+@all"])
    eventually(lambda: other.replay(events[0]["id"]) == events)


def test_an_owner_that_cannot_write_its_streams_gives_up_its_lease(
    serve, config, provider, inspect
):
    owner = serve(config)
    held = provider.script(Held(Answer("One two"), "One"))
    with owner.start(model="p/m") as stream:
        stream.until("delta")
        inspect.acl_setuser("default", enabled=True, commands=["-xadd"])  # as when nearly full
        held.resume()
        assert stream.until("done")
    eventually(lambda: not is_ready(owner))
    inspect.delete(*inspect.keys("gateway:v1:replica:*"))
    refusals = inspect.info("commandstats")["cmdstat_evalsha"]["failed_calls"]

    eventually(
        lambda: inspect.info("commandstats")["cmdstat_evalsha"]["failed_calls"] > refusals + 1
    )

    assert inspect.keys("gateway:v1:replica:*") == []


def test_an_inbox_keeps_nothing_that_has_been_read(serve, config, provider, inspect):
    owner, other = serve(config), serve(config)
    provider.script(Held(COUNTING, "One"))
    with owner.start(model="p/m") as stream:
        other.delete(f"/v1/streams/{stream.id}")
        stream.finish()

    inboxes = inspect.keys("gateway:v1:inbox:*")
    eventually(lambda: {inspect.xlen(inbox) for inbox in inboxes} == {0})


def test_it_starts_and_limits_without_redis_and_then_finds_it(serve, config, redis):
    redis.stop()
    gateway = serve(config + "[limits]\nrequests_per_minute = 1")

    assert gateway.ending(model="p/m")["type"] == "done"
    assert gateway.refusal(model="p/m")[0] == 429
    assert not is_ready(gateway)
    redis.start()
    eventually(lambda: is_ready(gateway))


def test_many_readers_need_few_connections(serve, config, provider, inspect, cleanup):
    owner, other = serve(config), serve(config)
    held = provider.script(Held(COUNTING, "One"))
    request = {"model": "p/m", "prompt": "Hi"}
    urls = [owner.post("/v1/streams", json=request).json()["url"] for _ in range(60)]
    readers = [cleanup.enter_context(other.open("GET", url)) for url in urls]

    for reader in readers:
        reader.until("delta")
    assert len(inspect.client_list()) < 20
    held.resume(len(readers))
    assert {text_of(reader.finish()) for reader in readers} == {"One two three"}


def test_every_key_expires_and_carries_the_format_version(serve, config, provider, inspect):
    config += "[limits]\nrequests_per_minute = 9\nconcurrent_streams = 9"
    owner, other = serve(config), serve(config)
    provider.script(Held(COUNTING, "One"))
    with (
        owner.start(model="p/m") as stream,
        other.open("GET", f"/v1/streams/{stream.id}") as remote,
    ):
        remote.until("delta")
        names = {name.decode() for name in inspect.scan_iter()}
        other.delete(f"/v1/streams/{stream.id}")
        remote.finish()

    names |= {name.decode() for name in inspect.scan_iter()}
    kinds = {"stream", "replica", "inbox", "open", "rate", "state", "running", "index", "job"}
    assert {tuple(name.split(":")[:3]) for name in names} == {("gateway", "v1", k) for k in kinds}
    assert [name for name in names if inspect.ttl(name) == -1] == []


def test_a_draining_replica_sends_others_readers_away_without_an_ending(
    spawn, serve, config, provider
):
    owner, leaving = serve(config), spawn(config)
    held = provider.script(Held(COUNTING, "One"))
    created = owner.post("/v1/streams", json={"model": "p/m", "prompt": "Hi"}).json()

    with leaving.open("GET", created["url"]) as before:
        before.until("delta")
        leaving.process.send_signal(signal.SIGTERM)
        assert before.finish()[-1]["type"] == "delta"

    held.resume()
    with owner.resume(before.ids[-1]) as after:
        assert text_of(before.events + after.finish()) == "One two three"


def test_it_shuts_down_at_any_point_of_a_redis_command(redis, write_config):
    config = load_config(write_config(f'[streams]\nstore = "{redis.url}"'), {})

    async def tasks_left_after(loop_turns):
        async with asyncio.timeout(20), Service(config).running():
            for _ in range(loop_turns):
                await asyncio.sleep(0)
        return asyncio.all_tasks() - {asyncio.current_task()}

    for loop_turns in range(10):
        assert asyncio.run(tasks_left_after(loop_turns)) == set()


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_workers_share_streams_and_metrics_and_drain(spawn, config, provider, cleanup, store):
    toml = config if store == "redis" else provider.section("anthropic", "p")
    gateway = spawn(toml, "--workers", "2")
    held = provider.script(Held(COUNTING, "One"))

    def connect():  # anew each time, so that either worker may answer
        return cleanup.enter_context(Client(gateway.url))

    streams = [cleanup.enter_context(connect().start(model="p/m")) for _ in range(12)]
    for stream in streams:
        stream.until("delta")
    assert {connect().metric("gateway_open_streams") for _ in range(6)} == {12}
    for stream in streams[:8]:
        connect().delete(f"/v1/streams/{stream.id}")
        assert stream.until("done")["finishReason"] == "cancelled"
    eventually(lambda: connect().metric("gateway_streams_total", outcome="cancelled") == 8)

    gateway.process.send_signal(signal.SIGTERM)
    eventually(lambda: len(gateway.log_lines("draining")) == 2)
    held.resume(12)

    assert {stream.until("done")["finishReason"] for stream in streams[8:]} == {"stop"}
    assert gateway.process.wait(20) == 0
