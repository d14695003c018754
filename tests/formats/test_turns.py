"""Signed thinking survives a client that keeps only a call's id, name and arguments."""

from dataclasses import replace

import pytest

from tests.formats.support import LOOK, QUESTION, THINKS_AND_CALLS, bare, post
from tests.support.client import Client
from tests.support.servers import KEYS
from tests.support.wires import WIRES, Answer

RANDOM_ID = replace(LOOK, id="toolu_01A09q90qw90lq917835lq9")


def was_signed(provider, answer=THINKS_AND_CALLS):
    last = provider.requests[-1]
    return answer.proof(last.wire) in last.raw.decode()


def warned_of(gateway, *messages, **options):
    """Another provider takes the turn, so that the one that signed it cannot refuse."""
    response = post(gateway, *messages, model="ollama/m", stream=True, **options)
    ending = gateway.replay(response.headers["location"].rpartition("/")[2])[-1]
    assert ending["type"] == "done"
    return [warning["field"] for warning in ending.get("warnings", ())]


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("text", [None, "Let me look.\n"])
def test_a_bare_turn_goes_back_signed(gateway, provider, wire, text):
    provider.script(THINKS_AND_CALLS, Answer("Mild."))
    post(gateway, model=f"{wire}/m", stream=True)
    from_javascript = replace(LOOK, arguments='{"days": 1, "city": "Oslo"}')

    response = post(gateway, QUESTION, *bare(from_javascript, text), model=f"{wire}/m")

    assert response.status_code == 200
    assert was_signed(provider)


@pytest.mark.parametrize(
    "edited", [bare(replace(LOOK, arguments='{"city":"Rome"}')), bare(content="Rome, then.")]
)
def test_an_edit_is_not_undone(gateway, provider, edited):
    provider.script(THINKS_AND_CALLS, Answer("Mild."))
    post(gateway)

    assert warned_of(gateway, QUESTION, *edited) == ["messages"]
    assert b"Rome" in provider.request(1).raw


def test_only_the_loop_that_is_going_on_is_warned_of(gateway):
    assert warned_of(gateway, QUESTION, *bare()) == ["messages"]
    assert warned_of(gateway, QUESTION, *bare(), QUESTION) == []


def test_a_turn_that_had_no_thinking_is_not_warned_of(gateway, provider):
    provider.script(Answer(calls=[LOOK]), Answer("Mild."))
    post(gateway)

    assert warned_of(gateway, QUESTION, *bare()) == []


@pytest.mark.parametrize(
    "difference",
    [
        {"messages": [{"role": "user", "content": "And for me?"}]},
        {"messages": [{"role": "system", "content": "The customer is Bo."}, QUESTION]},
        {"messages": [QUESTION, {"role": "assistant", "content": "Hello, Bo."}, *bare(RANDOM_ID)]},
        {"user": "bo"},
    ],
)
@pytest.mark.parametrize("call", [LOOK, replace(LOOK, id="chatcmpl-tool-00000000000000000001")])
def test_conversations_with_equal_counted_calls_keep_their_own_thinking(
    gateway, provider, difference, call
):
    own = replace(THINKS_AND_CALLS, calls=[call])
    other = Answer("", "Someone else's thoughts.", [call])
    provider.script(own, other, Answer("Mild."))
    post(gateway)
    post(gateway, **difference)

    post(gateway, QUESTION, *bare(call))

    assert was_signed(provider, own)
    assert not was_signed(provider, other)


def test_a_call_with_a_random_id_is_found_after_the_question_was_rewritten(gateway, provider):
    provider.script(replace(THINKS_AND_CALLS, calls=[RANDOM_ID]), Answer("Mild."))
    post(gateway)

    post(gateway, {"role": "user", "content": "A summary."}, *bare(RANDOM_ID))

    assert was_signed(provider)


def test_a_turn_is_kept_for_its_caller_alone(serve, provider, cleanup):
    gateway = serve(provider.sections(), **KEYS)
    token = gateway.post("/v1/tokens", json={"models": ["anthropic/m"]}).json()["token"]
    provider.script(THINKS_AND_CALLS, Answer("Mild."))
    post(gateway)

    post(cleanup.enter_context(Client(gateway.url, token)), QUESTION, *bare())

    assert not was_signed(provider)


def test_keeping_can_be_turned_off(serve, provider):
    gateway = serve(provider.sections() + "[streams]\nturn_retention_seconds = 0")
    provider.script(THINKS_AND_CALLS, Answer("Mild."))
    post(gateway)

    post(gateway, QUESTION, *bare())

    assert not was_signed(provider)
    assert warned_of(gateway, QUESTION, *bare(), reasoning_effort="low") == ["messages"]


def test_another_replica_has_the_turn_and_an_outage_fails_no_answer(serve, provider, redis):
    config = f'{provider.sections()}[streams]\nstore = "{redis.url}"'
    one, other = serve(config), serve(config)
    provider.script(THINKS_AND_CALLS, Answer("Mild."), THINKS_AND_CALLS)
    post(one)

    post(other, QUESTION, *bare())
    assert was_signed(provider)

    redis.stop()
    assert warned_of(other, QUESTION, *bare()) == ["messages"]
