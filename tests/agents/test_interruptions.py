"""A run that fails, loses its reader or is stopped."""

import signal

import pytest

from tests.agents.support import (
    ANSWERS,
    ASKS,
    CONFIRM,
    OSLO,
    ROME,
    agent,
    assert_can_carry_on,
    results_of,
)
from tests.support.client import of_type
from tests.support.provider import Held, Raw
from tests.support.servers import eventually
from tests.support.wires import Answer

OVERLOADED = Raw({"error": {"message": "Overloaded"}}, 503)


def test_complete_gives_one_object_and_can_retry_a_trip_cut_short(serve, provider, tool):
    retrying = provider.section("anthropic", retries=1, max_retry_wait_seconds=0.01)
    gateway = serve(retrying + tool.section() + agent(settings="max_trips = 2"))
    provider.script(ASKS, Held(Answer("One two"), "One").cut(), ANSWERS, ASKS)

    result = gateway.post("/v1/complete", json={"agent": "helper", "prompt": "Hi"}).json()

    assert (result["finishReason"], result["messages"][-1]["content"]) == ("stop", "Rome.")
    assert len(tool.requests) == 1
    assert gateway.refusal("/v1/complete", agent="helper")[:2] == (422, "max_trips")


def test_a_fallback_on_a_later_trip_runs_no_tool_again(serve, provider, tool):
    alias = '[models.smart]\ntargets = ["anthropic/m", "gemini/m"]\n'
    gateway = serve(provider.sections() + alias + tool.section() + agent(model="smart"))
    provider.script(Answer(reasoning="Hm.", calls=[OSLO]), OVERLOADED, ANSWERS)

    ending = gateway.ending(agent="helper")

    assert [request.wire for request in provider.requests] == ["anthropic", "anthropic", "gemini"]
    assert (ending["finishReason"], len(tool.requests)) == ("stop", 1)


def test_a_failed_trip_ends_the_run_with_the_turns_before_it(serve_agent, provider):
    gateway = serve_agent()
    provider.script(ASKS, Held(Answer("One two"), "One").cut())

    ending = gateway.ending(agent="helper")

    assert (ending["type"], ending["code"]) == ("agent.error", "incomplete")
    assert (ending["provider"], ending["usage"]["input"]) == ("anthropic", 22)
    assert [message["role"] for message in ending["messages"]] == ["assistant", "tool"]


def test_a_reconnect_in_mid_run_loses_nothing_and_repeats_nothing(serve_agent, provider, tool):
    gateway = serve_agent()
    provider.script(ASKS, ANSWERS)
    tool.may_answer.clear()
    with gateway.start(agent="helper") as first:
        first.until("agent.tool.calling")
        tool.request()

    with gateway.resume(first.ids[-1]) as second:
        tool.may_answer.set()
        events = first.events + second.finish()

    assert events == gateway.replay(first.id)
    assert events[-1]["finishReason"] == "stop"
    assert (len(provider.requests), len(tool.requests)) == (2, 1)


def test_stop_cancels_a_running_tool_and_answers_every_call(serve_agent, provider, tool):
    gateway = serve_agent()
    gateway.ending(agent="helper")  # the first response starts a task that stays
    tasks_at_rest = gateway.metric("gateway_tasks")
    provider.script(Answer(reasoning="Hm.", calls=[OSLO, CONFIRM]))
    tool.may_answer.clear()

    with gateway.start(agent="helper", tools=[{"name": "confirm"}]) as stream:
        running = tool.request()
        gateway.delete(f"/v1/streams/{stream.id}")
        ending = stream.finish()[-1]

    assert (ending["type"], ending["finishReason"]) == ("agent.completed", "cancelled")
    assert [result["isError"] for result in results_of(ending)] == [True, True]
    assert running.hung_up.wait(10)
    eventually(lambda: gateway.metric("gateway_tasks") <= tasks_at_rest)
    assert_can_carry_on(gateway, provider, ending)


def test_stop_during_a_trip_keeps_its_text(serve_agent, provider):
    gateway = serve_agent()
    provider.script(ASKS, Held(Answer("One two", calls=[ROME]), "One"))

    with gateway.start(agent="helper") as stream:
        stream.until("agent.trip.streaming")
        gateway.delete(f"/v1/streams/{stream.id}")
        ending = stream.finish()[-1]

    assert (ending["finishReason"], ending["usage"]["input"]) == ("cancelled", 22)
    assert ending["messages"][-1] == {"role": "assistant", "content": "One"}
    assert_can_carry_on(gateway, provider, ending)


def test_abandoning_a_run_cancels_its_tool(serve_agent, provider, tool):
    gateway = serve_agent(GATEWAY__STREAMS__DISCONNECT_GRACE_SECONDS="0")
    provider.script(ASKS)
    tool.may_answer.clear()
    with gateway.start(agent="helper") as stream:
        running = tool.request()

    assert running.hung_up.wait(10)
    ending = gateway.replay(stream.id)[-1]
    assert (ending["type"], ending["code"]) == ("agent.error", "abandoned")
    assert_can_carry_on(gateway, provider, ending)


@pytest.mark.slow
def test_a_drain_ends_a_run_that_is_in_a_tool_and_cannot_move(spawn, provider, tool):
    toml = provider.section("anthropic") + tool.section() + agent()
    gateway = spawn(toml, GATEWAY__SERVER__DRAIN_SECONDS="0", GATEWAY__STREAMS__STORE="memory")
    provider.script(ASKS)
    tool.may_answer.clear()

    with gateway.start(agent="helper") as stream:
        tool.request()
        gateway.process.terminate()
        ending = stream.finish()[-1]

    assert (ending["type"], ending["code"]) == ("agent.error", "unavailable")
    assert [result["isError"] for result in results_of(ending)] == [True]
    gateway.process.wait(10)
    (line,) = gateway.log_lines("stream")
    assert (line["agent"], line["output_tokens"]) == ("helper", 7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "cause", "idempotent"),
    [(signal.SIGKILL, "crash", "false"), (signal.SIGTERM, "deploy", "true")],
)
def test_the_next_process_goes_on_with_a_run_that_was_in_a_tool(
    spawn, provider, tool, tmp_path, how, cause, idempotent
):
    toml = provider.section("anthropic") + tool.section(f"idempotent = {idempotent}") + agent()
    env = {"GATEWAY__SERVER__DRAIN_SECONDS": "0", "GATEWAY_DATA_DIR": str(tmp_path / "data")}
    provider.script(ASKS, ANSWERS)
    tool.may_answer.clear()

    with (first := spawn(toml, **env)).start(agent="helper") as before:
        before.until("agent.tool.calling")
        tool.request()
        first.process.send_signal(how)
        first.process.wait(60)
    tool.may_answer.set()
    with spawn(toml, **env).resume(before.ids[-1]) as after:
        *events, ending = after.finish()

    (result,) = results_of(ending)
    assert (ending["finishReason"], len(provider.requests)) == ("stop", 2)
    assert [event["cause"] for event in of_type("agent.trip.recovered", events)] == [cause]
    if idempotent == "true":
        assert result["content"] == "mild in Oslo"
        assert tool.requests[0].raw == tool.requests[1].raw
    else:
        assert "its outcome is not known" in result["content"]
        assert len(tool.requests) == 1
