"""A background stream needs no reader, and its result can be asked for without its events."""

import pytest

from tests.support.client import text_of
from tests.support.provider import Held
from tests.support.servers import KEYS, eventually
from tests.support.wires import Answer

COUNTING = Answer("One two three")
FORGETFUL = "disconnect_grace_seconds = 0\nretention_seconds = 0"


def state(gateway, stream_id):
    return gateway.get(f"/v1/streams/{stream_id}/state").json()


def test_it_is_read_whole_elsewhere_long_after_its_client_left(pair, provider):
    first, second = pair(FORGETFUL)
    held = provider.script(Held(COUNTING, "One"))
    with first.start(model="p/m", background=True) as job, first.start(model="p/m") as ordinary:
        job.until("delta")
        ordinary.until("delta")
    eventually(lambda: "error" in state(second, ordinary.id))  # abandoned, and then forgotten

    assert state(second, job.id) == {"id": job.id, "state": "running"}
    held.resume(2)  # the abandoned request may yet take one
    eventually(lambda: state(second, job.id)["state"] == "ended")
    events = second.replay(job.id)

    assert (text_of(events), events[-1]["finishReason"]) == (COUNTING.text, "stop")
    assert state(second, job.id)["ending"] == events[-1]


def test_finished_ones_keep_to_their_own_budget(pair, provider):
    first, second = pair("max_background_bytes = 50_000")
    provider.script(Answer("x" * 10_000))

    ordinary = first.events(model="p/m")
    ids = [first.events(model="p/m", background=True)[0]["id"] for _ in range(3)]

    eventually(lambda: state(second, ids[0]).get("error", {}).get("code") == "not_found")
    eventually(lambda: [state(second, i).get("state") for i in ids[1:]] == ["ended"] * 2)
    assert second.replay(ordinary[0]["id"]) == ordinary


@pytest.mark.parametrize("switch", ["background", "restart"])
def test_a_token_needs_it_granted(serve, provider, switch):
    gateway = serve(provider.section("anthropic", "p"), **KEYS)

    def status(**grant):
        token = gateway.post("/v1/tokens", json={"models": ["p/m"], **grant}).json()["token"]
        request = {"model": "p/m", "prompt": "Hi", switch: True}
        headers = {"authorization": f"Bearer {token}"}
        return gateway.post("/v1/complete", json=request, headers=headers).status_code

    assert (status(), status(**{switch: True})) == (403, 200)
