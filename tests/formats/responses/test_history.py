"""Each way in which clients send a turn back, and its signed thinking with it."""

import json

import openai
import pytest

from tests.formats.responses.support import (
    CALLS,
    NOTHING_KEPT,
    QUESTION,
    RESULTS,
    THINKS_AND_CALLS,
    WEATHER,
    ask,
    assembled,
    closed_items,
    events_of,
    every_wire,
    parsed,
    post,
)
from tests.support.provider import Held, Raw
from tests.support.servers import KEYS
from tests.support.wires import Answer, Call, sse

SIGNED_TEXT = {"content": {"parts": [{"text": "Yes.", "thoughtSignature": "c2lnbmVk"}]}}
THINKS_UNSEEN = Raw(sse({"candidates": [SIGNED_TEXT | {"finishReason": "STOP"}]}))
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
PAUSES = Raw(
    sse(
        {"type": "message_start", "message": {"usage": {"input_tokens": 1}}},
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "text", "text": "So"},
        },
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": SEARCH},
        {"type": "content_block_stop", "index": 1},
        {"type": "message_delta", "delta": {"stop_reason": "pause_turn"}},
        {"type": "message_stop"},
    )
)


def sent_last(provider):
    return provider.requests[-1].raw.decode()


def references(response):
    return [{"type": "item_reference", "id": item.id} for item in response.output]


@every_wire
def test_encrypted_content_alone_carries_a_turn(serve, sdk, provider, wire):
    gateway = serve(provider.sections() + NOTHING_KEPT)
    client, model = sdk(gateway), f"{wire}/m"
    provider.script(THINKS_AND_CALLS)
    as_they_closed = closed_items(events_of(gateway, model=model, tools=[WEATHER]))

    for items in as_they_closed, assembled(client, model).output, ask(client, model).output:
        ask(client, model, [QUESTION, *items, *RESULTS], tools=[WEATHER])
        assert THINKS_AND_CALLS.proof(wire) in sent_last(provider)


def test_a_turn_without_calls_keeps_its_signature(client, provider):
    answer = provider.script(Answer("Yes.", "Hmm."))

    ask(client, items=[QUESTION, *assembled(client).output, QUESTION])

    assert answer.signature in sent_last(provider)


@pytest.mark.parametrize("reasoning", [{"effort": "low"}, {"summary": "auto"}])
def test_thinking_that_is_never_shown_is_carried_if_it_was_asked_for(client, provider, reasoning):
    provider.script(THINKS_UNSEEN)
    first = assembled(client, "gemini/m", reasoning=reasoning)

    ask(client, "gemini/m", [QUESTION, *first.output, QUESTION])

    assert "c2lnbmVk" in sent_last(provider)


@pytest.mark.parametrize("by_item", [False, True])
def test_a_stored_response_keeps_thinking_that_no_item_shows(client, provider, by_item):
    provider.script(THINKS_UNSEEN)
    first = assembled(client, "gemini/m")

    if by_item:
        ask(client, "gemini/m", [QUESTION, *references(first), QUESTION])
    else:
        ask(client, "gemini/m", previous_response_id=first.id)

    assert "c2lnbmVk" in sent_last(provider)
    assert [item.type for item in first.output] == ["message"]


def test_a_paused_turn_goes_back_with_the_search_that_it_began(gateway, provider):
    provider.script(PAUSES)
    items = closed_items(parsed(post(gateway, stream=True, store=False)))

    post(gateway, input=[QUESTION, *items], store=False)

    assert provider.request(1).body["messages"][-1]["content"][-1] == SEARCH


def test_a_pause_and_what_follows_it_each_keep_their_blocks(client, provider):
    provider.script(PAUSES, THINKS_AND_CALLS, Answer("Rome."))
    second = ask(client, items=[], previous_response_id=ask(client).id)

    ask(client, items=RESULTS, previous_response_id=second.id)

    assert SEARCH["id"] in sent_last(provider)
    assert THINKS_AND_CALLS.signature in sent_last(provider)


def test_an_item_cannot_be_referred_to_twice(client):
    with pytest.raises(openai.BadRequestError, match="twice"):
        ask(client, items=[QUESTION, *references(ask(client)) * 2])


def test_edited_text_is_not_undone_by_the_blocks(client, provider):
    provider.script(Answer("Yes.", "Hmm."))
    reasoning, _ = ask(client).output

    ask(client, items=[QUESTION, reasoning, {"role": "assistant", "content": "No."}, QUESTION])

    assert "No." in sent_last(provider)
    assert "Yes." not in sent_last(provider)


@pytest.mark.parametrize("content", ["gAAAAABo-from-openai", "gw1.not base64 é", "gw1.WzFd"])
def test_encrypted_content_that_is_not_ours_is_ignored(client, content):
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": content}
    turn = [reasoning, {"role": "assistant", "content": "No."}]

    assert ask(client, items=[QUESTION, *turn, QUESTION]).status == "completed"


def test_calls_with_only_their_call_id_go_back_signed(client, provider):
    provider.script(THINKS_AND_CALLS)
    assembled(client)
    calls = [
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments}
        for c in CALLS
    ]

    ask(client, items=[QUESTION, *calls, *RESULTS])

    assert THINKS_AND_CALLS.signature in sent_last(provider)


def test_references_stand_for_their_items(client, provider):
    provider.script(THINKS_AND_CALLS)
    first = assembled(client)
    ask(client, items=[QUESTION, *first.output, *RESULTS])

    ask(client, items=[QUESTION, *references(first), *RESULTS])

    assert provider.request(2).body == provider.request(1).body


def test_a_response_that_broke_off_can_be_referred_to(client, gateway, provider):
    provider.script(Held(Answer("It is mild"), "It").cut(), Answer("Yes."))
    (item,) = events_of(gateway)[-1]["response"]["output"]

    ask(client, items=[QUESTION, {"id": item["id"]}, QUESTION])

    assert provider.request(1).body["messages"][1]["role"] == "assistant"


def test_previous_response_id_brings_the_whole_conversation_but_its_instructions(client, provider):
    provider.script(THINKS_AND_CALLS, Answer("Rome."), Answer("Welcome."))
    first = assembled(client, instructions="Be brief.")
    second = ask(client, items=RESULTS, previous_response_id=first.id)

    ask(client, items="Thanks.", previous_response_id=second.id)

    for said in QUESTION["content"], THINKS_AND_CALLS.signature, "mild", "Rome.", "Thanks.":
        assert said in sent_last(provider)
    assert "Be brief." not in sent_last(provider)


@pytest.mark.parametrize("why", ["not stored", "turned off", "someone else's"])
def test_a_reference_that_is_gone_is_an_error_that_names_store(serve, sdk, provider, why):
    gateway = serve(provider.sections() + NOTHING_KEPT * (why == "turned off"), **KEYS)
    token = gateway.post("/v1/tokens", json={"models": ["anthropic/m"]}).json()["token"]
    page = sdk(gateway, token)
    maker = (
        sdk(gateway, KEYS["GATEWAY_API_KEYS"].split(",")[0]) if why == "someone else's" else page
    )
    first = ask(maker, store=why != "not stored")

    for field, request in {
        "previous_response_id": {"previous_response_id": first.id},
        "input[1].id": {"items": [QUESTION, *references(first), QUESTION]},
    }.items():
        with pytest.raises(openai.NotFoundError, match="store: false") as raised:
            ask(page, **request)
        assert raised.value.param == field
    assert len(provider.requests) == 1


def test_another_stored_value_is_no_response(gateway):
    first = post(gateway, input="Hello").json()

    assert post(gateway, previous_response_id=f"entry/{first['id']}").status_code == 404


def test_what_a_request_refers_to_counts_towards_its_size(serve, provider):
    gateway = serve(provider.sections() + "[limits]\nmax_request_bytes = 4000")
    first = post(gateway, input="x" * 3900).json()

    assert post(gateway, previous_response_id=first["id"]).status_code == 413


def test_codex_runs_a_loop_with_its_own_kinds_of_tool(gateway, provider):
    found = {"type": "function", "name": "found", "defer_loading": True}
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}
    request = {
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "client_metadata": {"x-codex-installation-id": "1"},
        "prompt_cache_key": "thread",
        "tools": [
            {"type": "custom", "name": "apply_patch", "description": "Edit.", "format": grammar},
            {"type": "namespace", "name": "mcp__sky__", "description": "", "tools": [WEATHER]},
            {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}},
            {"type": "web_search", "external_web_access": False},
        ],
    }
    calls = [
        Call("call_1", "apply_patch", json.dumps({"input": "*** Begin\n"})),
        Call("call_2", "mcp__sky__weather", '{"city":"Oslo"}'),
        Call("call_3", "tool_search", '{"query":"more"}'),
    ]
    answer = provider.script(Answer("", "All three.", calls), Answer("Done."))
    results = [
        {"type": "custom_tool_call_output", "call_id": "call_1", "output": "patched"},
        {"type": "function_call_output", "call_id": "call_2", "output": "mild"},
        {
            "type": "tool_search_output",
            "call_id": "call_3",
            "execution": "client",
            "tools": [found],
        },
    ]

    _, patch, look, search = items = closed_items(events_of(gateway, **request))
    second = events_of(gateway, input=[QUESTION, *items, *results], **request)[-1]["response"]

    assert (patch["type"], patch["input"]) == ("custom_tool_call", "*** Begin\n")
    assert (look["namespace"], look["name"]) == ("mcp__sky__", "weather")
    assert (search["type"], search["arguments"]) == ("tool_search_call", {"query": "more"})
    assert [warning["field"] for warning in second["warnings"]] == ["tools"]
    tools = provider.request(1).body["tools"]
    assert [tool["name"] for tool in tools] == [*(call.name for call in calls), "found"]
    assert "start: PATCH" in tools[0]["description"]
    assert answer.signature in sent_last(provider)
