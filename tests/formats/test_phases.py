"""GPT's commentary and its final answer do not run together in the formats that have one text."""

from contextlib import closing

import pytest

from tests.formats.contract.clients import Chat, Messages
from tests.support.provider import Continuing, Raw
from tests.support.wires import Answer, sse

CITED = {"type": "url_citation", "url": "https://example.com", "start_index": 3, "end_index": 7}
END = {"type": "response.completed", "response": {"status": "completed"}}


def message(index, phase, text, *annotations):
    item = {"type": "message", "role": "assistant", "phase": phase, "content": []}
    content = [{"type": "output_text", "text": text, "annotations": annotations}]
    events = [
        {"type": "response.output_item.added", "item": item},
        {"type": "response.output_text.delta", "delta": text},
        {"type": "response.output_item.done", "item": item | {"content": content}},
    ]
    return [event | {"output_index": index} for event in events]


TWO_MESSAGES = sse(
    *message(0, "commentary", "Let me think."), *message(1, "final_answer", "At nine.", CITED), END
)


@pytest.mark.parametrize("kind", [Chat, Messages])
def test_two_messages_are_two_paragraphs(gateway, provider, kind):
    provider.script(Raw(TWO_MESSAGES))

    with closing(kind(gateway)) as client:
        seen = client.stream("openai-responses/m").finish(), client.whole("openai-responses/m")

    assert [each.text for each in seen] == ["Let me think.\n\nAt nine."] * 2


def test_an_annotation_counts_the_break(client, provider):
    provider.script(Raw(TWO_MESSAGES))
    asked = {"model": "openai-responses/m", "messages": [{"role": "user", "content": "When?"}]}

    with client.chat.completions.stream(**asked) as stream:
        completions = stream.get_final_completion(), client.chat.completions.create(**asked)

    for answer in (completion.choices[0].message for completion in completions):
        cited = answer.annotations[0].url_citation
        assert answer.content[cited.start_index : cited.end_index] == "nine"


@pytest.mark.parametrize("kind", [Chat, Messages])
def test_a_recovered_sentence_gets_no_break(serve, provider, kind):
    alias = '[models.m]\ntargets = ["openai-responses/a", "openai-responses/b"]\nrecover = true'
    rest = Continuing(Answer("It leaves at nine."))
    provider.script(
        Raw(sse(*message(0, "final_answer", "It leaves at ni")[:2])),
        lambda request: Raw(sse(*message(0, "final_answer", rest(request).text), END)),
    )

    with closing(kind(serve(provider.sections() + alias))) as client:
        assert client.stream("m").finish().text == "It leaves at nine."
