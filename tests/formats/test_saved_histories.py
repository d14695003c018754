"""Histories as compaction, trimming and a change of model leave them, on every route and wire."""

import json
import typing

import pytest
from openai.types.beta.beta_response_input_item_param import BetaResponseInputItemParam

from tests.support.provider import Raw
from tests.support.wires import WIRES, Answer

PICTURE = "data:image/png;base64,aW1hZ2U="


def user(text):
    return {"role": "user", "content": text}


class Chat:
    path, key = "/v1/chat/completions", "messages"

    @staticmethod
    def call(*ids):
        calls = [{"id": each, "function": {"name": "f", "arguments": "{}"}} for each in ids]
        return [{"role": "assistant", "tool_calls": calls}]

    @staticmethod
    def picture(data):
        return [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}]

    @staticmethod
    def result(call_id, text):
        return {"role": "tool", "tool_call_id": call_id, "content": text}


class Responses:
    path, key = "/v1/responses", "input"

    @staticmethod
    def call(*ids):
        return [{"type": "function_call", "call_id": each, "name": "f"} for each in ids]

    @staticmethod
    def picture(data):
        return [{"type": "input_image", "image_url": f"data:image/png;base64,{data}"}]

    @staticmethod
    def result(call_id, text):
        return {"type": "function_call_output", "call_id": call_id, "output": text}


class Messages:
    path, key = "/v1/messages", "messages"

    @staticmethod
    def call(*ids):
        uses = [{"type": "tool_use", "id": each, "name": "f", "input": {}} for each in ids]
        return [{"role": "assistant", "content": uses}]

    @staticmethod
    def picture(data):
        source = {"type": "base64", "media_type": "image/png", "data": data}
        return [{"type": "image", "source": source}]

    @staticmethod
    def result(call_id, text):
        return user([{"type": "tool_result", "tool_use_id": call_id, "content": text}])


def ask(gateway, route, history, model="anthropic/m", **fields):
    """The answer's warnings, as one text."""
    response = gateway.post(route.path, json={"model": model, route.key: history, **fields})
    assert response.status_code == 200, response.text
    return " ".join(warning["message"] for warning in response.json().get("warnings", ()))


@pytest.mark.parametrize("route", [Chat, Responses, Messages])
def test_a_broken_tool_loop_is_repaired_with_a_warning(gateway, provider, route):
    call, result = route.call, route.result
    histories = [
        ([*call("a1"), user("Go on")], "a call without its result", "not available"),
        (call("a1"), "a call without its result", "not available"),
        ([result("gone", "rain")], "a result without its call", "rain"),
        ([result(None, "rain")], "a result without its call", "rain"),
        ([*call("a1"), result("a1", "sun"), result("a1", "rain")], "without its call", "rain"),
        ([*call("a1", "a1"), result("a1", "sun"), result("a1", "rain")], "id of its own", "rain"),
        ([*call(""), result("", "rain")], "id of its own", "rain"),
        ([*call("a1"), user("Hurry"), result("a1", "rain")], "", "rain"),
    ]

    for wire in WIRES:  # The provider rejects a history whose calls and results differ.
        for history, warning, text in histories:
            assert warning in ask(gateway, route, [user("Hi"), *history], f"{wire}/m")
            assert text in provider.requests[-1].raw.decode(), (wire, history)


@pytest.mark.parametrize("route", [Chat, Responses, Messages])
def test_a_blank_message_after_a_result_is_left_out(gateway, provider, route):
    history = [user("Hi"), *route.call("a1"), route.result("a1", "rain")]

    ask(gateway, route, history)
    ask(gateway, route, [*history, user(" ")])

    assert provider.requests[1].body == provider.requests[0].body


@pytest.mark.parametrize("route", [Chat, Responses, Messages])
@pytest.mark.parametrize("wire", ["openai-chat", "openai-responses"])
def test_two_messages_of_the_assistant_do_not_run_together(gateway, provider, route, wire):
    said = [{"role": "assistant", "content": text} for text in ("Let me think.", "At nine.")]

    ask(gateway, route, [user("Hi"), *said, user("Thanks")], f"{wire}/m")

    sent = provider.requests[0].raw.decode()
    assert "Let me think." in sent
    assert "At nine." in sent
    assert "think.At" not in sent


def test_an_old_picture_is_left_out_for_a_model_without_vision(gateway, provider):
    def reply(request):
        rejection = Raw({"error": {"message": "unknown variant `image_url`"}}, 400)
        return rejection if b"image_url" in request.raw else Answer("At nine.")

    provider.script(reply)
    shown = user([{"type": "image_url", "image_url": {"url": PICTURE}}])
    later = [shown, {"role": "assistant", "content": "A pier."}, user("When?")]

    assert "an earlier image" in ask(gateway, Chat, later, "openai-chat/m")
    new = gateway.post(Chat.path, json={"model": "openai-chat/m", "messages": [shown]})
    assert new.status_code == 400


def with_old_pictures(route, data):
    """A picture from the user, and another from a tool."""
    picture = route.picture(data)
    return [user(picture), *route.call("a1"), route.result("a1", picture)]


def unless_it_has_a_picture(message, status=400):
    rejection = Raw({"error": {"message": message}}, status)
    return lambda request: rejection if b"aW1hZ2U=" in request.raw else Answer("At nine.")


@pytest.mark.parametrize("route", [Chat, Responses, Messages])
def test_old_pictures_are_left_out_on_every_wire(gateway, provider, route):
    provider.script(unless_it_has_a_picture("This model takes no image."))
    history = with_old_pictures(route, "aW1hZ2U=")

    for wire in WIRES:
        assert "an earlier image" in ask(gateway, route, history, f"{wire}/m")
        new = gateway.post(route.path, json={"model": f"{wire}/m", route.key: history[:1]})
        assert new.status_code == 400


def test_hosts_reject_a_picture_in_other_words_too(gateway, provider):
    """These messages are written from memory of Groq, Z.ai, OpenRouter and llama.cpp."""
    for status, message in [
        (400, "messages[0].content must be a string"),
        (400, "messages.content.type is invalid, allowed values: ['text']"),
        (404, "No endpoints found that support image input"),
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
    ]:
        provider.script(unless_it_has_a_picture(message, status))
        history = with_old_pictures(Chat, "aW1hZ2U=")
        assert "an earlier image" in ask(gateway, Chat, history, "openai-chat/m")


@pytest.mark.parametrize("route", [Chat, Responses, Messages])
def test_an_empty_picture_is_refused_only_when_it_is_new(gateway, provider, route):
    history = with_old_pictures(route, "")

    for wire in WIRES:
        assert "cannot be read" in ask(gateway, route, history, f"{wire}/m")
        sent = provider.requests[-1].raw
        assert sent.count(b"could not be sent") == 2
    new = gateway.post(route.path, json={"model": "anthropic/m", route.key: history[:1]})
    assert new.status_code == 400


def test_an_old_file_that_openai_stored_is_left_out(gateway):
    for route, part in [
        (Chat, {"type": "file", "file": {"file_id": "file-1"}}),
        (Responses, {"type": "input_file", "file_id": "file-1"}),
    ]:
        history = [user([part]), {"role": "assistant", "content": "A pier."}, user("When?")]
        assert "cannot be read" in ask(gateway, route, history)


def test_claude_is_sent_the_calls_of_another_model_in_a_form_that_it_takes(gateway, provider):
    def exchange(name, **result):
        use = {"type": "tool_use", "id": "f:0", "name": name, "input": {}}
        answer = {"type": "tool_result", "tool_use_id": "f:0", **result}
        return {"role": "assistant", "content": [use]}, user([answer])

    history = [user("Hi"), *exchange("fs.read", is_error=True), *exchange("", content="rain")]
    ask(gateway, Messages, history)
    ask(gateway, Messages, [*history, *exchange("f")])

    earlier, later = (request.body["messages"] for request in provider.requests)
    first, failure, second, result = (message["content"][0] for message in earlier[1:])
    assert first["id"] == failure["tool_use_id"] != second["id"] == result["tool_use_id"]
    assert (first["name"], second["name"], failure["content"]) == ("fs_read", "unnamed", "(empty)")
    assert later[: len(earlier)] == earlier


@pytest.mark.parametrize("wire", ["ollama", "bedrock"])
def test_an_old_file_that_the_wire_cannot_carry_is_only_named(gateway, provider, wire):
    linked = user([{"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}])
    history = [linked, {"role": "assistant", "content": "A pier."}, user("When?")]

    assert "an earlier image" in ask(gateway, Chat, history, f"{wire}/m")
    assert b"image/png was here" in provider.requests[0].raw


def test_no_type_of_item_ends_a_conversation(gateway):
    hints = (typing.get_type_hints(each) for each in typing.get_args(BetaResponseInputItemParam))
    kinds = {kind for each in hints for kind in typing.get_args(each["type"]) if type(kind) is str}
    kinds -= {"message"}
    assert {"agent_message", "compaction", "shell_call"} < kinds

    left_out = {
        kind
        for kind in kinds
        if "left out: an item"
        in ask(gateway, Responses, [user("Hi"), {"type": kind}, user("Go on")])
    }

    assert left_out == {"compaction"}  # Only OpenAI can decrypt its summary.


def test_the_uses_of_built_in_tools_are_told_as_calls(gateway, provider):
    items = [
        {"type": "local_shell_call", "call_id": "c1", "action": {"command": ["ls"]}},
        {"type": "local_shell_call_output", "id": "c1", "output": "pier.txt"},
        {"type": "agent_message", "author": "/a", "recipient": "/b", "content": "Hurry."},
    ]

    assert ask(gateway, Responses, [user("Hi"), *items], "openai-chat/m") == ""

    _, turn, result, message = provider.requests[0].body["messages"]
    function = turn["tool_calls"][0]["function"]
    assert function["name"] == "local_shell"
    assert json.loads(function["arguments"]) == {"action": {"command": ["ls"]}}
    assert result["content"] == "pier.txt"
    assert message == user("Message from /a to /b:\nHurry.")
