"""What Gemini and Vertex are sent."""

import pytest

from tests.providers.bodies import (
    FULL,
    FUNCTION,
    LOOP,
    OSLO,
    PNG,
    RESULT,
    SCHEMA,
    SYSTEM,
    USER,
    body,
)
from tests.support.provider import Raw
from tests.support.wires import sse


def test_gemini(adapter):
    unsigned = {"thoughtSignature": "skip_thought_signature_validator"}
    assert body(adapter("gemini"), **FULL, stop=["END"]) == {
        "systemInstruction": {"parts": [{"text": SYSTEM}]},
        "contents": [
            {
                "role": "user",
                "parts": [
                    {"text": "Here?"},
                    {"inlineData": {"mimeType": "image/png", "data": PNG}},
                ],
            },
            {
                "role": "model",
                "parts": [
                    {"text": "Looking."},
                    {"functionCall": {"id": "a1", "name": "weather", "args": OSLO}} | unsigned,
                    {"functionCall": {"id": "b2", "name": "weather", "args": {}}},
                ],
            },
            {
                "role": "user",
                "parts": [
                    {
                        "functionResponse": {
                            "id": "a1",
                            "name": "weather",
                            "response": {"output": RESULT},
                        }
                    },
                    {
                        "functionResponse": {
                            "id": "b2",
                            "name": "weather",
                            "response": {"error": "no city"},
                        }
                    },
                ],
            },
        ],
        "tools": [{"functionDeclarations": [FUNCTION | {"parametersJsonSchema": SCHEMA}]}],
        "toolConfig": {"functionCallingConfig": {"mode": "AUTO"}},
        "generationConfig": {
            "maxOutputTokens": 500,
            "temperature": 0,
            "topP": 0.5,
            "stopSequences": ["END"],
            "thinkingConfig": {"includeThoughts": True, "thinkingLevel": "HIGH"},
            "responseMimeType": "application/json",
            "responseJsonSchema": SCHEMA,
        },
    }


def test_gemini_gets_results_in_a_turn_of_their_own(adapter):
    sent = body(adapter("gemini"), messages=[USER, *LOOP, USER, USER])

    assert [(turn["role"], [*map(list, turn["parts"])]) for turn in sent["contents"][2:]] == [
        ("user", [["functionResponse"]] * 2),
        ("user", [["text"]] * 2),
    ]


@pytest.mark.parametrize("signed", [{}, {"thoughtSignature": "c2ln"}])
def test_geminis_first_call_goes_back_signed_whichever_model_made_it(gateway, provider, signed):
    call = {"functionCall": {"name": "weather", "args": {}}}
    candidate = {"content": {"parts": [call | signed, call]}, "finishReason": "STOP"}
    provider.script(Raw(sse({"candidates": [candidate]})))
    turn = gateway.ending(model="gemini/old")["message"]
    results = [{"role": "tool", "callId": made["id"]} for made in turn["toolCalls"]]

    gateway.events(model="gemini/new", messages=[USER, turn, *results])

    first = call | (signed or {"thoughtSignature": "skip_thought_signature_validator"})
    assert provider.requests[1].body["contents"][1]["parts"] == [first, call]


@pytest.mark.parametrize(
    ("settings", "prefix"),
    [
        ({}, "https://generativelanguage.googleapis.com/v1beta"),
        ({"dialect": "vertex"}, "https://aiplatform.googleapis.com/v1/publishers/google"),
        (
            {"project": "p1", "region": "europe-west4"},
            "https://europe-west4-aiplatform.googleapis.com/v1"
            "/projects/p1/locations/europe-west4/publishers/google",
        ),
    ],
)
def test_gemini_and_vertex_addresses(adapter, settings, prefix):
    gemini = adapter("gemini", {"KEY": "k"}, api_key_env="KEY", **settings)

    assert gemini.url("models/g") == f"{prefix}/models/g:streamGenerateContent?alt=sse"
