"""The events and the final response, as the official `openai` package sees them."""

import json
from itertools import groupby

import pytest
from pydantic import BaseModel

from tests.formats.responses.support import (
    CALLS,
    THINKS_AND_CALLS,
    WEATHER,
    ask,
    assembled,
    calls_of,
    closed_items,
    events_of,
    every_wire,
)
from tests.formats.support import AGENTS, COUNT
from tests.support.provider import Held, Raw
from tests.support.wires import Answer, Call, sse

both_ways = pytest.mark.parametrize("way", [assembled, ask])


def outline(events):
    return [kind for kind, _ in groupby(e["type"].removeprefix("response.") for e in events)]


def test_reasoning_and_text_come_in_openais_sequence(gateway, provider):
    provider.script(Answer("It is mild.", "Think it over."))

    assert outline(events_of(gateway)) == [
        "created",
        "in_progress",
        "output_item.added",
        "reasoning_summary_part.added",
        "reasoning_summary_text.delta",
        "reasoning_summary_text.done",
        "reasoning_summary_part.done",
        "output_item.done",
        "output_item.added",
        "content_part.added",
        "output_text.delta",
        "output_text.done",
        "content_part.done",
        "output_item.done",
        "completed",
    ]


@every_wire
def test_every_wire_gives_the_same_answer_streamed_or_not(client, gateway, provider, wire):
    provider.script(THINKS_AND_CALLS)
    events = events_of(gateway, model=f"{wire}/m", tools=[WEATHER])

    assert closed_items(events) == events[-1]["response"]["output"]
    for way in assembled, ask:
        response = way(client, f"{wire}/m", tools=[WEATHER])
        assert (response.status, response.output_text) == ("completed", "Let me look.")
        assert response.output[0].summary[0].text == THINKS_AND_CALLS.reasoning
        assert calls_of(response) == CALLS
        assert (response.usage.input_tokens, response.usage.total_tokens) == (11, 18)


@both_ways
@pytest.mark.parametrize(
    ("answer", "types"),
    [
        (Answer("Yes."), ["message"]),
        (Answer(calls=CALLS), ["function_call"] * 2),
        (Answer("", "Hmm.", CALLS[:1]), ["reasoning", "function_call"]),
        (Answer("Yes.", "Hmm."), ["reasoning", "message"]),
    ],
)
def test_a_usual_turn_has_no_item_to_spare(client, provider, way, answer, types):
    provider.script(answer)

    assert [item.type for item in way(client, "openai-responses/m").output] == types


@pytest.mark.parametrize("reasoning", ["", "Write it."])
def test_long_arguments_stream_live_and_parse_only_at_the_ending(client, provider, reasoning):
    long = Call("call_1", "weather", json.dumps({"note": "x" * 400, "end": "!"}))
    held = provider.script(Held(Answer("", reasoning, [long]), "message_delta"))
    with client.responses.stream(model="anthropic/m", input="Hi", tools=[WEATHER]) as stream:
        deltas = (e for e in stream if e.type == "response.function_call_arguments.delta")
        so_far = next(event.snapshot for event in deltas if '"end"' in event.snapshot)
        held.resume()

        assert not so_far.endswith("}")
        assert calls_of(stream.get_final_response()) == [long]


def test_structured_output_is_parsed(client, provider):
    class City(BaseModel):
        name: str

    provider.script(Answer('{"name": "Oslo"}'))

    assert assembled(client, "openai-chat/m", text_format=City).output_parsed == City(name="Oslo")
    assert (
        "name" in provider.request(0).body["response_format"]["json_schema"]["schema"]["required"]
    )


@both_ways
def test_a_search_has_its_call_and_annotations_that_count_characters(serve, sdk, way):
    response = way(sdk(serve()), "sandbox/search", tools=[{"type": "web_search"}])

    search = next(item for item in response.output if item.type == "web_search_call")
    part = response.output[-1].content[0]
    assert (search.status, len(search.action.sources)) == ("completed", 2)
    assert [(a.url, part.text[a.start_index : a.end_index]) for a in part.annotations] == [
        ("https://example.com/lisbon", "Lisbon 🌉 stands on seven hills."),
        ("https://example.org/trams", "Tram 28 climbs past the Sé."),
    ]


def test_a_citation_across_two_messages_marks_its_part_of_each(client, provider):
    support = {"segment": {"endIndex": 13, "text": "Oslo is mild."}, "groundingChunkIndices": [0]}
    found = {"groundingChunks": [{"web": {"uri": "https://example.com"}}]}
    frames = [
        {"content": {"parts": [{"text": "Oslo is"}]}},
        {"content": {"parts": [{"executableCode": {"code": "print(4)"}}]}},
        {"content": {"parts": [{"text": " mild. Go."}]}},
        {"groundingMetadata": found | {"groundingSupports": [support]}, "finishReason": "STOP"},
    ]
    provider.script(Raw(sse(*({"candidates": [frame]} for frame in frames))))

    parts = [i.content[0] for i in assembled(client, "gemini/m").output if i.type == "message"]

    spans = [[(a.start_index, a.end_index) for a in part.annotations] for part in parts]
    assert spans == [[(0, len("Oslo is"))], [(0, len(" mild."))]]


def test_code_and_an_image_are_items(serve):
    tools = [
        {"type": "code_interpreter", "container": {"type": "auto"}},
        {"type": "image_generation"},
    ]

    events = events_of(serve(), model="sandbox/search", tools=tools)

    items = {item["type"]: item for item in closed_items(events)}
    assert items["code_interpreter_call"]["outputs"] == [{"type": "logs", "logs": "42\n"}]
    assert items["image_generation_call"]["result"].startswith("iVBOR")


@both_ways
def test_an_agent_answers_by_its_name(serve, sdk, provider, way):
    provider.script(Answer("Counting.", "Count.", [COUNT]), Answer("Two words."))

    response = way(sdk(serve(provider.sections() + AGENTS)), "helper", instructions="Be brief.")

    assert (response.output_text, calls_of(response)) == ("Counting.\n\nTwo words.", [])


@both_ways
def test_openais_messages_keep_their_phases(client, gateway, provider, way):
    written = [("commentary", "Let me think."), ("final_answer", "At nine.")]
    events = []
    for index, (phase, text) in enumerate(written):
        item = {"type": "message", "role": "assistant", "phase": phase, "content": []}
        whole = item | {"content": [{"type": "output_text", "text": text}]}
        events += [
            {"type": "response.output_item.added", "output_index": index, "item": item},
            {"type": "response.output_text.delta", "output_index": index, "delta": text},
            {"type": "response.output_item.done", "output_index": index, "item": whole},
        ]
    provider.script(Raw(sse(*events, {"type": "response.completed", "response": {}})))

    response = way(client, "openai-responses/m")

    assert [(item.phase, item.content[0].text) for item in response.output] == written
    assert "phase" not in [event["type"] for event in gateway.events(model="openai-responses/m")]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [('{"patch":"*** Begin"}', "*** Begin"), ('{"a":"1","b":"2"}', '{"a":"1","b":"2"}')],
)
def test_a_custom_tool_gets_its_text_from_under_any_one_key(client, provider, arguments, expected):
    provider.script(Answer(calls=[Call("call_1", "apply_patch", arguments)]))

    response = assembled(client, "openai-chat/m", tools=[{"type": "custom", "name": "apply_patch"}])

    assert [(item.type, item.input) for item in response.output] == [("custom_tool_call", expected)]


def test_keepalive_comes_only_after_a_silence_and_takes_no_number(serve, sdk, provider):
    client = sdk(serve(provider.sections() + "[streams]\nheartbeat_seconds = 0.02"))
    held = provider.script(Held(Answer("One two"), "One"))

    with client.responses.stream(model="anthropic/m", input="Hi") as stream:
        events = []
        for event in stream:
            events.append(event)
            if event.type == "keepalive":
                held.resume()
        assert stream.get_final_response().output_text == "One two"

    numbers = [event.sequence_number for event in events if event.type != "keepalive"]
    first = [event.type for event in events].index("keepalive")
    assert numbers == list(range(len(numbers)))
    assert events[first].sequence_number == events[first - 1].sequence_number
