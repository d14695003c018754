"""Histories as applications really save them."""

import pytest

from tests.formats.chat_completions.support import QUESTION, ask, every_wire, results


def called(arguments="{}", **fields):
    call = {"id": "call_1", "function": {"name": "weather", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call], **fields}


@pytest.mark.parametrize(
    ("arguments", "sent"),
    [
        ('{"city": "Os', {"INVALID_JSON": '{"city": "Os'}),
        ("[1]", {"INVALID_JSON": "[1]"}),
        (" ", {}),
        ({"city": "Oslo"}, {"city": "Oslo"}),
    ],
)
def test_any_arguments_go_back_as_an_object(client, provider, arguments, sent):
    ask(client, messages=[QUESTION, called(arguments), results()[0]])

    assert provider.request().body["messages"][1]["content"][0]["input"] == sent


@every_wire
def test_an_image_in_a_result_and_empty_messages_go_through(client, provider, wire):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGVsbG8h"}}
    empty = [{"role": role, "content": None} for role in ("system", "user", "assistant")]

    ask(client, f"{wire}/m", [*empty, QUESTION, called(), results()[0] | {"content": [image]}])

    assert "aGVsbG8h" in provider.request().raw.decode()


def test_a_clients_reasoning_goes_back_as_it_came(client, provider):
    ask(client, "openai-chat/kimi-k2.5", [QUESTION, called(reasoning_content="Hm."), results()[0]])

    assert provider.request().body["messages"][1]["reasoning_content"] == "Hm."
