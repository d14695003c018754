"""The limits that replicas share, in both stores."""

from tests.support.provider import Held
from tests.support.wires import Answer

COUNTING = Answer("One two three")


def test_the_rate_limit_is_shared_and_spares_resumes(pair):
    first, second = pair(more="[limits]\nrequests_per_minute = 2")
    stream_id = first.events(model="p/m")[0]["id"]
    second.events(model="p/m")

    refused = first.post("/v1/stream", json={"model": "p/m", "prompt": "Hi"})

    assert (refused.status_code, refused.json()["error"]["code"]) == (429, "rate_limited")
    assert 1 <= int(refused.headers["retry-after"]) <= 60
    assert second.replay(stream_id)[-1]["type"] == "done"


def test_the_concurrency_limit_is_shared_and_freed_by_an_ending(pair, provider):
    first, second = pair(more="[limits]\nconcurrent_streams = 1")
    held = provider.script(Held(COUNTING, "One"), COUNTING)
    with first.start(model="p/m") as stream:
        stream.until("delta")
        assert second.refusal(model="p/m")[:2] == (429, "rate_limited")
        held.resume()

    assert second.replay(stream.id)[-1]["type"] == "done"
    assert second.ending(model="p/m")["type"] == "done"
