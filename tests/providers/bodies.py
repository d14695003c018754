"""Requests to build a provider's body from, and ways to look at it."""

import json

from gateway.model.request import Request, parse

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
PNG, PDF = "aW1hZ2U=", "JVBERg=="
USER = {"role": "user", "content": "Hi"}
TOOLS = [{"name": "weather", "description": "Look it up", "parameters": SCHEMA}]
LOOP = [
    {
        "role": "assistant",
        "content": "Looking.",
        "toolCalls": [
            {"id": "a1", "name": "weather", "input": {"city": "Oslo"}},
            {"id": "b2", "name": "weather", "input": {}},
        ],
    },
    {"role": "tool", "callId": "b2", "content": "no city", "isError": True},
    {"role": "tool", "callId": "a1", "content": {"c": 3}},
]
FULL = {
    "system": "Be brief.",
    "messages": [
        {"role": "system", "content": "Be kind."},
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Here?"},
                {"type": "image", "mediaType": "image/png", "data": PNG},
            ],
        },
        *LOOP,
    ],
    "tools": TOOLS,
    "toolChoice": "auto",
    "reasoning": {"effort": "high"},
    "maxTokens": 500,
    "temperature": 0,
    "topP": 0.5,
    "responseSchema": SCHEMA,
}
SYSTEM, OSLO, RESULT = "Be brief.\n\nBe kind.", {"city": "Oslo"}, '{"c":3}'
FUNCTION = {"name": "weather", "description": "Look it up"}


def body(adapter, model="m", **fields):
    return body_and_warnings(adapter, model, **fields)[0]


def body_and_warnings(adapter, model="m", **fields):
    """The warnings are given by their fields."""
    request = parse(Request, {"model": "p/m", "messages": [USER]} | fields)
    draft = adapter.draft(request, model, adapter.profile(model))
    return adapter.body(draft), [warning["field"] for warning in draft.warnings]


def with_media(media_type, **source):
    return [{"role": "user", "content": [{"type": "file", "mediaType": media_type, **source}]}]


def holds(sent, fragment):
    return json.dumps(fragment)[1:-1] in json.dumps(sent)
