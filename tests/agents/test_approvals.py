"""A tool that runs only when the client says so, exactly as asked, and once."""

import copy
import json

import pytest

from tests.agents.support import ANSWERS, ASKS, CONFIRM, OSLO, QUESTION, ROME, agent, results_of
from tests.support.client import Client, of_type
from tests.support.servers import KEYS, eventually
from tests.support.wires import WIRES, Answer, Call

ASK_FIRST = "needs_approval = true"
COUNT = Call("call_3", "count", '{"content":"one two"}')


@pytest.fixture(params=["memory", "redis"])
def replicas(request, serve, provider, tool):
    """The gateway that asks, and the one that is answered. In memory they are the same."""
    in_memory = request.param == "memory"
    store = "memory" if in_memory else request.getfixturevalue("redis").url
    toml = provider.section("anthropic") + tool.section(ASK_FIRST) + agent()
    toml += f'[streams]\nstore = "{store}"'
    first = serve(toml, **KEYS)
    return first, first if in_memory else serve(toml, **KEYS)


def ask(gateway, provider, turn=ASKS, question=QUESTION):
    """The history of a run that ended with `approval`."""
    provider.script(turn, ANSWERS)
    ending = gateway.ending(agent="helper", messages=[question])
    assert ending["finishReason"] == "approval"
    return [question, *ending["messages"]]


def deciding(history, approved=True, **more):
    approval = {"callId": "call_1", "approved": approved, **more}
    return {"agent": "helper", "messages": history, "approvals": [approval]}


def result(ending):
    (message,) = results_of(ending)
    return ("Error: " if message.get("isError") else "") + message["content"]


def assert_refused(ending, words):
    assert (ending["code"], ending["messages"]) == ("invalid_request", [])
    assert words in ending["message"]


@pytest.mark.parametrize("wire", WIRES)
def test_a_call_waits_for_its_approval(serve_agent, provider, tool, wire):
    gateway = serve_agent(tool_settings=ASK_FIRST, wire=wire)
    provider.script(Answer(reasoning="Hm.", calls=[OSLO]), ANSWERS)

    *_, asked, ending = gateway.events(agent="helper", messages=[QUESTION])
    assert (asked["type"], asked["input"]) == ("agent.tool.approval", {"city": "Oslo"})
    assert (ending["finishReason"], tool.requests) == ("approval", [])

    history = [QUESTION, *ending["messages"]]
    events = gateway.events(**deciding(history, callId=asked["callId"]))
    assert [(event["type"], event["tripIndex"]) for event in events[2:5]] == [
        ("agent.tool.calling", 0),
        ("agent.tool.called", 0),
        ("agent.trip.started", 0),
    ]
    assert [message["content"] for message in events[-1]["messages"]] == ["mild in Oslo", "Rome."]

    later = [*history, *events[-1]["messages"], QUESTION]  # with the approval still in the request
    assert gateway.ending(**deciding(later, callId=asked["callId"]))["finishReason"] == "stop"
    assert len(tool.requests) == 1


def test_a_repeat_on_any_replica_gets_the_first_result(replicas, provider, tool):
    first, second = replicas
    history = ask(first, provider)

    tool.may_answer.clear()
    with second.start(**deciding(history)) as running:
        eventually(lambda: tool.requests)
        with first.start(**deciding(history)) as repeat:
            repeat.until("agent.starting")
            tool.may_answer.set()
            assert result(running.finish()[-1]) == result(repeat.finish()[-1]) == "mild in Oslo"

    assert result(first.ending(**deciding(history, False))) == "mild in Oslo"
    assert len(tool.requests) == 1


def test_a_denial_reaches_the_model_and_stands(replicas, provider, tool):
    first, second = replicas
    history = ask(first, provider)

    denied = second.ending(**deciding(history, False, reason="Too cold."))

    assert result(denied) == "Error: the user denied this call: Too cold."
    assert b"Too cold." in provider.requests[-1].raw
    assert result(first.ending(**deciding(history))) == result(denied)
    assert tool.requests == []


def test_a_tool_that_was_stopped_is_not_run_again(replicas, provider, tool):
    first, second = replicas
    history = ask(first, provider)

    tool.may_answer.clear()
    with first.start(**deciding(history)) as stream:
        eventually(lambda: tool.requests)
        first.delete(f"/v1/streams/{stream.id}")
        assert result(stream.finish()[-1]).startswith("Error: the run ended before")

    assert "its result is not known" in result(second.ending(**deciding(history)))
    assert len(tool.requests) == 1


def test_only_the_call_that_the_model_made_can_be_approved(replicas, provider, tool):
    first, second = replicas
    arguments = '{"city":"Oslo","days":1.0,"id":9007199254740993,"hourly":true}'
    history = ask(first, provider, Answer(calls=[Call("call_1", "weather", arguments)]))

    def edited(**changes):
        forged = copy.deepcopy(history)
        forged[1]["toolCalls"][0] |= changes
        return forged

    written = json.loads(arguments)
    for change in {"city": "Rome"}, {"days": "1.0"}, {"id": 2**53 + 2}, {"hourly": 1}, {"x": 1}:
        assert_refused(second.ending(**deciding(edited(input=written | change))), "differs")
    assert_refused(second.ending(**deciding(edited(name="other"))), "differs")
    assert_refused(second.ending(**deciding(edited(id="call_7"), callId="call_7")), "never put")
    assert tool.requests == []

    through_javascript = written | {"days": 1, "id": 2**53}
    second.ending(**deciding(edited(input=through_javascript)))
    assert arguments.encode() in tool.requests[0].raw


def test_an_approval_belongs_to_a_subject_and_outlives_its_token(replicas, provider, tool, cleanup):
    first, second = replicas

    def holder(gateway, subject):
        minted = gateway.post("/v1/tokens", json={"agents": ["helper"], "subject": subject})
        return cleanup.enter_context(Client(gateway.url, minted.json()["token"]))

    history = ask(holder(first, "ada"), provider)

    assert_refused(holder(second, "bob").ending(**deciding(history)), "never put to you")
    assert result(holder(second, "ada").ending(**deciding(history))) == "mild in Oslo"


def test_an_approval_is_its_users_alone_and_outlives_a_rotation(serve, provider, tool, redis):
    toml = provider.section("anthropic") + tool.section(ASK_FIRST) + agent()
    toml += f'[streams]\nstore = "{redis.url}"'
    before, after = serve(toml, **KEYS), serve(toml, GATEWAY_API_KEYS="another-key-0123456789")
    of_key = ask(before, provider, question=QUESTION | {"content": "Well?"})
    before.params = {"user": "ann"}
    of_ann = ask(before, provider)

    for history, stranger in (of_ann, {"user": "bob"}), (of_ann, {}), (of_key, {"user": "bob"}):
        assert_refused(after.ending(**deciding(history), **stranger), "never put to you")
    assert result(after.ending(**deciding(of_ann), user="ann")) == "mild in Oslo"
    assert result(after.ending(**deciding(of_key))) == "mild in Oslo"


def test_stored_responses_never_push_out_a_waiting_approval(serve, provider, tool):
    toml = provider.section("anthropic") + tool.section(ASK_FIRST) + agent()
    gateway = serve(toml + "[streams]\nmax_shelved_bytes = 20_000")
    history = ask(gateway, provider)

    def respond(**body):
        return gateway.post("/v1/responses", json={"model": "anthropic/m", **body})

    first, *_ = [respond(input=f"{number}" * 4000).json()["id"] for number in range(10)]

    assert respond(input="Well?", previous_response_id=first).status_code == 404
    assert result(gateway.ending(**deciding(history))) == "mild in Oslo"


def test_two_conversations_may_use_one_call_id(serve_agent, provider, tool):
    gateway = serve_agent(tool_settings=ASK_FIRST)
    histories = [ask(gateway, provider, question=QUESTION | {"content": text}) for text in "ab"]

    for history in histories:
        gateway.ending(**deciding(history))

    assert len(tool.requests) == 2


def test_an_expired_call_can_only_be_denied(serve_agent, provider, tool):
    gateway = serve_agent("approval_seconds = 0.000001", ASK_FIRST)
    history = ask(gateway, provider)

    assert_refused(gateway.ending(**deciding(history)), "has expired; deny it")
    assert result(gateway.ending(**deciding(history, False))) == "Error: the user denied this call"
    assert tool.requests == []


def test_a_mixed_turn_on_the_route_without_events(serve, provider, tool):
    sections = provider.section("anthropic") + tool.section(ASK_FIRST)
    gateway = serve(
        sections + agent(tools=["weather", "count"]) + '[tools.count]\nbuiltin = "word_count"'
    )
    misfit = Call("call_4", "weather", '{"city":4}')
    provider.script(Answer(calls=[OSLO, ROME, COUNT, misfit, CONFIRM]), ANSWERS)
    request = {"agent": "helper", "tools": [{"name": "confirm"}], "toolChoice": "required"}

    ending = gateway.post("/v1/complete", json=request | {"messages": [QUESTION]}).json()
    assert ending["finishReason"] == "approval"
    assert [message["callId"] for message in results_of(ending)] == ["call_3", "call_4"]

    request["messages"] = [QUESTION, *ending["messages"], {"role": "tool", "callId": "call_9"}]
    yes, no = {"callId": "call_1", "approved": True}, {"callId": "call_2", "approved": False}
    for approvals, words in [
        ([yes], "'call_2' has no result"),
        ([yes, no, yes], "approvals[2].callId: this call is decided twice"),
        ([yes, no, yes | {"callId": "x"}], "approvals[2].callId: `messages` has no such call"),
    ]:
        status, _, message = gateway.refusal("/v1/complete", **request, approvals=approvals)
        assert status == 400
        assert words in message

    ending = gateway.post("/v1/complete", json=request | {"approvals": [no, yes]}).json()
    assert [message["content"] for message in ending["messages"]] == [
        "mild in Oslo",
        "the user denied this call",
        "Rome.",
    ]
    assert "tool_choice" not in provider.requests[-1].body
    assert len(tool.requests) == 1


def test_nothing_is_asked_or_run_while_redis_is_away(serve, provider, tool, redis):
    toml = provider.section("anthropic") + tool.section(ASK_FIRST) + agent()
    gateway = serve(f'{toml}[streams]\nstore = "{redis.url}"')
    history = ask(gateway, provider)
    redis.stop()

    ending = gateway.ending(**deciding(history))
    assert (ending["code"], ending["retryable"], ending["messages"]) == ("unavailable", True, [])

    provider.script(ASKS)
    events = gateway.events(agent="helper")
    assert (events[-1]["code"], of_type("agent.tool.approval", events)) == ("unavailable", [])
    assert tool.requests == []
