"""On every route, one key's models and stored answers are closed to another key and its tokens."""

import pytest

from tests.agents.support import ANSWERS, ASKS, QUESTION, ToolServer, agent
from tests.auth.support import ASK
from tests.formats.support import THINKS_AND_CALLS, bare, post
from tests.support.servers import KEYS
from tests.support.wires import Answer

SECRETS = KEYS | {"RED": "red-key", "BLUE": "blue-key"}
TEAMS = """
[models.premium]
targets = ["gemini/m"]
[keys.red]
key_env = "RED"
[keys.blue]
key_env = "BLUE"
models = ["anthropic/m", "ollama/*"]
agents = ["helper"]
"""
CHAT = {"id": "chat-1", "messages": [{"role": "user", "parts": [{"type": "text", "text": "Hi"}]}]}
BODIES = {
    "/v1/stream": {"prompt": "Hi"},
    "/v1/streams": {"prompt": "Hi"},
    "/v1/complete": {"prompt": "Hi"},
    "/v1/chat/completions": {"messages": [QUESTION]},
    "/v1/responses": {"input": "Hi"},
    "/v1/messages": {"messages": [QUESTION], "max_tokens": 100},
    "/v1/messages/count_tokens": {"messages": [QUESTION]},
    "/v1/ai-sdk/chat": CHAT,
}


@pytest.fixture(params=["memory", "redis"])
def pairs(request, serve, provider, cleanup, holding, page):
    """Red and blue as keys, and as tokens of one subject. On Redis each has its own replica."""
    in_memory = request.param == "memory"
    tool = cleanup.enter_context(ToolServer()).section("needs_approval = true")
    toml = provider.sections() + tool + agent() + agent("private") + TEAMS
    store = {} if in_memory else {"GATEWAY__STREAMS__STORE": request.getfixturevalue("redis").url}
    here = serve(toml, **SECRETS, **store)
    there = here if in_memory else serve(toml, **SECRETS, **store)
    keys = holding(here, "red-key"), holding(there, "blue-key")
    grant = {"subject": "user-1", "models": ["anthropic/m", "ollama/*"], "agents": ["helper"]}
    return [keys, tuple(page(key, **grant) for key in keys)]


def test_models_and_agents(pairs, provider):
    for _, blue in pairs:
        assert [m["id"] for m in blue.get("/v1/models").json()["data"]] == ["anthropic/m", "helper"]
        for name in "premium", "gemini/m", "anthropic/m2", "private":
            assert blue.get(f"/v1/models/{name}").status_code == 404
            for path, body in BODIES.items():
                assert blue.post(path, json=body | {"model": name}).status_code == 403, path
    assert provider.requests == []


def test_a_token_is_minted_with_no_more_than_its_key_has(pairs):
    (_, blue), _ = pairs

    for grant in {"models": ["premium"]}, {"models": ["anthropic/*"]}, {"agents": ["*"]}:
        assert blue.post("/v1/tokens", json=grant).status_code == 403


def test_a_stream_and_its_state(pairs):
    for red, blue in pairs:
        path = "/v1/streams/" + red.post("/v1/streams", json=ASK).json()["id"]

        for method, route in ("GET", path), ("GET", f"{path}/state"), ("DELETE", path):
            assert red.request(method, route).is_success
            assert blue.request(method, route).status_code == 403


def test_responses(pairs):
    for red, blue in pairs:
        ask = {"model": "anthropic/m", "input": "Hi"}
        made = red.post("/v1/responses", json=ask).json()
        path, item = f"/v1/responses/{made['id']}", {"id": made["output"][0]["id"]}
        uses = [
            ("GET", path, None),
            ("GET", f"{path}?stream=true", None),
            ("POST", f"{path}/cancel", None),
            ("POST", "/v1/responses", ask | {"previous_response_id": made["id"]}),
            ("POST", "/v1/responses", ask | {"input": [QUESTION, item, QUESTION]}),
        ]

        for method, route, body in uses:
            statuses = [c.request(method, route, json=body).status_code for c in (red, blue)]
            assert statuses == [200, 404], route


def test_chat_ids(pairs):
    for red, blue in pairs:
        red.post("/v1/ai-sdk/chat", json=CHAT | {"model": "anthropic/m"}).raise_for_status()

        resumed = [client.get("/v1/ai-sdk/chat/chat-1/stream") for client in (red, blue)]

        assert [response.status_code for response in resumed] == [200, 204]


def test_kept_thinking(pairs, provider):
    for red, blue in pairs:
        provider.script(THINKS_AND_CALLS, Answer("Mild."))
        post(red, QUESTION)

        for client in red, blue:
            post(client, QUESTION, *bare())

        signed = [THINKS_AND_CALLS.signature.encode() in r.raw for r in provider.requests[-2:]]
        assert signed == [True, False]


def test_approvals(pairs, provider):
    for red, blue in pairs:
        provider.script(ASKS, ANSWERS)
        history = [QUESTION, *red.ending(agent="helper", messages=[QUESTION])["messages"]]
        approving = {"messages": history, "approvals": [{"callId": "call_1", "approved": True}]}

        endings = [client.ending(agent="helper", **approving) for client in (blue, red)]

        assert [ending.get("code") for ending in endings] == ["invalid_request", None]
