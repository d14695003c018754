"""What holds for any answer on any wire."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.providers.replay import replay
from tests.support.wires import WIRES, Answer, Call, aws_frame, render, sse

TERMINAL_MARKERS = {
    "anthropic": b'"message_stop"',
    "openai-responses": b'"response.completed"',
    "openai-chat": b'"finish_reason": "',
    "gemini": b"finishReason",
    "bedrock": b"messageStop",
    "ollama": b'"done": true',
}

texts = st.text(st.characters(codec="utf-8") | st.sampled_from(' \n\r\u2028"\\{}🚀'), max_size=25)
inputs = st.dictionaries(
    texts, texts | st.integers() | st.lists(st.booleans(), max_size=2), max_size=2
)
calls = st.lists(inputs, max_size=3).map(
    lambda values: [Call(f"call_{n}", "f", json.dumps(v)) for n, v in enumerate(values)]
)
answers = st.builds(Answer, texts, texts, calls)
every_wire = pytest.mark.parametrize("wire", WIRES)


@every_wire
@given(answer=answers, data=st.data())
def test_chunk_boundaries_never_change_the_events(wire, answer, data):
    body = b"".join(render(wire, answer))
    if wire != "bedrock":
        body = body.replace(b"\n", data.draw(st.sampled_from([b"\n", b"\r\n", b"\r"])))
    cuts = sorted(data.draw(st.lists(st.integers(0, len(body)), max_size=30)))

    whole = replay(wire, body)

    assert (whole.joined("delta"), whole.joined("reasoning")) == (answer.text, answer.reasoning)
    assert [call["input"] for call in whole.calls] == [
        json.loads(c.arguments) for c in answer.calls
    ]
    assert replay(wire, *(body[a:b] for a, b in pairwise([0, *cuts, len(body)]))) == whole
    assert replay(wire, *(body[at : at + 1] for at in range(len(body)))) == whole


@every_wire
def test_a_body_cut_at_any_byte_before_its_terminal_marker_is_an_error(wire):
    answer = Answer("Olá 🚀", "Hm so.", [Call("call_1", "f", '{"a":1}'), Call("call_2", "f")])
    body = b"".join(render(wire, answer))

    for end in range(body.index(TERMINAL_MARKERS[wire]) + len(TERMINAL_MARKERS[wire])):
        cut = replay(wire, body[:end])
        assert (cut.finish, cut.calls) == ("error: incomplete", [])
        assert answer.text.startswith(cut.joined("delta"))


@every_wire
@given(answer=answers, data=st.data())
def test_any_body_cut_before_its_terminal_marker_is_an_error(wire, answer, data):
    body = b"".join(render(wire, answer))

    cut = replay(wire, body[: data.draw(st.integers(0, body.rindex(TERMINAL_MARKERS[wire])))])

    assert (cut.finish, cut.calls) == ("error: incomplete", [])


@every_wire
def test_a_frame_that_makes_no_sense_is_an_error_even_if_the_stream_goes_on(wire):
    first, *rest = render(wire, Answer("One two"))
    nonsense = {"bedrock": aws_frame("contentBlockDelta", []), "ollama": b"[1]\n"}

    outcome = replay(wire, first, nonsense.get(wire, b"data: {oops\n\n"), *rest)

    assert outcome.finish == "error: provider_error"


@every_wire
def test_a_renamed_tool_has_the_clients_name_everywhere_but_in_the_blocks(wire):
    body = render(wire, Answer("On it.", "Hm.", [Call("call_1", "fs_read", '{"a":1}')]))

    outcome = replay(wire, *body, tool_names={"fs_read": "fs.read"})

    named = [*outcome.calls, *(event for event in outcome.events if "name" in event)]
    assert {each["name"] for each in named} == {"fs.read"}
    assert "fs.read" not in json.dumps(outcome.blocks)


def test_an_invalid_call_has_the_clients_name_too():
    body = render("anthropic", Answer(calls=[Call("call_1", "fs_read", '{"a":')]))

    (invalid,) = replay("anthropic", *body, tool_names={"fs_read": "fs.read"}).invalid

    assert invalid["name"] == "fs.read"


NAMING_A_MODEL = {
    "anthropic": sse({"type": "message_start", "message": {"model": "m-2030"}}),
    "openai-responses": sse({"type": "response.created", "response": {"model": "m-2030"}}),
    "openai-chat": sse({"model": "", "choices": []}, {"model": "m-2030", "choices": []}),
    "gemini": sse({"modelVersion": "m-2030"}),
    "bedrock": aws_frame("metadata", {"trace": {"promptRouter": {"invokedModelId": "m-2030"}}}),
    "ollama": b'{"model":"m-2030"}\n',
}


@every_wire
def test_the_model_that_the_provider_names_is_kept(wire):
    assert replay(wire, NAMING_A_MODEL[wire]).model == "m-2030"
    assert replay(wire).model is None
