"""Overload is not failure: new streams are refused, and nobody is blamed for our own delay."""

import asyncio
import resource
import signal
import socket
import threading
import time
from contextlib import aclosing

import httpx
import pytest
import uvloop

from gateway.config.loading import load_config
from gateway.server.serving import for_accepting
from gateway.service.load_shedding import LoopLag
from gateway.service.service import Service
from gateway.storage.redis.connection import RedisConnection
from gateway.storage.redis.keys import key
from gateway.streams.log import Reader
from gateway.util.offload import offload_if_large
from gateway.web.app import app_for
from tests.support.client import text_of
from tests.support.provider import Held
from tests.support.servers import eventually
from tests.support.site import Site, until
from tests.support.wires import Answer

COUNTING = Answer("One two three")


def freeze(gateway, seconds, meanwhile=lambda: None):
    """To the gateway, this is one turn of its loop that takes so long."""
    gateway.process.send_signal(signal.SIGSTOP)
    result = meanwhile()
    time.sleep(seconds)
    gateway.process.send_signal(signal.SIGCONT)
    return result


def test_our_own_stall_is_not_a_providers_silence(spawn, provider):
    gateway = spawn(provider.section("anthropic", "p", idle_timeout_seconds=1))
    held = provider.script(Held(COUNTING, "One"))

    with gateway.start(model="p/m") as stream:
        stream.until("delta")
        freeze(gateway, 1.2, held.resume)

        assert stream.finish()[-1]["type"] == "done"


def test_our_own_stall_does_not_use_up_a_readers_grace(spawn, provider):
    gateway = spawn(provider.section("anthropic", "p") + "[streams]\ndisconnect_grace_seconds = 2")
    held = provider.script(Held(COUNTING, "One"))
    with gateway.start(model="p/m") as first:
        first.until("delta")
    gateway.get("/healthz")  # by its answer, the gateway has seen the reader leave

    freeze(gateway, 2.2)

    with gateway.resume(first.ids[-1]) as second:
        held.resume()
        assert text_of(first.events + second.finish()) == COUNTING.text


@pytest.mark.slow
def test_our_own_stall_is_no_outage_of_redis_and_kills_no_stream(spawn, serve, provider, redis):
    config = f'{provider.section("anthropic", "p")}[streams]\nstore = "{redis.url}"'
    owner, other = spawn(config), serve(config)
    held = provider.script(Held(COUNTING, "One"))
    url = owner.post("/v1/streams", json={"model": "p/m", "prompt": "Hi"}).json()["url"]

    with other.open("GET", url) as stream:
        stream.until("delta")
        freeze(owner, 6, held.resume)

        assert text_of(stream.finish()) == COUNTING.text
    assert owner.log_lines("redis unreachable") == []


def test_a_lagging_loop_refuses_only_new_streams(write_config):
    config = "[limits]\nmax_lag_seconds = 0.01"
    fast = {"GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND": "1000"}
    service = Service(load_config(write_config(config), fast))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app_for(service)), base_url="http://x")
    request = {"model": "sandbox/demo", "prompt": "Hi", "maxTokens": 1}

    async def ask(key):
        return await client.post("/v1/streams", json=request, headers={"idempotency-key": key})

    async def lag_seconds():
        metrics = (await client.get("/metrics")).text
        return float(metrics.partition("\ngateway_loop_lag_seconds ")[2].split()[0])

    async def scenario():
        async with service.running(), asyncio.timeout(60):
            created = (await ask("before")).json()
            while await lag_seconds() <= 0.01:
                time.sleep(0.15)  # noqa: ASYNC251 - this is the lag
                await asyncio.sleep(0)
            refused, repeated = await ask("during"), await ask("before")
            stopped, metrics = await client.delete(created["url"]), await client.get("/metrics")
            while await lag_seconds() > 0.005:  # noqa: ASYNC110 - lag has no event
                await asyncio.sleep(0.05)
            return created, refused, repeated, stopped, metrics, await ask("after")

    created, refused, repeated, stopped, metrics, after = asyncio.run(scenario())

    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert (repeated.json(), stopped.status_code, after.status_code) == (created, 204, 201)
    assert 'gateway_refusals_total{reason="lag"} 1.0' in metrics.text
    assert "gateway_loop_lag_seconds 0.0\n" not in metrics.text


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_a_burst_of_requests_is_not_admitted_one_in_each_turn(write_config, request, store):
    url = request.getfixturevalue("redis").url if store == "redis" else store
    config = f'[streams]\nstore = "{url}"\n[limits]\nmax_lag_seconds = 60'
    service = Service(load_config(write_config(config), {}))
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app_for(service)), base_url="http://x")
    body = {"model": "sandbox/demo", "prompt": "Hi"}

    async def turns_for(count):
        async with service.running():
            burst = asyncio.gather(*(client.post("/v1/streams", json=body) for _ in range(count)))
            turns = 0
            while not burst.done():
                time.sleep(0.01)  # noqa: ASYNC251 - on a full core, every turn is long
                await asyncio.sleep(0)
                turns += 1
            assert {response.status_code for response in burst.result()} == {201}
            return turns

    assert asyncio.run(turns_for(150)) < 150


def test_a_loop_that_has_passed_its_limit_must_recover_to_half_of_it():
    lag = LoopLag()

    def is_over_at(seconds):
        lag.seconds = seconds
        return lag.is_over(0.2)

    assert list(map(is_over_at, [0.15, 0.25, 0.15, 0.05])) == [False, True, True, False]


def test_files_are_kept_for_resumes_and_health_checks(spawn, provider, cleanup):
    gateway = spawn(provider.section("anthropic", "p"))
    provider.script(Held(COUNTING, "One"))
    resource.prlimit(gateway.process.pid, resource.RLIMIT_NOFILE, (96, 96))
    streams = []

    def refusal():
        request = {"model": "p/m", "prompt": "Hi"}
        response = cleanup.enter_context(gateway.stream("POST", "/v1/stream", json=request))
        streams.append(response)
        return response.is_error and response

    assert eventually(refusal).status_code == 503
    assert gateway.metric("gateway_refusals_total", reason="files") == 1
    with gateway.open("GET", streams[0].headers["location"]) as resumed:
        assert resumed.until("delta")["content"] == "One"


def test_one_turn_of_the_loop_accepts_many_connections(cleanup):
    listener = socket.create_server(("127.0.0.1", 0))
    listeners = [cleanup.enter_context(copy) for copy in for_accepting(listener)]
    accepted = []

    class Closing(asyncio.Protocol):
        def connection_made(self, transport):
            accepted.append(transport.close())

    async def accepted_in_four_turns():
        loop = asyncio.get_running_loop()
        servers = [await loop.create_server(Closing, sock=copy) for copy in listeners]
        for _ in range(20):
            cleanup.enter_context(socket.create_connection(listener.getsockname()))
        for _ in range(4):
            await asyncio.sleep(0)
        for server in servers:
            server.close()
        return len(accepted)

    assert uvloop.run(accepted_in_four_turns()) == 20


def test_the_loop_runs_while_a_large_request_is_worked_on():
    loop_has_run = threading.Event()

    async def work_on(size):
        asyncio.get_running_loop().call_soon(loop_has_run.set)
        return await offload_if_large(size, lambda: loop_has_run.wait(20))

    assert asyncio.run(work_on(1_000_000))


def test_a_burst_of_requests_shares_its_round_trips_to_redis(redis):
    async def reads_for(count):
        link = RedisConnection(redis.url)
        async with aclosing(link.redis):
            await link.redis.set("name", "value")
            reads_before = (await link.redis.info("stats"))["total_reads_processed"]
            values = await asyncio.gather(*(link.redis.get("name") for _ in range(count)))
            assert values == [b"value"] * count
            return (await link.redis.info("stats"))["total_reads_processed"] - reads_before

    assert asyncio.run(reads_for(400)) < 20


@pytest.mark.anyio
async def test_a_stream_that_is_read_elsewhere_does_not_wait_behind_others_backlogs(
    redis, tmp_path
):
    site = Site(redis.url, tmp_path)
    async with site.resources:
        owner, other = await site.start(), await site.start()
        busy = await asyncio.gather(*(owner.open() for _ in range(300)))
        followed = await owner.open()
        reader = Reader(await other.store.find(followed.log.id), 1)
        await until(lambda: followed.log.readers_elsewhere)

        for job in busy:
            job.say(*["x" * 60_000] * 2)
        followed.say("Hello")

        await until(reader.take)
        begun = sum(job.log.withheld < 2 for job in busy)
        await busy[-1].stored()
        assert site.redis.xlen(key("stream", busy[-1].log.id)) == 3
    assert begun < 250
