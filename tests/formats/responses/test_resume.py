"""Retrieving, resuming and cancelling a response, on any replica."""

import openai
import pytest

from tests.formats.responses.support import (
    CALLS,
    RESULTS,
    THINKS_AND_CALLS,
    ask,
    calls_of,
    events_of,
    parsed,
)
from tests.support.provider import Held
from tests.support.servers import eventually
from tests.support.wires import Answer


@pytest.fixture
def replicas(serve, sdk, provider, redis):
    config = f'{provider.sections()}[streams]\nstore = "{redis.url}"\ndisconnect_grace_seconds = 0'
    return sdk(serve(config)), sdk(serve(config))


def dropped_at_its_first_text(client):
    with ask(client, stream=True, background=True) as stream:
        response_id = next(stream).response.id
        last = next(event for event in stream if event.type == "response.output_text.delta")
    return response_id, last


def test_a_dropped_stream_resumes_on_another_replica_with_one_request(replicas, provider):
    one, other = replicas
    held = provider.script(Held(THINKS_AND_CALLS, "Let"), Answer("Rome."))
    response_id, last = dropped_at_its_first_text(one)
    assert other.responses.retrieve(response_id).status == "in_progress"

    after = last.sequence_number
    with other.responses.stream(response_id=response_id, starting_after=after) as stream:
        held.resume()
        events, response = list(stream), stream.get_final_response()

    text = "".join(e.delta for e in [last, *events] if e.type == "response.output_text.delta")
    assert (text, calls_of(response)) == ("Let me look.", CALLS)
    assert events[0].sequence_number == after + 1
    assert len(provider.requests) == 1
    assert other.responses.retrieve(response_id) == one.responses.retrieve(response_id)
    assert ask(other, items=RESULTS, previous_response_id=response_id).output_text == "Rome."


def test_cancel_on_another_replica_stops_the_model(replicas, provider):
    one, other = replicas
    provider.script(Held(Answer("It is mild"), "It"))
    response_id, last = dropped_at_its_first_text(one)

    cancelled = other.responses.cancel(response_id)

    assert (cancelled.status, cancelled.output_text) == ("cancelled", "It")
    assert provider.request(0).hung_up.wait(10)
    assert one.responses.cancel(response_id).status == "cancelled"
    with pytest.raises(openai.APIError, match="stopped"):
        list(one.responses.retrieve(response_id, stream=True, starting_after=last.sequence_number))


def test_a_resume_from_any_event_gives_exactly_the_rest(gateway, provider):
    provider.script(THINKS_AND_CALLS)
    events = events_of(gateway, background=True)
    path = f"/v1/responses/{events[0]['response']['id']}?stream=true&starting_after="

    for after in range(len(events)):
        assert parsed(gateway.get(f"{path}{after}")) == events[after + 1 :]
    assert gateway.get(f"{path}last").json()["error"]["param"] == "starting_after"


def test_a_client_that_is_past_a_failure_is_still_told_of_it(gateway, provider):
    provider.script(Held(Answer("It is mild"), "It").cut())
    response_id = events_of(gateway, background=True)[0]["response"]["id"]

    rest = parsed(gateway.get(f"/v1/responses/{response_id}?stream=true&starting_after=90"))

    assert [(e["type"], e["sequence_number"]) for e in rest] == [
        ("error", 91),
        ("response.failed", 92),
    ]


def test_a_background_response_is_given_at_once_and_can_be_polled(client, provider):
    held = provider.script(Held(Answer("It is mild."), ""))

    begun = ask(client, background=True)
    held.resume()
    list(client.responses.retrieve(begun.id, stream=True))

    assert (begun.status, begun.output) == ("in_progress", [])
    assert client.responses.retrieve(begun.id).output_text == "It is mild."


def test_a_response_outlives_its_stream_unless_it_is_not_stored(serve, sdk, provider):
    gateway = serve(provider.sections() + "[streams]\nretention_seconds = 0")
    client = sdk(gateway)
    provider.script(THINKS_AND_CALLS)
    response = ask(client)
    eventually(lambda: not gateway.get("/v1/streams").json()["data"])

    assert client.responses.retrieve(response.id) == response
    with pytest.raises(openai.NotFoundError, match="without `stream`"):
        client.responses.retrieve(response.id, stream=True)
    with pytest.raises(openai.NotFoundError, match="store: false"):
        client.responses.retrieve(ask(client, store=False).id)


def test_a_keyed_repeat_on_another_replica_is_the_same_response(replicas, provider):
    provider.script(THINKS_AND_CALLS)

    first, second = (ask(each, extra_headers={"idempotency-key": "k"}) for each in replicas)

    assert (second, len(provider.requests)) == (first, 1)
