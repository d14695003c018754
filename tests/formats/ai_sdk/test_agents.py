"""An agent's run as one `useChat` message."""

import json

import pytest

from tests.formats.ai_sdk.support import (
    COUNT,
    LOOKED_UP,
    RESUME,
    STEP,
    THINKS_AND_CALLS,
    WITH_TOOL,
    metadata,
    shown,
)
from tests.support.provider import Held, Raw
from tests.support.wires import Answer, Call

COUNTED = '{"words":2,"lines":1,"characters":3}'


def test_stop_during_an_agents_trip_keeps_its_finished_steps(open_page, gateway, provider):
    provider.script(Answer("", "Count.", [COUNT]), Held(Answer("It is"), "It"), Answer("Two."))
    page = open_page(gateway, agent="helper").send_until("It")

    gateway.delete(RESUME)

    assert shown(page.finish())[-2:] == [STEP, ("text", "done", "It")]
    assert metadata(page)["finishReason"] == "cancelled"
    assert shown(page.send()) == [STEP, ("text", "done", "Two.")]


def test_an_agent_runs_its_own_tools_and_hands_over_the_pages(open_page, gateway, provider):
    counts = Answer("", "Count first.", [COUNT])
    provider.script(counts, THINKS_AND_CALLS, Answer("Grey."))

    page = open_page(gateway, agent="helper", **WITH_TOOL).send()

    assert shown(page) == [
        STEP,
        ("reasoning", "done", "Count first."),
        ("tool-count", "output-available", {"content": "a b"}, COUNTED),
        *LOOKED_UP,
        STEP,
        ("text", "done", "Grey."),
    ]
    assert (page.tool_calls, metadata(page)["usage"]["total"]) == (["call_1"], 54)
    assert provider.request(2).body["messages"][:3] == provider.request(1).body["messages"]
    assert shown(open_page(gateway).call("resumeStream")) == shown(page)


def test_a_nested_run_is_one_tool_of_the_root_message(open_page, gateway, provider):
    delegates = Answer(calls=[Call("call_2", "helper", '{"prompt":"Count"}')])
    provider.script(delegates, Answer("Inner.", calls=[COUNT]), Answer("Two."), Answer("Done."))

    page = open_page(gateway, agent="boss").send()

    assert shown(page) == [
        STEP,
        ("tool-helper", "output-available", {"prompt": "Count"}, "Two."),
        STEP,
        ("text", "done", "Done."),
    ]


@pytest.mark.parametrize(("text", "signed"), [("", False), ("Try.", False), ("Try.", True)])
def test_an_agents_invalid_calls_keep_their_places_in_the_history(
    open_page, gateway, provider, text, signed
):
    tries = (Answer(text, f"Try {n}." * signed, [Call(f"c{n}", "count", "[1]")]) for n in (1, 2))
    provider.script(*tries, Answer("Oops."))
    page = open_page(gateway, agent="helper").send()
    assert ("tool-count", "output-error", "[1]") in [part[:3] for part in shown(page)]

    page.send()

    in_the_run, afterwards = (provider.request(n).body["messages"] for n in (2, 3))
    assert afterwards[1:5:2] == in_the_run[1::2]  # the two turns
    assert json.dumps(afterwards).count("not a JSON object") == 2


def test_what_the_model_was_told_of_a_lost_turn_stays_before_the_signed_ones(
    open_page, gateway, provider
):
    provider.script(Answer("", "Try.", [Call("c1", "count", "[1]")]), Answer("Oops.", "Hm."))

    open_page(gateway, agent="helper").send().send()

    in_the_run, afterwards = (provider.request(n).body["messages"] for n in (1, 2))
    assert afterwards[:-2] == in_the_run


def test_an_agents_cut_off_turn_goes_back_signed(open_page, gateway, provider):
    cut = Answer("", "Two calls.", [COUNT, Call("call_3", "count", '{"co')], hits_limit=True)
    provider.script(cut, Answer("Again."))

    page = open_page(gateway, agent="helper").send().send()

    assert shown(page) == [STEP, ("text", "done", "Again.")]
    assert cut.signature in provider.request(1).raw.decode()


def test_an_agents_failure_leaves_a_history_that_can_go_on(open_page, gateway, provider):
    provider.script(Answer("", "Count.", [COUNT]), Raw(b"", 500), Answer("Two."))
    page = open_page(gateway, agent="helper").send()
    assert metadata(page)["error"]["code"] == "provider_error"

    assert shown(page.send()) == [STEP, ("text", "done", "Two.")]
