"""Stop and abandonment, in both stores."""

import pytest

from tests.support.client import text_of
from tests.support.provider import Held
from tests.support.servers import eventually
from tests.support.wires import Answer, Call

COUNTING = Answer("One two three")


def test_stop_cancels_the_provider_and_gives_the_partial_turn(pair, provider):
    first, second = pair()
    provider.script(
        Held(Answer("Saving.", calls=[Call("call_1", "save", '{"a":"long"}')]), '{\\"a')
    )
    with first.start(model="p/m") as stream:
        stream.until("tool-args")

        assert second.delete(f"/v1/streams/{stream.ids[-1]}").status_code == 204

        assert next(iter(stream)) == {
            "type": "done",
            "finishReason": "cancelled",
            "rawFinishReason": None,
            "usage": {"input": 11, "output": 1, "total": 12},
            "provider": "p",
            "model": "m",
            "message": {"role": "assistant", "content": "Saving."},
            "invalidToolCalls": [
                {
                    "id": "call_1",
                    "name": "save",
                    "arguments": '{"a":',
                    "reason": "the stream was stopped",
                }
            ],
        }
    assert provider.request().hung_up.wait(10)


def test_stop_works_before_the_first_token_and_after_the_end(pair, provider):
    first, second = pair()
    provider.script(Held(COUNTING, ""))
    with first.start(model="p/m") as stream:
        second.delete(f"/v1/streams/{stream.until('start')['id']}")
        _, done = stream.finish()

    assert (done["finishReason"], done["message"]["content"]) == ("cancelled", "")
    assert second.delete(f"/v1/streams/{stream.id}").status_code == 204
    assert second.replay(stream.id) == stream.events


def test_a_stream_that_nobody_reads_is_abandoned(pair, provider):
    first, second = pair("disconnect_grace_seconds = 0")
    provider.script(Held(COUNTING, "One"))
    with first.start(model="p/m") as stream:
        stream.until("delta")

    assert provider.request().hung_up.wait(10)
    error = second.replay(stream.id)[-1]
    assert (error["type"], error["code"], error["usage"]["input"]) == ("error", "abandoned", 11)


@pytest.mark.slow
def test_a_reader_anywhere_keeps_a_stream_alive_until_it_leaves(pair, provider):
    first, second = pair("disconnect_grace_seconds = 1\nheartbeat_seconds = 0.1")
    held = provider.script(Held(COUNTING, "One", "two"))
    with first.start(model="p/m") as stream, second.resume(f"{stream.id}.0") as elsewhere:
        elsewhere.until("delta")
        stream.close()

        elsewhere.until_heartbeats(elsewhere.comments + 20)  # twice the grace period
        held.resume()
        assert elsewhere.until("delta")["content"] == " two"

    assert provider.request().hung_up.wait(10)


def test_a_stream_waits_for_its_first_reader_whatever_the_settings(pair, provider):
    first, second = pair("disconnect_grace_seconds = 0\nretention_seconds = 0")
    created = first.post("/v1/streams", json={"model": "p/m", "prompt": "Hi"})
    eventually(lambda: first.metric("gateway_streams_total"))

    with second.open("GET", created.json()["url"]) as stream:
        assert text_of(stream.finish()) == "Hello there."
    assert created.status_code == 201
