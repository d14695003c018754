"""A turn with searches or files, sent back to its own provider and to others."""

import json

import pytest

from tests.providers.bodies import USER, holds
from tests.support.artifacts import (
    CITING_WIRES,
    DRAWING_WIRES,
    PNG,
    drew,
    gemini_body,
    responses_message,
    searched,
)
from tests.support.provider import Raw
from tests.support.wires import WIRES, Answer

CLAIMS = [("Hills.", "https://a.example/")]
NOVA = "bedrock/amazon.nova-2-lite-v1:0"


def turn_from(gateway, provider, model, body):
    provider.script(Raw(body), Answer("Fine."))
    return gateway.ending(model=model)["message"]


def sent_with(gateway, provider, model, turn, **request):
    ending = gateway.ending(model=model, messages=[USER, turn, USER], **request)
    assert ending["type"] == "done"
    return provider.requests[-1].body


@pytest.mark.parametrize(
    ("wire", "model", "needed"),
    [
        ("anthropic", "anthropic/m", [{"encrypted_content": "secret"}, {"encrypted_index": "i"}]),
        ("openai-responses", "openai-responses/m", [{"type": "web_search_call", "id": "ws_1"}]),
        ("gemini", "gemini/m", ["toolCall", "toolResponse"]),
        ("bedrock", NOVA, ["server_tool_use", "[HIDDEN]", "citationsContent"]),
    ],
)
def test_a_search_goes_back_to_its_own_provider_whole(gateway, provider, wire, model, needed):
    turn = turn_from(gateway, provider, model, searched(wire, CLAIMS))

    sent = sent_with(gateway, provider, model, turn, providerTools=["web_search"])

    assert [fragment for fragment in needed if not holds(sent, fragment)] == []


def test_bedrock_is_sent_no_use_of_a_tool_in_a_request_without_tools(gateway, provider):
    turn = turn_from(gateway, provider, NOVA, searched("bedrock", CLAIMS))

    said = sent_with(gateway, provider, NOVA, turn)["messages"][1]["content"]

    assert [list(block) for block in said] == [["citationsContent"]]


@pytest.mark.parametrize("wire", CITING_WIRES)
def test_a_search_goes_to_any_other_provider_as_its_text(gateway, provider, wire):
    turn = turn_from(gateway, provider, f"{wire}/m", searched(wire, CLAIMS))
    plain = {"role": "assistant", "content": "Hills."}

    for other in (f"{each}/m" for each in WIRES if each != wire):
        assert sent_with(gateway, provider, other, turn) == sent_with(
            gateway, provider, other, plain
        )


@pytest.mark.parametrize("wire", DRAWING_WIRES)
def test_an_image_reaches_every_provider_once(gateway, provider, wire):
    turn = turn_from(gateway, provider, f"{wire}/m", drew(wire))

    for other in WIRES:
        sent = sent_with(gateway, provider, f"{other}/m", turn)
        turns = sent.get("messages") or sent.get("input") or sent["contents"]
        (role,) = (each["role"] for each in turns if PNG in json.dumps(each))
        assert role == ("model" if wire == other == "gemini" else "user")
        assert (holds(sent, "Here."), holds(sent, "gateway_file")) == (True, False)


@pytest.mark.parametrize(
    "message", ["this model does not support image input", "image exceeds 5 MB maximum"]
)
def test_an_image_that_the_next_model_refuses_is_only_named(gateway, provider, message):
    turn = turn_from(gateway, provider, "gemini/m", drew("gemini"))
    refusal = Raw({"error": {"message": message}}, 400)
    provider.script(lambda sent: refusal if PNG.encode() in sent.raw else Answer("Fine."))
    own = {"role": "user", "content": [{"type": "image", "mediaType": "image/png", "data": PNG}]}

    done = gateway.ending(model="ollama/m", messages=[USER, turn, USER])
    with_the_users = gateway.ending(model="ollama/m", messages=[USER, turn, own])

    assert (done["type"], [w["field"] for w in done["warnings"]]) == ("done", ["messages"])
    assert with_the_users["code"] == "invalid_request"


def test_openai_is_not_sent_the_image_call_that_an_older_history_holds(gateway, provider):
    model = "openai-responses/m"
    turn = turn_from(gateway, provider, model, drew("openai-responses"))
    message = responses_message("Here.")
    reasoning = {"type": "reasoning", "id": "rs_1", "encrypted_content": "e"}
    call = {"type": "image_generation_call", "id": "ig_1", "result": PNG}
    turn["blocks"]["data"] = json.dumps([reasoning, call, message])

    _, said, shown = sent_with(gateway, provider, model, turn)["input"]

    assert (said | {"id": "msg_1"}, "id" in said) == (message, False)
    assert shown["content"][1]["image_url"] == f"data:image/png;base64,{PNG}"


def test_a_file_that_few_providers_read_is_named_with_a_warning(gateway, provider):
    speech = {"inlineData": {"mimeType": "audio/L16;rate=24000", "data": PNG}}
    turn = turn_from(gateway, provider, "gemini/m", gemini_body([speech]))

    done = gateway.ending(model="anthropic/m", messages=[USER, turn, USER])

    sent = provider.requests[-1].body
    assert (holds(sent, "audio/L16"), holds(sent, PNG)) == (True, False)
    assert [warning["field"] for warning in done["warnings"]] == ["messages"]
