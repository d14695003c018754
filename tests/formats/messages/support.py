"""Fixtures in Anthropic's format. They are written, not recorded."""

import json
import re

from tests.support.provider import Raw
from tests.support.wires import Call, sse

USER = {"role": "user", "content": "Hi"}
WEATHER = {
    "name": "weather",
    "input_schema": {"type": "object", "properties": {"city": {"type": "string"}}},
}
OSLO = Call("call_1", "weather", '{"city": "Oslo"}')
ROME = Call("call_2", "weather", '{"city": "Rome"}')
SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 3}

_GRAMMAR = re.compile(
    r"message_start( content_block_start( content_block_delta)* content_block_stop)*"
    r" message_delta message_stop"
)


def post(gateway, model, **fields):
    body = {"model": model, "max_tokens": 4096, "messages": [USER]} | fields
    return gateway.post("/v1/messages", json=body)


def events_of(response):
    frames = [frame.split("\n") for frame in response.text.split("\n\n")[:-1]]
    events = [json.loads(data.removeprefix("data: ")) for _, data in frames]
    assert [name for name, _ in frames] == [f"event: {event['type']}" for event in events]
    return events


def is_well_formed(events):
    return bool(_GRAMMAR.fullmatch(" ".join(event["type"] for event in events)))


def arguments_in(events):
    return [e["delta"]["partial_json"] for e in events if "partial_json" in e.get("delta", ())]


def content_of(message):
    return [block.to_dict(exclude_none=True) for block in message.content]


def going_on(message):
    """The history for the step after `message`."""
    calls = [block for block in message.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": c.id, "content": "rain"} for c in calls]
    turn = {"role": "assistant", "content": content_of(message)}
    return [USER, turn, {"role": "user", "content": results or "Go on"}]


def from_claude(*blocks, **ending):
    """A stream of these content blocks, in the pieces that Anthropic sends them in."""
    events = [{"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 9}}}]
    for index, block in enumerate(blocks):
        start, deltas = dict(block), []
        for citation in start.pop("citations", ()):
            deltas.append({"type": "citations_delta", "citation": citation})
        for key in start.keys() & {"text", "thinking"}:
            deltas.append({"type": f"{key}_delta", key: block[key]})
            start[key] = ""
        if "signature" in block:
            deltas.append({"type": "signature_delta", "signature": start.pop("signature")})
        if "input" in block:
            arguments, start["input"] = json.dumps(block["input"]), {}
            for piece in arguments[:4], arguments[4:]:
                deltas.append({"type": "input_json_delta", "partial_json": piece})
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        events.append({"type": "content_block_stop", "index": index})
    delta = {"stop_reason": "end_turn"} | ending
    events.append({"type": "message_delta", "delta": delta, "usage": {"output_tokens": 5}})
    return Raw(sse(*events, {"type": "message_stop"}))
