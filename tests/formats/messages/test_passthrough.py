"""What the gateway changes in a Messages request reaches Claude, and the rest goes as written."""

import base64
import json

import pytest

from gateway.formats.messages.decoder import Decoder
from gateway.model.errors import GatewayError
from gateway.model.messages import UserMessage
from gateway.model.request import Request, dump_request, load_request, parse
from gateway.model.rewriting import rewrite_text
from gateway.providers.anthropic.adapter import AnthropicAdapter
from gateway.providers.anthropic.settings import AnthropicSettings

MODEL = "claude-sonnet-4-5"
CLAUDE = AnthropicAdapter("p", AnthropicSettings(type="anthropic"))


def text(words, **more):
    return {"type": "text", "text": words, **more}


def turn(role, *blocks):
    return {"role": role, "content": list(blocks)}


def thinking(words):
    return {"type": "thinking", "thinking": words, "signature": "c2lnbmVk"}


def decoded(*messages, **fields):
    decoder = Decoder({"model": "p/m", "max_tokens": 4096, "messages": list(messages), **fields})
    request = parse(Request, decoder.unified())
    return request.model_copy(update={"passthrough": decoder.passthrough(request, ["a-beta"])})


def sent(request, prefill=""):
    return CLAUDE.body(CLAUDE.draft(request, MODEL, CLAUDE.profile(MODEL), prefill))


QUESTION = turn("user", text("Hi", new_key=1), {"type": "container_upload", "file_id": "f"})
ANSWER = turn("assistant", thinking("Hm."), text("Hello."))


def test_a_changed_message_is_rebuilt_and_the_others_go_as_written():
    request = decoded(QUESTION, ANSWER, turn("user", text("Oslo?", new_key=2)))
    changed = [*request.messages[:2], UserMessage(role="user", content="Rome?")]

    body = sent(request.model_copy(update={"messages": changed}))

    assert body["messages"] == [QUESTION, ANSWER, turn("user", text("Rome?"))]


def test_a_prefill_is_added_and_turns_thinking_off():
    request = decoded(QUESTION, thinking={"type": "enabled", "budget_tokens": 2048})

    body = sent(request, prefill="It leaves at ")

    assert body["messages"] == [QUESTION, turn("assistant", text("It leaves at"))]
    assert body["thinking"] == {"type": "disabled"}


def test_a_request_turns_into_json_and_back_with_its_passthrough():
    request = decoded(QUESTION, ANSWER, QUESTION, system="Be brief.", speed="fast")

    stored = json.loads(json.dumps(dump_request(request)))

    assert load_request(stored) == request
    assert sent(load_request(stored)) == sent(request)
    with pytest.raises(GatewayError, match=r"^passthrough"):
        parse(Request, stored)


def test_rewritten_text_is_gone_from_all_that_claude_is_sent():
    secret = "ann@example.com"
    use = {"type": "tool_use", "id": "a1", "name": "f", "input": {"to": secret}}
    found = {"type": "mcp_tool_result", "tool_use_id": "m1", "content": [text(secret)]}
    file = {
        "type": "base64",
        "media_type": "text/plain",
        "data": base64.b64encode(secret.encode()).decode(),
    }
    request = decoded(
        QUESTION,
        ANSWER,
        turn("user", {"type": "document", "source": file}),
        turn("assistant", thinking(secret), text("One.")),
        turn("user", text("Two?")),
        turn("assistant", text("ann@exa"), text("mple.com")),
        turn("user", text("Three?")),
        turn("assistant", found, text("Four.")),
        turn("user", text(secret)),
        turn("assistant", use),
        turn("user", {"type": "tool_result", "tool_use_id": "a1", "content": secret}),
        system=secret,
        tools=[{"name": "f", "description": secret, "input_examples": [{"to": secret}]}],
        compaction={"instructions": secret},
    )

    rewritten = rewrite_text(request, lambda words: words.replace(secret, "[redacted]"))

    body = sent(rewritten)
    for kept in json.dumps(body), json.dumps(dump_request(rewritten)):
        assert "ann@" not in kept
        assert file["data"] not in kept
    assert body["messages"][:2] == [QUESTION, ANSWER]
    assert len(body["messages"]) == 11
    assert rewrite_text(request, lambda words: words) is request


@pytest.mark.parametrize(
    ("user_id", "subject"),
    [
        ('{"device_id":"d1","account_uuid":"","session_id":"s1"}', "d1"),
        ('{"device_id":"d1","account_uuid":"u1","session_id":"s1"}', "u1"),
        (f"user_{'d' * 64}_account__session_s1", "d" * 64),
        ("ann", "ann"),
    ],
)
def test_claude_codes_user_is_the_same_in_every_conversation(user_id, subject):
    posted = {"model": "p/m", "messages": [QUESTION], "metadata": {"user_id": user_id}}

    assert Decoder(posted).user_id == subject
