"""`gateway.Client`, through a proxy that cuts and stalls its connections."""

import asyncio
import random
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import pytest

from gateway import Client, ClientError
from tests.support.client import text_of
from tests.support.provider import Held, Raw
from tests.support.servers import API_KEY, KEYS
from tests.support.wires import Answer

ASK = {"model": "anthropic/m", "prompt": "Hi"}
TEXT = "One two\u2028three\x85four 😀 five six seven"


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.section("anthropic") + "[streams]\nheartbeat_seconds = 0.2", **KEYS)


@asynccontextmanager
async def faulty_proxy(url, limits, *, stalls=False):
    """Passes on only the next of `limits` bytes of each connection's responses, and then all."""
    limits, connections = iter(limits), set()

    async def pipe(reader, writer, room):
        with suppress(ConnectionError):
            while room and (data := await reader.read(room)):
                writer.write(data)
                room -= len(data)

    async def serve(reader, writer):
        connections.add(asyncio.current_task())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        sending = asyncio.create_task(pipe(reader, far_writer, 2**30))
        sending.add_done_callback(lambda _: far_writer.close())
        await pipe(far_reader, writer, next(limits, 2**30))
        if not stalls:
            writer.close()
        await sending
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1") as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        await asyncio.gather(*connections)


@pytest.mark.parametrize(("stalls", "cuts"), [(False, 12), (True, 1)])
def test_each_event_comes_once_from_one_generation(gateway, provider, stalls, cuts):
    provider.script(Answer(TEXT))
    chance = random.Random(1)
    limits = [1] * (not stalls) + [chance.randrange(450, 700) for _ in range(cuts)]

    async def read():
        async with faulty_proxy(gateway.url, limits, stalls=stalls) as url:  # noqa: SIM117
            async with Client(url, key=API_KEY) as client:
                return [event async for event in client.stream(ASK)]

    events = asyncio.run(read())

    assert (text_of(events), events) == (TEXT, gateway.replay(events[0]["id"]))
    assert len(provider.requests) == 1


def test_another_process_joins_by_key_or_resumes_by_id(gateway, provider):
    async def scenario():
        async with Client(gateway.url, API_KEY) as one, Client(gateway.url, API_KEY) as two:
            first = one.stream(ASK, idempotency_key="job-1")
            ids = [(first.last_event_id, event) async for event in first]
            events = [event for _, event in ids]

            assert [event async for event in two.stream(ASK, idempotency_key="job-1")] == events
            assert [event async for event in two.resume(first.id)] == events
            assert [event async for event in two.resume(ids[1][0])] == events[2:]
            assert await two.resume(first.last_event_id).ending() == events[-1]

    asyncio.run(scenario())
    assert len(provider.requests) == 1


def test_stop_ends_the_stream_with_what_there_is(gateway, provider):
    provider.script(Held(Answer("One two"), "One"))

    async def scenario():
        async with Client(gateway.url, API_KEY) as client:
            async for event in (stream := client.stream(ASK)):
                if event["type"] == "delta":
                    await stream.stop()
            return await stream.ending()

    ending = asyncio.run(scenario())
    assert (ending["finishReason"], ending["message"]["content"].strip()) == ("cancelled", "One")


def test_a_refusal_is_raised_and_a_failed_answer_is_the_last_event(gateway, provider):
    provider.script(Raw({"error": {"message": "Overloaded"}}, 529))

    async def scenario():
        async with Client(gateway.url, API_KEY) as client, Client(gateway.url, "wrong") as stranger:
            assert (await client.stream(ASK).ending())["code"] == "overloaded"
            for stream, expected in [
                (stranger.stream(ASK), (401, "unauthorized")),
                (client.stream({"model": "anthropic/m"}), (400, "invalid_request")),
                (client.resume("s_gone.3"), (404, "not_found")),
            ]:
                with pytest.raises(ClientError) as refusal:
                    await stream.ending()
                assert (refusal.value.status, refusal.value.code) == expected

    asyncio.run(scenario())


def test_it_gives_up_on_a_gateway_that_stays_away(gateway):
    async def scenario():
        async with (
            faulty_proxy(gateway.url, [0] * 100) as url,
            Client(url, API_KEY, retry_seconds=0.1) as client,
        ):
            await client.stream(ASK).ending()

    with pytest.raises(ClientError, match="out of reach"):
        asyncio.run(scenario())


def test_importing_it_loads_no_server():
    server = {"starlette", "uvicorn", "aiohttp", "pydantic", "gateway.service", "gateway.config"}
    program = f"import sys, gateway; gateway.Client; print({server} & sys.modules.keys())"

    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
