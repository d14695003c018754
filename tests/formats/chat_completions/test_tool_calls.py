"""Tool calls and their signatures, as the official `openai` package sees them."""

import openai
import pytest

from tests.formats.chat_completions.support import (
    CALLS,
    QUESTION,
    WEATHER,
    ask,
    assembled,
    calls_of,
    every_wire,
    results,
    streamed_or_not,
    until_it_raises,
)
from tests.support.provider import Held, Raw
from tests.support.wires import Answer, Call, chat, sse

THINKS_AND_CALLS = Answer("Let me look.", "Two cities, two calls.", CALLS)


def call_deltas(chunks):
    return [call for chunk in chunks for call in chunk.choices[0].delta.tool_calls or ()]


def fragment(index, arguments, call_id=None):
    function = {"name": call_id and "f", "arguments": arguments}
    return chat({"tool_calls": [{"index": index, "id": call_id, "function": function}]})


@every_wire
def test_a_tool_loop_with_reasoning_works_however_the_message_is_appended(client, provider, wire):
    model, options = f"{wire}/m", {"tools": [WEATHER], "reasoning_effort": "low"}
    for way in assembled, ask:
        provider.script(THINKS_AND_CALLS, Answer("Rome."))
        choice = way(client, model, **options).choices[0]
        message = choice.message

        assert (choice.finish_reason, message.content) == ("tool_calls", "Let me look.")
        assert message.reasoning_content == "Two cities, two calls."
        assert calls_of(message) == CALLS
        around_calls = {"role": "assistant", "content": None, "tool_calls": message.tool_calls}
        for kept in message, message.model_dump(), around_calls:
            answer = way(client, model, [QUESTION, kept, *results()], **options).choices[0]
            assert (answer.finish_reason, answer.message.content) == ("stop", "Rome.")


def test_a_call_assembled_by_hand_goes_back_signed(client, provider):
    provider.script(THINKS_AND_CALLS)
    message = ask(client).choices[0].message
    bare = [call.model_dump(include={"id", "type", "function"}) for call in message.tool_calls]

    ask(client, messages=[QUESTION, {"role": "assistant", "tool_calls": bare}, *results()])

    assert THINKS_AND_CALLS.signature in provider.request(1).raw.decode()


@pytest.mark.parametrize("way", [assembled, ask])
def test_a_turn_without_calls_keeps_its_signature(client, provider, way):
    answer = provider.script(Answer("Yes.", "Hmm."))
    message = way(client, "anthropic/m").choices[0].message

    ask(client, messages=[QUESTION, message, QUESTION])

    assert answer.signature in provider.request(1).raw.decode()


@every_wire
def test_calls_count_from_zero_and_open_with_id_and_name(client, provider, wire):
    big = Call("call_3", "f", f'{{"n":{2**130 + 1}}}')
    provider.script(Answer("Look.", "Hm.", [*CALLS, big]))

    deltas = call_deltas(ask(client, f"{wire}/m", stream=True))

    assert [delta.index for delta in deltas] == sorted(delta.index for delta in deltas)
    for index, call in enumerate([*CALLS, big]):
        first, *rest = (delta for delta in deltas if delta.index == index)
        assert (first.id, first.type, first.function.name) == (call.id, "function", call.name)
        assert not any(delta.id or delta.function.name for delta in rest)
        assert "".join(delta.function.arguments for delta in [first, *rest]) == call.arguments


@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        ([(4, "null", "a"), (5, "", "b")], {"a": "{}", "b": "{}"}),
        ([(0, "", "a"), (1, ' {"x":', "b"), (1, "1} ")], {"b": '{"x":1}', "a": "{}"}),
        (
            [(0, '{"x":{', "a"), (1, '{"y":', "b"), (0, "}"), (1, "2}"), (0, ',"z":3'), (0, "}")],
            {"a": '{"x":{},"z":3}', "b": '{"y":2}'},
        ),
    ],
)
def test_odd_fragments_still_make_whole_calls(client, provider, fragments, expected):
    provider.script(Raw(sse(*(fragment(*f) for f in fragments), chat(finish="stop"), "[DONE]")))

    message = assembled(client, "openai-chat/m").choices[0].message

    assert calls_of(message) == [Call(key, "f", text) for key, text in expected.items()]


def test_arguments_arrive_live_but_do_not_parse_until_the_turn_is_whole(client, provider):
    held = provider.script(Held(Answer(calls=CALLS[:1]), "content_block_stop"))
    stream = ask(client, stream=True)

    live = call_deltas([next(stream) for _ in range(4)])
    held.cut()
    rest, _ = until_it_raises(stream)

    assert "".join(delta.function.arguments for delta in live) == '{"city":"O'
    assert rest == []


def test_every_digit_goes_back(client, provider):
    arguments = f'{{"n":{2**130 + 1},"x":0.10000000000000000001}}'
    provider.script(Answer(calls=[Call("call_1", "f", arguments)]), Answer("Ok."))
    message = ask(client).choices[0].message

    ask(client, messages=[QUESTION, message, results()[0]])

    assert message.tool_calls[0].function.arguments == arguments
    assert arguments in provider.request(1).raw.decode()


@streamed_or_not
def test_a_call_cut_before_the_client_saw_it_is_listed_beside_length(client, provider, stream):
    provider.script(Answer(calls=[CALLS[0], Call("call_2", "weather", '{"ci')], hits_limit=True))

    answer = list(ask(client, stream=True)) if stream else [ask(client)]

    last = answer[-1].choices[0]
    calls = call_deltas(answer) if stream else last.message.tool_calls
    assert [call.id for call in calls if call.id] == ["call_1"]
    assert last.finish_reason == "length"
    assert [(c["id"], c["arguments"]) for c in last.invalid_tool_calls] == [("call_2", '{"ci')]


@pytest.mark.parametrize(
    "answer",
    [
        Answer(calls=[Call("call_1", "weather", '{"city":"Os')], hits_limit=True),
        Answer(calls=[CALLS[0], Call("call_2", "weather", "[1]")]),
    ],
)
def test_any_other_invalid_call_raises(client, provider, answer):
    provider.script(answer)

    chunks, error = until_it_raises(ask(client, stream=True))

    assert error.code == "invalid_tool_call"
    assert "}" not in "".join(delta.function.arguments for delta in call_deltas(chunks))


def test_an_invalid_call_in_a_whole_answer_is_a_status_that_is_not_retried(sdk, gateway, provider):
    provider.script(Answer(calls=[Call("call_1", "weather", "{oops}")]))

    with pytest.raises(openai.InternalServerError, match="'weather' is unusable"):
        ask(sdk(gateway, max_retries=2))

    assert len(provider.requests) == 1
