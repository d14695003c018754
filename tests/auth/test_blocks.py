"""Seals, and what a browser token's history may carry without one."""

import json

import pytest

from tests.support.artifacts import drew, searched
from tests.support.provider import Raw
from tests.support.servers import KEYS
from tests.support.wires import WIRES, Answer, Call, chat, sse

USER = {"role": "user", "content": "Hi"}
RESULT = {"role": "tool", "callId": "call_1", "content": "ok"}
CLAIMS = [("Hills.", "https://a.example/")]
SEALED = {
    "anthropic": searched("anthropic", CLAIMS),
    "openai-responses": searched("openai-responses", CLAIMS),
    "openai-chat": drew("openai-chat"),
    "gemini": drew("gemini"),
    "bedrock": searched("bedrock", CLAIMS),
}


@pytest.mark.parametrize("wire", SEALED)
def test_a_token_can_send_a_sealed_turn_only_as_it_came(keyed, page, provider, wire):
    browser, model = page(keyed, models=[f"{wire}/m"]), f"{wire}/m"
    provider.script(Raw(SEALED[wire]), Answer("Fine."))
    turn = browser.ending(model=model)["message"]
    blocks = turn["blocks"]

    for client in browser, keyed:
        assert client.ending(model=model, messages=[USER, turn, USER])["type"] == "done"
    assert provider.request(1).body == provider.request(2).body
    for change in (
        {"data": blocks["data"] + " "},
        {"origin": blocks["origin"] + "0"},
        {"seal": "é"},
        {"seal": None},
    ):
        history = [USER, turn | {"blocks": blocks | change}, USER]
        assert browser.refusal(model=model, messages=history)[:2] == (403, "forbidden")


def test_a_seal_holds_on_a_replica_with_the_same_secret_only(keyed, serve, page, provider):
    provider.script(Raw(SEALED["anthropic"]), Answer("Fine."))
    request = {"model": "anthropic/m"}
    request["messages"] = [USER, keyed.ending(**request)["message"], USER]
    replica = serve(provider.sections(), **KEYS)
    stranger = serve(provider.sections(), **KEYS | {"GATEWAY_TOKEN_SECRET": "other" * 8})

    assert page(replica).ending(**request)["type"] == "done"
    assert page(stranger).refusal(**request)[0] == 403


def with_field(value, field):
    """`value` with the field in each of its objects but a call's input."""
    if isinstance(value, list):
        return [with_field(item, field) for item in value]
    if not isinstance(value, dict):
        return value
    inner = {k: v if k in ("input", "args") else with_field(v, field) for k, v in value.items()}
    return inner | field


@pytest.mark.parametrize("wire", WIRES)
def test_an_ordinary_turn_gains_no_field_from_a_token(keyed, page, provider, wire):
    browser, model = page(keyed, models=[f"{wire}/m"]), f"{wire}/m"
    provider.script(Answer("Well.", "Hmm.", [Call("call_1", "f", '{"a":{"b":1}}')]), Answer("Ok."))
    turn = browser.ending(model=model)["message"]
    request = {"model": model, "messages": [USER, turn, RESULT], "tools": [{"name": "f"}]}
    keyed.ending(**request)
    blocks, smuggled = json.loads(turn["blocks"]["data"]), {"cache_control": {"ttl": "1h"}}
    if wire in ("gemini", "bedrock", "ollama"):  # there a block's own keys are its kind
        blocks = [{k: with_field(v, smuggled) for k, v in block.items()} for block in blocks]
    else:
        blocks = with_field(blocks, smuggled)
    turn["blocks"]["data"] = json.dumps(blocks)

    assert browser.ending(**request)["type"] == "done"
    assert provider.request(2).body == provider.request(1).body


def test_an_unsealed_citation_loses_its_file(keyed, page, provider):
    provider.script(Answer("Well.", "Hmm."))
    turn = keyed.ending(model="anthropic/m")["message"]
    citation = {"type": "char_location", "document_index": 0}
    text = {"type": "text", "text": "Well.", "citations": [citation | {"file_id": "file_1"}]}
    turn["blocks"]["data"] = json.dumps([text])

    page(keyed).ending(model="anthropic/m", messages=[USER, turn, USER])

    assert provider.request(1).body["messages"][1]["content"] == [text | {"citations": [citation]}]


def test_a_calls_extras_keep_only_a_signature_unless_they_are_sealed(keyed, page, provider):
    browser, model = page(keyed, models=["openai-chat/m"]), "openai-chat/m"
    signed = {"extra_content": {"google": {"thought_signature": "s"}}}
    call = {"id": "call_1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    body = sse(chat({"tool_calls": [call | signed | {"vendor": "v"}]}, "tool_calls"))
    provider.script(Raw(body), Answer("Ok."))
    turn = browser.ending(model=model)["message"]

    for sent_back in turn, turn | {"blocks": None}:
        browser.ending(model=model, messages=[USER, sent_back, RESULT])

    sent = [request.body["messages"][1]["tool_calls"] for request in provider.requests[1:]]
    assert sent == [[call | signed | {"vendor": "v"}], [call | signed]]
