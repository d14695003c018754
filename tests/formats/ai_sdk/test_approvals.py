"""An agent's tool that needs approval, through the SDK's own approval parts."""

import pytest

from tests.formats.ai_sdk.support import COUNT, OSLO, STEP, WITH_TOOL, metadata, shown
from tests.support.provider import Held, Raw
from tests.support.wires import Answer, Call

CLERK = """
[tools.count]
builtin = "word_count"
needs_approval = true
[agents.clerk]
model = "anthropic/m"
tools = ["count"]
"""
ASKS = Answer("", "Count.", [COUNT])
INPUT = {"content": "a b"}
COUNTED = ("tool-count", "output-available", INPUT, '{"words":2,"lines":1,"characters":3}')
THOUGHT = [STEP, ("reasoning", "done", "Count.")]
ANSWERED = [STEP, ("text", "done", "It is two.")]


@pytest.fixture
def gateway(serve, provider):
    provider.script(ASKS, Answer("It is two."))
    return serve(provider.sections() + CLERK)


def decide(page, approved, **fields):
    """Answers the first call that waits."""
    part = next(p for p in page.messages[-1]["parts"] if p.get("state") == "approval-requested")
    answer = {"id": part["approval"]["id"], "approved": approved, **fields}
    return page.call("addToolApprovalResponse", answer)


def runs(gateway):
    return gateway.metric("gateway_tool_calls_total", tool="count", outcome="ok")


def test_a_tool_waits_and_runs_once_it_is_approved(open_page, gateway, provider):
    page = open_page(gateway, agent="clerk").send()
    assert shown(page) == [*THOUGHT, ("tool-count", "approval-requested", INPUT)]
    assert (metadata(page)["finishReason"], page.tool_calls) == ("approval", [])
    assert not runs(gateway)

    decide(page, True).call("sendMessage")

    assert shown(page) == [*THOUGHT, COUNTED, *ANSWERED]
    assert (page.status, len(page.messages), runs(gateway)) == ("ready", 2, 1)
    assert ASKS.signature in provider.request(1).raw.decode()


@pytest.mark.parametrize("approved", [True, False])
def test_a_replay_and_a_later_turn_keep_the_decision(open_page, gateway, provider, approved):
    page = decide(open_page(gateway, agent="clerk").send(), approved, reason="Today?")
    page.call("sendMessage")

    reloaded = open_page(gateway, agent="clerk", messages=page.messages[:1]).call("resumeStream")

    assert shown(reloaded) == shown(page)
    assert (
        reloaded.messages[-1]["parts"][2]["approval"] == page.messages[-1]["parts"][2]["approval"]
    )
    reloaded.send("Thanks")
    assert provider.request(2).body["messages"][:3] == provider.request(1).body["messages"]


def test_a_denial_reaches_the_model_with_its_reason(open_page, gateway, provider):
    page = decide(open_page(gateway, agent="clerk").send(), False, reason="Not today.")

    page.call("sendMessage")

    assert shown(page) == [*THOUGHT, ("tool-count", "output-denied", INPUT), *ANSWERED]
    (result,) = provider.request(1).body["messages"][-1]["content"]
    assert result["is_error"]
    assert "Not today." in str(result["content"])
    assert not runs(gateway)


def test_a_reloaded_page_is_asked_and_can_be_dropped_after_approving(open_page, gateway, provider):
    held = Held(Answer("It is two."), "It")
    provider.script(ASKS, held)
    question = open_page(gateway, agent="clerk").send().messages[0]
    page = open_page(gateway, agent="clerk", messages=[question]).call("resumeStream")

    decide(page, True).begin("sendMessage").until("It").drop()
    held.resume()
    page.call("resumeStream")

    assert shown(page) == [*THOUGHT, COUNTED, *ANSWERED]
    assert (len(provider.requests), runs(gateway)) == (2, 1)


def test_the_same_approval_from_a_second_tab_runs_nothing(open_page, gateway):
    page = decide(open_page(gateway, agent="clerk").send(), True)
    second_tab = open_page(gateway, agent="clerk", messages=page.messages)

    page.call("sendMessage")
    second_tab.call("sendMessage")

    assert (shown(second_tab), runs(gateway)) == (shown(page), 1)


def test_an_edited_input_is_refused_and_the_chat_goes_on(open_page, gateway):
    messages = decide(open_page(gateway, agent="clerk").send(), True).messages
    messages[-1]["parts"][-1]["input"] = {"content": "something else"}

    page = open_page(gateway, agent="clerk", messages=messages).call("sendMessage")

    assert "differs from the one that the model made" in page.error
    assert shown(page.send("Never mind")) == ANSWERED
    assert not runs(gateway)


def test_one_turn_can_have_approved_denied_and_the_pages_calls(open_page, gateway, provider):
    other = Call("call_3", "count", '{"content":"c"}')
    provider.script(Answer(calls=[COUNT, other, OSLO]), Answer("It is two."))
    page = open_page(gateway, agent="clerk", tools=WITH_TOOL["tools"]).send()
    page.call("addToolOutput", {"toolCallId": OSLO.id, "output": "grey"})

    decide(decide(page, True), False).call("sendMessage")

    states = [part[1] for part in shown(page)[1:4]]
    assert states == ["output-available", "output-denied", "output-available"]
    assert (shown(page)[4:], page.tool_calls, runs(gateway)) == (ANSWERED, [OSLO.id], 1)


def test_a_failure_after_the_tool_ran_keeps_its_result(open_page, gateway, provider):
    provider.script(ASKS, Raw(b"", 500), Answer("It is two."))
    page = decide(open_page(gateway, agent="clerk").send(), True).call("sendMessage")
    assert page.status == "error"

    page.call("sendMessage")

    assert (shown(page), runs(gateway)) == ([*THOUGHT, COUNTED, *ANSWERED], 1)


def test_an_approval_beside_an_invalid_call_of_a_signed_turn(open_page, gateway, provider):
    turn = Answer("", "Count.", [COUNT, Call("call_3", "count", "[1]")])
    provider.script(turn, Answer("It is two."))

    page = decide(open_page(gateway, agent="clerk").send(), True).call("sendMessage")

    assert (shown(page)[-2:], runs(gateway)) == (ANSWERED, 1)
