"""Stored streams."""

import json

import pytest
from redis import Redis


@pytest.fixture
def config(provider, redis):
    return f'{provider.section("anthropic", "p")}[streams]\nstore = "{redis.url}"\n'


@pytest.fixture
def inspect(redis, cleanup):
    return cleanup.enter_context(Redis.from_url(redis.url))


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
