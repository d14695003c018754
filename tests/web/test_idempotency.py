"""A request with an `Idempotency-Key` is generated once, on every route that starts a stream."""

import json
import re

import pytest

from tests.support.provider import Held
from tests.support.servers import KEYS, eventually
from tests.support.wires import Answer

KEY = {"idempotency-key": "a1b2"}
NATIVE = {"model": "p/m", "prompt": "Hi"}
CHAT = {"model": "p/m", "messages": [{"role": "user", "content": "Hi"}]}
UI = {
    "model": "p/m",
    "id": "c",
    "messages": [{"role": "user", "parts": [{"type": "text", "text": "Hi"}]}],
}
ROUTES = [
    ("/v1/stream", NATIVE),
    ("/v1/streams", NATIVE),
    ("/v1/complete", NATIVE),
    ("/v1/chat/completions", CHAT),
    ("/v1/chat/completions", CHAT | {"stream": True}),
    ("/v1/ai-sdk/chat", UI),
]


@pytest.fixture
def replicas(serve, provider, redis):
    config = f'{provider.section("anthropic", "p")}[streams]\nstore = "{redis.url}"'
    return serve(config, **KEYS), serve(config, **KEYS)


def timeless(response):
    return re.sub(r'"created":\d+', "", response.raise_for_status().text)


def test_a_repeat_written_another_way_gets_the_first_answer_anywhere(replicas, provider):
    first, second = replicas
    provider.script(Answer("Once."))

    for count, (route, request) in enumerate(ROUTES, 1):
        answer = timeless(first.post(route, json=request, headers=KEY))
        rewritten = json.dumps(dict(reversed(request.items())), indent=1)

        for replica in replicas:
            assert timeless(replica.post(route, content=rewritten, headers=KEY)) == answer
        provider.request(count - 1)
        assert len(provider.requests) == count

    url = second.post("/v1/streams", json=NATIVE, headers=KEY).json()["url"]
    assert "Once." in second.get(url, headers={"authorization": ""}).text


def test_with_a_key_a_client_that_cannot_resume_may_come_back(replicas, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    request = {"json": CHAT | {"stream": True}, "headers": KEY}
    with replicas[0].stream("POST", "/v1/chat/completions", **request):
        pass

    with replicas[0].stream("POST", "/v1/chat/completions", **request) as repeat:
        held.resume()
        assert repeat.read().endswith(b"data: [DONE]\n\n")
    assert len(provider.requests) == 1


def test_keys_come_back_after_redis_restarts_empty(replicas, provider, redis):
    first, second = replicas
    answer = first.post("/v1/stream", json=NATIVE, headers=KEY)

    redis.stop()
    redis.start()
    eventually(lambda: second.get(answer.headers["location"]).text == answer.text)

    assert second.post("/v1/stream", json=NATIVE, headers=KEY).text == answer.text
    assert len(provider.requests) == 1


def test_a_repeat_that_is_too_late_to_be_found_is_not_paid_for_again(gateway, provider):
    ask = {"json": {"model": "anthropic/m", "prompt": "Hi"}, "headers": {"idempotency-key": "k"}}

    too_late = gateway.post("/v1/complete?repeatAfter=1000", **ask)
    in_time = gateway.post("/v1/complete?repeatAfter=5", **ask)
    found = gateway.post("/v1/complete?repeatAfter=1000", **ask)

    assert [response.status_code for response in (too_late, in_time, found)] == [404, 200, 200]
    assert len(provider.requests) == 1
