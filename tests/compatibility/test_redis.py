"""Streams and their names, as the release leaves them in Redis under `gateway:v1`."""

import json

import pytest
from redis import Redis

from tests.compatibility.support import chunks_of, sample, without_additions
from tests.support.client import Client
from tests.support.servers import KEYS

STORED = sample("redis")


@pytest.fixture
def config(provider, redis):
    return f'{provider.section("anthropic")}[streams]\nstore = "{redis.url}"\n'


@pytest.fixture
def inspect(redis, cleanup):
    return cleanup.enter_context(Redis.from_url(redis.url))


@pytest.fixture
def gateway(serve, config, inspect):
    """One whose Redis holds the sample."""
    inspect.mset(STORED["names"])
    for key, entries in STORED["streams"].items():
        for entry_id, fields in entries.items():
            inspect.xadd(key, fields, entry_id)
    return serve(config, **KEYS)


def records_in(body):
    """Without the comments, which a client skips."""
    return [record for record in body.split("\n\n") if not record.startswith(":")]


@pytest.mark.parametrize("kind", ["answer", "failure", "agent", "chat"])
def test_a_stored_stream_replays_and_resumes_as_it_was_written(gateway, kind):
    replay = STORED["replays"][kind]
    path, records = f"/v1/streams/{replay['id']}", records_in(replay["body"])
    second_id = records[1].partition("\n")[0].removeprefix("id: ")

    resumed = gateway.get(path, headers={"last-event-id": second_id})

    assert records_in(gateway.get(path).text) == records
    assert records_in(resumed.text) == records[2:]


@pytest.mark.parametrize("chat_id", ["with-tool", "with-agent"])
def test_a_stored_chat_resumes_for_the_token_that_began_it(gateway, chat_id):
    released = STORED["chats"][chat_id]

    with Client(gateway.url, sample("browser-token")["token"]) as page:
        response = page.get(f"/v1/ai-sdk/chat/{chat_id}/stream")

    assert without_additions(list(chunks_of(response.iter_lines())), released) == released


def test_a_stored_streams_url_still_opens_it(gateway):
    with Client(gateway.url) as holder:
        response = holder.get(STORED["failureUrl"])

    assert records_in(response.text) == records_in(STORED["replays"]["failure"]["body"])


def test_a_stream_stored_in_format_1_still_opens(serve, config, inspect):
    lost = {"type": "error", "code": "unavailable", "message": "gone", "retryable": True}
    header = {
        "replica": "r",
        "caller": "local",
        "token": None,
        "capability": None,
        "endingIfLost": lost,
    }
    start = b'id: s_old.0\nevent: start\ndata: {"type":"start","id":"s_old"}\nretry: 1000\n\n'
    rest = (
        b'id: s_old.1\nevent: delta\ndata: {"type":"delta","content":"Hi"}\n\n'
        b'id: s_old.end\nevent: done\ndata: {"type":"done"}\n\n'
    )
    inspect.xadd("gateway:v1:stream:s_old", {"frames": start, "header": json.dumps(header)}, "1-0")
    inspect.xadd("gateway:v1:stream:s_old", {"frames": rest}, "3-1")

    assert serve(config).get("/v1/streams/s_old").content == start + rest


def test_a_stream_that_the_release_left_unfinished_ends_in_its_error(serve, config, inspect):
    lost = {"type": "error", "code": "unavailable", "message": "gone", "retryable": True}
    owner = {"caller": "local", "token": None, "capability": None}
    header = json.dumps({"replica": "dead", **owner, "endingIfLost": lost})
    start = b'id: s_old.0\nevent: start\ndata: {"type":"start","id":"s_old"}\nretry: 1000\n\n'
    inspect.xadd("gateway:v1:stream:s_old", {"frames": start, "header": header}, "1-0")

    events = serve(config).replay("s_old")

    assert [event.get("code") for event in events] == [None, "unavailable"]
