"""Idempotency keys and chat ids in Redis: how long they stay, and whose they are."""

import pytest
from redis import Redis

from tests.support.servers import eventually
from tests.support.wires import Answer

MESSAGE = {"role": "user", "parts": [{"type": "text", "text": "Hi"}]}


@pytest.fixture
def config(provider, redis):
    return f'{provider.section("anthropic", "p")}[streams]\nstore = "{redis.url}"\n'


@pytest.fixture
def inspect(redis, cleanup):
    return cleanup.enter_context(Redis.from_url(redis.url))


def test_an_idempotency_key_does_not_outstay_its_stream(serve, config, inspect):
    request = {"model": "p/m", "prompt": "Hi"}
    serve(config).post("/v1/stream", json=request, headers={"idempotency-key": "k"})

    names = inspect.keys("gateway:v1:name:*")

    assert len(names) == 1
    eventually(lambda: all(0 < inspect.ttl(name) < 400 for name in names))


def test_a_chat_is_its_latest_stream_whichever_replica_recovers_first(
    serve, config, provider, inspect
):
    replicas = serve(config), serve(config)
    provider.script(*(Answer(f"Turn{number}") for number in range(4)))
    for replica in replicas * 2:
        replica.post("/v1/ai-sdk/chat", json={"id": "c", "model": "p/m", "messages": [MESSAGE]})

    inspect.flushall()
    eventually(lambda: len(inspect.keys("gateway:v1:stream:*")) == 4)

    for replica in replicas:
        assert "Turn3" in replica.get("/v1/ai-sdk/chat/c/stream").text
