"""What the tests of the OpenAI route share."""

import openai
import pytest

from tests.support.wires import WIRES, Call

WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}
QUESTION = {"role": "user", "content": "Oslo or Rome?"}
CALLS = [Call("call_1", "weather", '{"city":"Oslo"}'), Call("call_2", "weather", '{"city":"Rome"}')]
every_wire = pytest.mark.parametrize("wire", WIRES)
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


def ask(client, model="anthropic/m", messages=(QUESTION,), **options):
    return client.chat.completions.create(model=model, messages=messages, **options)


def assembled(client, model, messages=(QUESTION,), **options):
    with client.chat.completions.stream(model=model, messages=messages, **options) as stream:
        return stream.get_final_completion()


def results():
    return [{"role": "tool", "tool_call_id": call.id, "content": "mild"} for call in CALLS]


def calls_of(message):
    return [Call(c.id, c.function.name, c.function.arguments) for c in message.tool_calls]


def until_it_raises(stream):
    chunks = []
    with pytest.raises(openai.APIError) as raised:
        chunks.extend(stream)
    assert not any(chunk.choices[0].finish_reason for chunk in chunks)
    return chunks, raised.value
