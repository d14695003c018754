"""The loop itself: trips, their bound, and the calls that it runs or hands over."""

import pytest

from tests.agents.support import (
    ANSWERS,
    ASKS,
    CONFIRM,
    OPTIONAL,
    OSLO,
    QUESTION,
    ROME,
    assert_can_carry_on,
    results_of,
)
from tests.support.client import of_type
from tests.support.provider import Raw
from tests.support.wires import WIRES, Answer, Call, render

USAGE = {"input": 11, "output": 7, "total": 18}
TWICE = {"input": 22, "output": 14, "total": 36}
BROKEN = Call("call_3", "weather", '{"city":Bern}')


def paused(text):
    return Raw(b"".join(render("anthropic", Answer(text))).replace(b"end_turn", b"pause_turn"))


@pytest.mark.parametrize("wire", WIRES)
def test_two_trips_carry_signatures_and_results(serve_agent, provider, wire):
    gateway = serve_agent('system = "Be brief."\nreasoning = true', wire=wire)
    first = provider.script(Answer("Let me look.", "Two cities.", [OSLO, ROME]), ANSWERS)

    ending = gateway.ending(agent="helper", messages=[QUESTION])

    assert (ending["finishReason"], ending["usage"]) == ("stop", TWICE)
    assert [message["content"] for message in ending["messages"]] == [
        "Let me look.",
        "mild in Oslo",
        "mild in Rome",
        "Rome.",
    ]
    sent = provider.request(1).raw.decode()
    assert all(text in sent for text in (first.proof(wire), "Be brief.", "Today's weather."))
    assert sent.index("mild in Oslo") < sent.index("mild in Rome")
    assert_can_carry_on(gateway, provider, ending)


def test_the_events_of_a_run(serve_agent, provider):
    provider.script(Answer("Wait.", "Hm.", [Call("call_1", "weather")]), ANSWERS)

    start, *events, ending = serve_agent(wire="openai-chat").events(agent="helper")

    ids = {(event.pop("runId"), event.pop("rootRunId")) for event in events}
    assert start["type"] == "start"
    assert ids == {(ending["runId"], ending["runId"])}
    call = {"callId": "call_1", "name": "weather", "tripIndex": 0}
    completed = {"type": "agent.trip.completed", "usage": USAGE}
    assert events == [
        {"type": "agent.starting", "agent": "helper"},
        {"type": "agent.trip.started", "tripIndex": 0},
        {"type": "agent.trip.reasoning", "delta": "Hm.", "tripIndex": 0},
        {"type": "agent.trip.streaming", "delta": "Wait.", "tripIndex": 0},
        {"type": "agent.tool.streaming", "delta": "{}", **call},
        {**completed, "finishReason": "tool_calls", "tripIndex": 0},
        {"type": "agent.tool.calling", "input": {}, **call},
        {"type": "agent.tool.called", "output": "mild in None", **call},
        {"type": "agent.trip.started", "tripIndex": 1},
        {"type": "agent.trip.streaming", "delta": "Rome.", "tripIndex": 1},
        {**completed, "finishReason": "stop", "tripIndex": 1},
    ]
    assert ending.keys() == {"type", "runId", "rootRunId", "finishReason", "usage", "messages"}


def test_with_no_configuration_the_sandbox_agent_shows_the_whole_loop(serve):
    gateway = serve(GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="10000")

    events = gateway.events(agent="sandbox")

    assert {event["type"] for event in events} >= OPTIONAL
    (called,) = of_type("agent.tool.called", events)
    assert called["output"] == '{"words":12,"lines":3,"characters":68}'
    assert called["output"] in events[-1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("setting", "trips", "count"), [("", 5, "5 trips"), ("max_trips = 1", 1, "1 trip ")]
)
def test_the_bound_is_an_error_and_its_last_tools_are_not_run(
    serve_agent, provider, tool, setting, trips, count
):
    gateway = serve_agent(setting)
    provider.script(ASKS)

    ending = gateway.ending(agent="helper")

    assert (ending["type"], ending["code"]) == ("agent.error", "max_trips")
    assert count in ending["message"]
    assert (len(provider.requests), len(tool.requests)) == (trips, trips - 1)
    assert ending["usage"]["output"] == 7 * trips
    assert [r.get("isError") for r in results_of(ending)] == [None] * (trips - 1) + [True]
    assert_can_carry_on(gateway, provider, ending)


def test_a_pause_is_continued_and_counts_as_a_trip(serve_agent, provider):
    gateway = serve_agent("max_trips = 2")
    provider.script(paused("Searching."), ANSWERS, paused("Again."))

    ending = gateway.ending(agent="helper")

    assert [message["content"] for message in ending["messages"]] == ["Searching.", "Rome."]
    assert provider.request(1).body["messages"][-1]["role"] == "assistant"
    assert gateway.ending(agent="helper")["code"] == "max_trips"


@pytest.mark.parametrize("choice", ["required", {"name": "weather"}])
def test_a_forced_choice_is_for_the_first_trip_only(serve_agent, provider, choice):
    provider.script(ASKS, ANSWERS)

    serve_agent().ending(agent="helper", toolChoice=choice)

    assert ["tool_choice" in request.body for request in provider.requests] == [True, False]


def test_a_choice_of_none_runs_no_tool_whatever_the_model_does(serve_agent, provider, tool):
    provider.script(ASKS, ANSWERS)

    ending = serve_agent().ending(agent="helper", toolChoice="none")

    assert [result.get("isError") for result in results_of(ending)] == [True]
    assert (ending["finishReason"], tool.requests) == ("stop", [])
    assert provider.request(1).body["tool_choice"] == {"type": "none"}


@pytest.mark.parametrize("wire", ["anthropic", "openai-responses", "openai-chat", "bedrock"])
def test_an_invalid_call_gets_an_error_result_whatever_else_its_turn_holds(
    serve_agent, provider, wire
):
    gateway = serve_agent(wire=wire)
    for reasoning in "", "Hm.":
        for calls in [BROKEN], [BROKEN, OSLO], [Call("call_3", "")]:
            provider.script(Answer(reasoning=reasoning, calls=calls), ANSWERS)

            events = gateway.events(agent="helper")

            (failed,) = of_type("agent.tool.failed", events)
            assert failed["callId"] == "call_3"
            assert events[-1].get("finishReason") == "stop", events[-1]
            assert failed["error"][:20] in provider.requests[-1].raw.decode()
            assert_can_carry_on(gateway, provider, events[-1])


@pytest.mark.parametrize(
    ("wire", "reasoning", "role"),
    [("anthropic", "", "tool"), ("anthropic", "Hm.", "user"), ("openai-chat", "Hm.", "tool")],
)
def test_an_invalid_call_is_put_back_unless_blocks_hold_the_calls(
    serve_agent, provider, wire, reasoning, role
):
    provider.script(Answer(reasoning=reasoning, calls=[BROKEN, OSLO]), ANSWERS)

    *_, told, _ = serve_agent(wire=wire).ending(agent="helper")["messages"]

    assert told["role"] == role
    assert told["content"].endswith(f"The arguments were: {BROKEN.arguments}")


def test_no_call_of_a_turn_cut_by_the_limit_is_run(serve_agent, provider, tool):
    gateway = serve_agent()
    cut = Call("call_2", "weather", '{"city":"Ro')
    provider.script(Answer(reasoning="Both.", calls=[OSLO, cut], hits_limit=True))

    events = gateway.events(agent="helper")

    assert events[-1]["finishReason"] == "length"
    assert {event["callId"] for event in of_type("agent.tool.failed", events)} == {OSLO.id, cut.id}
    assert tool.requests == []
    assert_can_carry_on(gateway, provider, events[-1])


@pytest.mark.parametrize("wire", WIRES)
def test_a_client_carries_on_by_adding_the_results_of_its_own_tools(
    serve_agent, provider, tool, wire
):
    gateway = serve_agent("max_trips = 1", wire=wire)
    broken = [] if wire in ("gemini", "ollama") else [BROKEN]
    provider.script(Answer(reasoning="Ask.", calls=[CONFIRM, OSLO, *broken]), ANSWERS)
    request = {"agent": "helper", "tools": [{"name": "confirm"}]}

    ending = gateway.ending(**request, messages=[QUESTION])
    own_result = {"role": "tool", "callId": CONFIRM.id, "content": "yes"}
    last = gateway.ending(**request, messages=[QUESTION, *ending["messages"], own_result])

    assert (ending["finishReason"], last["finishReason"]) == ("tool_calls", "stop")
    assert results_of(ending)[0]["content"] == "mild in Oslo"
    assert len(tool.requests) == 1
