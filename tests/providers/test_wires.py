"""The same events from every provider, end to end."""

import pytest

from tests.support.client import of_type, text_of
from tests.support.provider import Held, Raw
from tests.support.wires import WIRES, Answer, Call

WEATHER = {"name": "weather", "parameters": {"type": "object"}}
QUESTION = {"role": "user", "content": "Oslo or Rome?"}
CALLS = [Call("call_1", "weather", '{"city":"Oslo"}'), Call("call_2", "weather", '{"city":"Rome"}')]
THINKS_AND_CALLS = Answer("Let me look.", "Two cities, two calls.", CALLS)
USAGE = {"input": 11, "output": 7, "total": 18}
every_wire = pytest.mark.parametrize("wire", WIRES)


def results_for(message):
    return [{"role": "tool", "callId": c["id"], "content": "mild"} for c in message["toolCalls"]]


@every_wire
def test_a_lean_stream_is_the_same_on_every_wire(gateway, provider, wire):
    provider.script(Answer("Let me look.", calls=CALLS[:1]))

    start, *events, done = gateway.events(model=f"{wire}/m", tools=[WEATHER], streamChunks=False)

    call = {"id": "call_1", "name": "weather", "input": {"city": "Oslo"}}
    assert start["type"] == "start"
    assert events == [
        {"type": "delta", "content": "Let"},
        {"type": "delta", "content": " me"},
        {"type": "delta", "content": " look."},
        {"type": "tool-call", **call},
    ]
    done["message"].pop("blocks", None)
    assert done.pop("rawFinishReason")
    assert done == {
        "type": "done",
        "finishReason": "tool_calls",
        "usage": USAGE,
        "provider": wire,
        "model": "m",
        "message": {"role": "assistant", "content": "Let me look.", "toolCalls": [call]},
    }


@every_wire
def test_reasoning_arguments_and_usage_arrive_live(gateway, provider, wire):
    provider.script(THINKS_AND_CALLS)

    events = gateway.events(model=f"{wire}/m", tools=[WEATHER], reasoning=True)

    assert "".join(e["delta"] for e in of_type("reasoning", events)) == "Two cities, two calls."
    assert text_of(events) == "Let me look."
    fragments = [] if wire in ("gemini", "ollama") else CALLS
    assert of_type("tool-args", events) == [
        {"type": "tool-args", "callId": call.id, "name": "weather", "delta": fragment}
        for call in fragments
        for fragment in call.fragments
    ]
    running = [event["usage"] for event in of_type("usage", events)]
    assert running[-1:] == ([USAGE] if wire in ("anthropic", "gemini") else [])


@pytest.mark.parametrize(
    ("chunks", "kinds"),
    [
        ({"reasoning": True}, {"reasoning"}),
        ({"toolArgs": True, "usage": True}, {"tool-args", "usage"}),
    ],
)
def test_stream_chunks_picks_the_optional_events(gateway, provider, chunks, kinds):
    provider.script(THINKS_AND_CALLS)

    events = gateway.events(model="anthropic/m", streamChunks=chunks)

    assert {event["type"] for event in events} == {"start", "delta", "tool-call", "done"} | kinds


@every_wire
def test_appending_the_message_and_results_is_a_whole_tool_loop(gateway, provider, wire):
    provider.script(THINKS_AND_CALLS, Answer("Rome."))
    request = {"model": f"{wire}/m", "tools": [WEATHER], "reasoning": True}
    message = gateway.ending(**request, messages=[QUESTION])["message"]

    done = gateway.ending(**request, messages=[QUESTION, message, *results_for(message)])

    assert done["message"]["content"] == "Rome."
    del message["blocks"]
    for call in message["toolCalls"]:
        call.pop("providerMetadata", None)
    unsigned = gateway.ending(**request, messages=[QUESTION, message, *results_for(message)])
    assert "signature" in unsigned["message"]  # so the provider did check


@every_wire
def test_a_conversation_moves_to_any_provider_without_its_signatures(gateway, provider, wire):
    provider.script(THINKS_AND_CALLS, Answer("Rome."))
    message = gateway.ending(model=f"{wire}/m", messages=[QUESTION])["message"]
    history = [QUESTION, message, *results_for(message)]

    for other in sorted(set(WIRES) - {wire}):
        assert (
            gateway.ending(model=f"{other}/m", tools=[WEATHER], messages=history)["type"] == "done"
        )
        sent = provider.requests[-1].raw.decode()
        assert "Let me look." in sent
        assert "Oslo" in sent.replace("Oslo or Rome?", "")
        assert THINKS_AND_CALLS.proof(wire) not in sent


def test_blocks_are_kept_from_another_account_of_the_same_type(serve, provider):
    gateway = serve(provider.section("anthropic", "ours") + provider.section("anthropic", "theirs"))
    answer = provider.script(Answer("Yes.", "Hmm."))
    message = gateway.ending(model="ours/m")["message"]

    gateway.ending(model="theirs/m", messages=[QUESTION, message, QUESTION])

    assert answer.signature not in provider.requests[-1].raw.decode()


@every_wire
def test_every_digit_survives_both_directions(gateway, provider, wire):
    big = 2**130 + 1
    provider.script(
        Answer(reasoning="Hm.", calls=[Call("call_1", "f", f'{{"n":{big}}}')]), Answer("Ok.")
    )

    message = gateway.ending(model=f"{wire}/m")["message"]
    gateway.ending(
        model=f"{wire}/m", tools=[WEATHER], messages=[QUESTION, message, *results_for(message)]
    )

    assert message["toolCalls"][0]["input"] == {"n": big}
    assert str(big) in provider.requests[-1].raw.decode()


@every_wire
def test_the_token_limit_is_a_length_finish(gateway, provider, wire):
    provider.script(Answer("Once upon", hits_limit=True))

    done = gateway.ending(model=f"{wire}/m")

    assert (done["finishReason"], done["message"]["content"]) == ("length", "Once upon")


@pytest.mark.parametrize("wire", ["anthropic", "openai-responses", "openai-chat", "bedrock"])
def test_a_call_cut_by_the_limit_is_reported_and_left_out_of_the_turn(gateway, provider, wire):
    calls = [CALLS[0], Call("call_2", "weather", '{"city":"Ro')]
    provider.script(Answer(reasoning="Both.", calls=calls, hits_limit=True), Answer("Oslo."))

    events = gateway.events(model=f"{wire}/m")
    done, message = events[-1], events[-1]["message"]
    history = [QUESTION, message, *results_for(message)]

    assert [call["id"] for call in of_type("tool-call", events)] == ["call_1"]
    assert done["finishReason"] == "length"
    assert [(c["id"], c["arguments"]) for c in done["invalidToolCalls"]] == [
        ("call_2", '{"city":"Ro')
    ]
    assert gateway.ending(model=f"{wire}/m", tools=[WEATHER], messages=history)["type"] == "done"


@every_wire
@pytest.mark.parametrize("how", [Held.cut, Held.reset])
def test_a_broken_stream_keeps_its_text_and_ends_in_error(gateway, provider, wire, how):
    held = provider.script(Held(Answer("One two three", calls=CALLS), "One"))

    with gateway.start(model=f"{wire}/m", streamChunks=False) as stream:
        stream.until("delta")
        how(held)
        _, delta, error = stream.finish()

    assert delta["content"] == "One"
    assert (error["type"], error["code"], error["retryable"]) == ("error", "incomplete", True)


@every_wire
@pytest.mark.parametrize("body", [b"", b"<html>It works!</html>\n", b"data: [DONE]\n\n"])
def test_a_200_without_an_answer_is_an_error(gateway, provider, wire, body):
    provider.script(Raw(body))

    assert [event["type"] for event in gateway.events(model=f"{wire}/m")] == ["start", "error"]


@every_wire
def test_a_stopped_turn_can_be_appended_to_the_history(gateway, provider, wire):
    provider.script(Held(Answer("One two", "Count.", CALLS), "One"), Answer("Fine."))
    with gateway.start(model=f"{wire}/m") as stream:
        stream.until("delta")
        gateway.delete(f"/v1/streams/{stream.id}")
        message = stream.until("done")["message"]

    done = gateway.ending(model=f"{wire}/m", messages=[QUESTION, message, QUESTION])

    assert message["content"] == "One"
    assert done["type"] == "done"
    assert '"One"' in provider.requests[-1].raw.decode()
