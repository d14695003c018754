"""Where filters apply, and what becomes of signatures, citations and failures."""

import json
import threading

import pytest

from gateway.config.loading import load_config
from gateway.model.errors import ConfigError
from gateway.model.filters import Rule
from tests.formats.messages.support import USER, WEATHER, post
from tests.support.artifacts import CITING_WIRES, cited_texts, searched
from tests.support.client import text_of
from tests.support.provider import Continuing, Held, Raw
from tests.support.wires import WIRES, Answer, Call, render

ANN = "ann@example.com"
CONFIG = """
[filters.both]
kinds = ["email"]
[filters.in]
kinds = ["email"]
on = ["input"]
[filters.out]
kinds = ["email"]
on = ["output"]
replacement = "<email>"
[filters.greedy]
patterns = ['(?s)BEGIN.*END']
[models.in]
targets = ["anthropic/m"]
filters = ["in"]
[models.out]
targets = ["anthropic/m"]
filters = ["out"]
[models.two]
targets = ["anthropic/m", "gemini/m"]
filters = ["both"]
[models.greedy]
targets = ["anthropic/m"]
filters = ["greedy"]
[agents.inner]
model = "anthropic/m"
filters = ["in"]
[tools.inner]
agent = "inner"
[agents.careful]
model = "anthropic/m"
filters = ["in"]
tools = ["count"]
[tools.count]
builtin = "word_count"
needs_approval = true
[agents.counter]
model = "anthropic/m"
filters = ["in"]
tools = ["free"]
[tools.free]
builtin = "word_count"
[agents.outer]
model = "out"
tools = ["inner"]
""" + "".join(f'[models.{wire}]\ntargets = ["{wire}/m"]\nfilters = ["both"]\n' for wire in WIRES)
LOOK = Call("call_1", "weather", '{"city": "Oslo"}')


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.sections() + CONFIG)


def test_a_filter_applies_where_it_is_named_and_in_its_direction(gateway, provider):
    provider.script(Answer(ANN))

    shown = [
        text_of(gateway.events(model=model, prompt=ANN)) for model in ("in", "out", "ollama/m")
    ]

    assert shown == [ANN, "<email>", ANN]
    assert [ANN.encode() in request.raw for request in provider.requests] == [False, True, True]


def test_a_nested_run_has_its_own_filters_and_those_above_it(gateway, provider):
    provider.script(Answer(calls=[Call("call_1", "inner", '{"prompt": "Go"}')]), Answer(ANN))

    events = gateway.events(agent="outer", context=f"The user is {ANN}.")

    assert events[-1]["finishReason"] == "stop"
    assert ANN not in json.dumps(events)
    assert [ANN.encode() in request.raw for request in provider.requests] == [True, False, True]


@pytest.mark.parametrize("wire", WIRES)
def test_thinking_without_a_match_keeps_its_signature(gateway, provider, wire):
    call = Call("call_1", "weather", json.dumps({"for": ANN}))
    answer = provider.script(Answer(f"For {ANN}.", "Look it up.", [call]), Answer("Mild."))
    options = {"model": wire, "tools": [{"name": "weather"}], "reasoning": True}

    turn = gateway.ending(**options)["message"]
    result = {"role": "tool", "callId": "call_1", "content": "mild"}

    assert gateway.ending(messages=[USER, turn, result], **options)["finishReason"] == "stop"
    assert answer.proof(wire).encode() in provider.request(1).raw
    assert ANN not in json.dumps(turn)


@pytest.mark.parametrize("is_passthrough", [False, True])
def test_claudes_loop_goes_on_without_thinking_that_held_a_match(gateway, provider, is_passthrough):
    answer = Answer("Let me look.", f"It is for {ANN}.", [LOOK])
    # Raw, since the fake would demand the signature, where Claude takes a turn with no thinking.
    provider.script(Raw(b"".join(render("anthropic", answer))), Answer("Mild."))

    if is_passthrough:
        options = {"tools": [WEATHER], "thinking": {"type": "enabled", "budget_tokens": 1024}}
        turn = {
            "role": "assistant",
            "content": post(gateway, "anthropic", **options).json()["content"],
        }
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": LOOK.id}]}
        post(gateway, "anthropic", messages=[USER, turn, result], **options).raise_for_status()
    else:
        options = {
            "model": "anthropic",
            "tools": [{"name": "weather"}],
            "reasoning": {"budgetTokens": 1024},
        }
        turn = gateway.ending(**options)["message"]
        result = {"role": "tool", "callId": LOOK.id, "content": "mild"}
        assert gateway.ending(messages=[USER, turn, result], **options)["finishReason"] == "stop"

    second = provider.request(1).body
    assert answer.signature not in json.dumps(turn)
    assert [block["type"] for block in second["messages"][1]["content"]] == ["text", "tool_use"]


@pytest.mark.parametrize("wire", CITING_WIRES)
def test_citations_index_the_redacted_text(gateway, provider, wire):
    claims = [(f"🚀 Ask {ANN}: ", None), (f"it is {ANN}.", f"https://a.example/?by={ANN}")]
    provider.script(Raw(searched(wire, claims)))

    events = gateway.events(model=wire)

    assert cited_texts(text_of(events), events[-1]) == [
        ("https://a.example/?by=[redacted]", "it is [redacted].")
    ]
    assert ANN not in json.dumps(events)


def test_a_value_that_a_recovery_interrupts(gateway, provider):
    answer = Answer(f"You can always write to us at {ANN} for more.")
    provider.script(Held(answer, ANN).cut(), Continuing(answer))

    events = gateway.events(model="two", recover=True)

    expected = answer.text.replace(ANN, "[redacted]")
    assert text_of(events) == events[-1]["message"]["content"] == expected


def test_a_call_keeps_its_place_behind_the_tail_that_is_held(gateway, provider):
    provider.script(Answer("Let me look.", calls=[LOOK]))

    events = gateway.events(model="out", tools=[{"name": "weather"}])

    first = [event["type"] for event in events].index("tool-args")
    assert text_of(events[:first]) == "Let me look."


def test_an_agents_input_filter_cleans_the_stored_request_but_an_approval_holds(
    gateway, provider, tmp_path
):
    held = Held(Answer("Yes! One."), "!")
    provider.script(Answer(calls=[Call("call_1", "count", json.dumps({"content": ANN}))]), held)
    question = {"role": "user", "content": "Question: bob@example.com"}
    asked = gateway.ending(agent="careful", messages=[question])
    approvals = [{"callId": "call_1", "approved": True}]

    history = [question, *asked["messages"]]
    with gateway.start(agent="careful", messages=history, approvals=approvals) as stream:
        stream.until("agent.trip.streaming")
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("*/*.db*") if path.is_file())
        held.resume()
        result = stream.finish()[-1]["messages"][0]

    assert (b"Question: " in stored, b"bob@" in stored) == (True, False)
    assert "isError" not in result
    assert b"@example.com" not in provider.request(1).raw


def test_an_agent_scans_a_long_history_off_the_loop_and_not_again_each_trip(
    gateway, provider, monkeypatch
):
    scans, redact = [], Rule.redact

    def counted(rule, text):
        if text.startswith("Long"):
            scans.append(threading.current_thread().name)
        return redact(rule, text)

    monkeypatch.setattr(Rule, "redact", counted)
    trips = (Answer(calls=[Call(f"call_{n}", "free", '{"content":"a"}')]) for n in range(3))
    provider.script(*trips, Answer("Done."))

    assert gateway.ending(agent="counter", prompt="Long " * 60_000)["finishReason"] == "stop"

    assert [name.startswith("large-work") for name in scans] == [True, True]  # store, provider


def test_a_providers_error_is_redacted(gateway, provider):
    provider.script(Raw({"error": {"message": f"cannot write to {ANN}"}}, 400))

    assert gateway.ending(model="out")["message"].endswith("cannot write to <email>")


def test_a_filter_that_fails_ends_the_stream_and_lets_nothing_through(gateway, provider):
    provider.script(Answer("Here: BEGIN " + "x" * 20_000))

    events = gateway.events(model="greedy")

    assert (text_of(events), events[-1]["code"]) == ("Here: ", "limit_exceeded")


@pytest.mark.parametrize(
    "section", ['[models.a]\ntargets = ["sandbox/demo"]', '[agents.a]\nmodel = "sandbox/demo"']
)
def test_a_misspelt_filter_stops_start_up(write_config, section):
    text = f'[filters.private]\nkinds = ["card"]\n{section}\nfilters = ["privat"]'

    with pytest.raises(ConfigError, match=r"a\.filters: .*private"):
        load_config(write_config(text), {})
