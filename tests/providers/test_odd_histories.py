"""Whatever a client has saved, each wire's request keeps that wire's rules."""

import json
import random
import re
from itertools import pairwise

import pytest

from tests.providers.bodies import PNG, USER, body
from tests.support.wires import WIRES, Answer, Call

NAMES = ["harbour.times", "harbour_times", "f<|channel|>x", "long " * 60, "9"]
IDS = ["call_1", "functions.f:0", "x" * 90, "a b"]
IMAGE = {"type": "image", "mediaType": "image/png", "data": PNG, "filename": "a.png"}
NOTES = {"type": "file", "mediaType": "application/json", "data": "e30=", "cache": True}
MODELS = {"anthropic": "claude-sonnet-4-5", "bedrock": "us.anthropic.claude-sonnet-4-5"}


def odd_history(rng):
    messages = []
    for _ in range(rng.randrange(8)):
        role = rng.choice(["system", "user", "assistant"])
        parts = [[], [IMAGE], [NOTES]] if role == "user" else []
        messages.append({"role": role, "content": rng.choice(["", " \n", "Words. ", *parts])})
        if role == "assistant" and (ids := rng.sample(IDS, rng.randrange(3))):
            messages[-1]["toolCalls"] = [{"id": one, "name": rng.choice(NAMES)} for one in ids]
            for one in reversed(ids):
                result = {
                    "content": rng.choice(["", " ", "9", [IMAGE]]),
                    "isError": rng.random() < 0.3,
                }
                messages.append({"role": "tool", "callId": one, **result})
    return [
        *messages,
        rng.choice(
            [USER, {"role": "assistant", "content": "Well, "}, {"role": "system", "content": "Go."}]
        ),
    ]


def values(node, *keys):
    if isinstance(node, dict):
        yield from (node[key] for key in keys if key in node)
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from values(child, *keys)


@pytest.mark.parametrize("wire", WIRES)
def test_any_history_keeps_the_wires_rules(adapter, wire):
    provider, rng = adapter(wire), random.Random(1)
    for _ in range(200):
        history = odd_history(rng)
        fields = {
            "messages": history,
            "tools": [{"name": name} for name in NAMES[:2]],
            "cache": True,
        }
        sent = body(provider, MODELS.get(wire, "m"), **fields)

        turns = sent.get("messages") or sent.get("contents") or sent["input"]
        roles = [turn.get("role") for turn in turns if turn.get("role") != "system"]
        assert roles[0] == "user"
        assert all(text.strip() for text in values(turns, "text"))
        assert len(list(values(sent, "cache_control", "cachePoint"))) <= 4
        call_ids = list(values(turns, "id", "tool_use_id", "tool_call_id", "call_id", "toolUseId"))
        assert all(call_ids.count(one) == 2 and len(one) <= 64 for one in call_ids)
        assert len(set(values(sent.get("tools") or sent["toolConfig"], "name"))) == 2
        if wire not in ("gemini", "ollama"):
            assert all(re.fullmatch(r"[\w-]{1,128}", name) for name in values(sent, "name"))
        if wire in ("anthropic", "bedrock", "openai-chat"):
            assert all(one != other or one == "tool" for one, other in pairwise(roles))
        if wire in MODELS and roles[-1] == "assistant":
            assert not [*values(turns[-1], "text")][-1].endswith(" ")
        assert json.dumps(sent).count(PNG) == json.dumps(history).count(PNG)
        assert sent == body(provider, MODELS.get(wire, "m"), **fields)


def test_a_dotted_tool_comes_back_under_its_own_name(gateway, provider):
    provider.script(
        lambda sent: Answer(
            "", calls=[Call(id="c1", name=sent.body["tools"][0]["name"], arguments="{}")]
        )
    )

    done = gateway.ending(model="anthropic/m", tools=[{"name": "harbour.times"}])

    assert provider.request().body["tools"][0]["name"] == "harbour_times"
    assert done["message"]["toolCalls"][0]["name"] == "harbour.times"
