"""What Bedrock is sent."""

import json

import pytest

from tests.providers.bodies import (
    FULL,
    FUNCTION,
    LOOP,
    OSLO,
    PDF,
    PNG,
    RESULT,
    SCHEMA,
    SYSTEM,
    TOOLS,
    USER,
    body,
    body_and_warnings,
    with_media,
)


def test_bedrock(adapter):
    closed = SCHEMA | {"additionalProperties": False}
    schema = {
        "jsonSchema": {"name": "response", "schema": json.dumps(closed, separators=(",", ":"))}
    }
    assert body(adapter("bedrock"), "us.anthropic.claude-x", **FULL, stop=["END"]) == {
        "system": [{"text": SYSTEM}],
        "messages": [
            {
                "role": "user",
                "content": [
                    {"text": "Here?"},
                    {"image": {"format": "png", "source": {"bytes": PNG}}},
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"text": "Looking."},
                    {"toolUse": {"toolUseId": "a1", "name": "weather", "input": OSLO}},
                    {"toolUse": {"toolUseId": "b2", "name": "weather", "input": {}}},
                ],
            },
            {
                "role": "user",
                "content": [
                    {"toolResult": {"toolUseId": "a1", "content": [{"text": RESULT}]}},
                    {
                        "toolResult": {
                            "toolUseId": "b2",
                            "content": [{"text": "no city"}],
                            "status": "error",
                        }
                    },
                ],
            },
        ],
        "toolConfig": {"tools": [{"toolSpec": FUNCTION | {"inputSchema": {"json": SCHEMA}}}]},
        "inferenceConfig": {
            "maxTokens": 500,
            "stopSequences": ["END"],
        },
        "outputConfig": {"textFormat": {"type": "json_schema", "structure": schema}},
        "additionalModelRequestFields": {
            "thinking": {"type": "adaptive", "display": "summarized"},
            "output_config": {"effort": "high"},
        },
    }


@pytest.mark.parametrize("fields", [{"tools": TOOLS, "toolChoice": "none"}, {}])
def test_bedrock_without_tools_after_a_tool_was_used(adapter, fields):
    claude, other = (
        body(adapter("bedrock"), model, messages=[USER, *LOOP], **fields)
        for model in ("anthropic.claude-x", "meta.llama-x")
    )

    assert claude["toolConfig"]["tools"][0]["toolSpec"]["name"] == "weather"
    assert claude["additionalModelRequestFields"] == {"tool_choice": {"type": "none"}}
    assert list(other) == ["messages"]
    assert other["messages"][2]["content"][0] == {"text": f"weather returned: {RESULT}"}


@pytest.mark.parametrize(
    ("model", "following", "messages"),
    [
        ("anthropic.claude-x", [USER], 3),
        ("anthropic.claude-x", with_media("application/pdf", data=PDF), 5),
        ("anthropic.claude-x", [USER, *with_media("application/pdf", data=PDF) * 2], 5),
        ("us.writer.palmyra-x", [USER], 5),
    ],
)
def test_bedrock_parts_results_from_what_is_refused_beside_them(
    adapter, model, following, messages
):
    sent = body(adapter("bedrock"), model, messages=[USER, *LOOP, *following], tools=TOOLS)

    assert len(sent["messages"]) == messages


def test_writer_on_bedrock_is_told_of_a_failure_in_words(adapter):
    sent = body(adapter("bedrock"), "writer.palmyra-x", messages=[USER, *LOOP], tools=TOOLS)

    assert sent["messages"][2]["content"][1] == {
        "toolResult": {"toolUseId": "b2", "content": [{"text": "Error: no city"}]}
    }


@pytest.mark.parametrize(
    ("model", "kept"),
    [("moonshot.kimi-x", True), ("us.moonshotai.kimi-x", True), ("anthropic.claude-x", False)],
)
def test_kimi_on_bedrock_gets_its_own_ids_back(adapter, model, kept):
    call_id = "functions.weather:0"
    turn = {"role": "assistant", "toolCalls": [{"id": call_id, "name": "weather"}]}
    history = [USER, turn, {"role": "tool", "callId": call_id}]

    sent = body(adapter("bedrock"), model, messages=history, tools=TOOLS)

    assert json.dumps(sent).count(call_id) == (2 if kept else 0)


def test_nova_is_sent_no_cache_marker_among_its_tools_and_says_so(adapter):
    tools = [{"name": "weather", "cache": True}]

    sent, warnings = body_and_warnings(adapter("bedrock"), "amazon.nova-pro-v1:0", tools=tools)

    assert ([list(tool) for tool in sent["toolConfig"]["tools"]], warnings) == (
        [["toolSpec"]],
        ["cache"],
    )
