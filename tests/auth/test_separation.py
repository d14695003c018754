"""On every route, all that is stored for one key or one end user is closed to any other."""

import httpx
import pytest

from tests.agents.support import ANSWERS, ASKS, QUESTION, ToolServer, agent
from tests.auth.support import ASK
from tests.formats.support import THINKS_AND_CALLS, bare, post
from tests.support.client import Client
from tests.support.servers import KEYS
from tests.support.wires import Answer

SECRETS = KEYS | {"RED": "red-key", "BLUE": "blue-key"}
TEAMS = """
[models.premium]
targets = ["gemini/m"]
[keys.red]
key_env = "RED"
subject_header = "x-user"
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


class NamedInBody(Client):
    """Names its user as each format does, and in the query of a request that has no body."""

    def __init__(self, url, user):
        super().__init__(url, "red-key")
        self._user = user

    def build_request(self, method, url, *, json=None, params=None, **options):
        if json is None:
            url = httpx.URL(url).copy_add_param("user", self._user)
        elif url == "/v1/messages":
            json = json | {"metadata": {"user_id": self._user}}
        else:
            json = json | {"user": self._user}
        return super().build_request(method, url, json=json, **options)


class NamedInQuery(NamedInBody):
    def build_request(self, method, url, *, params=None, **options):
        url = httpx.URL(url).copy_add_param("user", self._user)
        return Client.build_request(self, method, url, **options)


@pytest.fixture(params=["memory", "default", "redis"])
def gateways(request, serve, provider, cleanup):
    """Two gateways. Only on Redis are they different replicas."""
    tool = cleanup.enter_context(ToolServer()).section("needs_approval = true")
    toml = provider.sections() + tool + agent() + agent("private") + TEAMS
    if request.param == "redis":
        store = request.getfixturevalue("redis").url
        return [serve(toml, **SECRETS, GATEWAY__STREAMS__STORE=store) for _ in range(2)]
    store = {"GATEWAY__STREAMS__STORE": "memory"} if request.param == "memory" else {}
    return [serve(toml, **SECRETS, **store)] * 2


@pytest.fixture
def teams(gateways, holding, page):
    """Red and blue as keys, and as tokens of one subject."""
    keys = holding(gateways[0], "red-key"), holding(gateways[1], "blue-key")
    grant = {"subject": "user-1", "models": ["anthropic/m", "ollama/*"], "agents": ["helper"]}
    return [keys, tuple(page(key, **grant) for key in keys)]


@pytest.fixture
def pairs(teams, gateways, holding, page, cleanup):
    """Owners and strangers: the two teams, and two users of one key who are named in each way."""

    def by_header(gateway, user):
        client = holding(gateway, "red-key")
        client.headers["x-user"] = user
        return client

    def by_token(gateway, user):
        grant = {"models": ["anthropic/m"], "agents": ["helper"], "subject": user}
        return page(holding(gateway, "red-key"), **grant)

    ways = [
        lambda gateway, user: cleanup.enter_context(NamedInBody(gateway.url, user)),
        lambda gateway, user: cleanup.enter_context(NamedInQuery(gateway.url, user)),
        by_header,
        by_token,
    ]
    here, there = gateways
    return teams + [(way(here, f"ann{n}"), way(there, f"bob{n}")) for n, way in enumerate(ways)]


def test_models_and_agents(teams, provider):
    for _, blue in teams:
        assert [m["id"] for m in blue.get("/v1/models").json()["data"]] == ["anthropic/m", "helper"]
        for name in "premium", "gemini/m", "anthropic/m2", "private":
            assert blue.get(f"/v1/models/{name}").status_code == 404
            for path, body in BODIES.items():
                assert blue.post(path, json=body | {"model": name}).status_code == 403, path
    assert provider.requests == []


def test_a_token_is_minted_with_no_more_than_its_key_has(teams):
    (_, blue), _ = teams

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


def test_a_chat_id_that_both_use(pairs, provider):
    for red, blue in pairs:
        provider.script(Answer("Red's."), Answer("Blue's."))
        for client in red, blue:
            client.post("/v1/ai-sdk/chat", json=CHAT | {"model": "anthropic/m"}).raise_for_status()

        blue.delete("/v1/ai-sdk/chat/chat-1/stream")

        assert "Red's." in red.get("/v1/ai-sdk/chat/chat-1/stream").text
        assert "Blue's." in blue.get("/v1/ai-sdk/chat/chat-1/stream").text


def test_idempotency_keys(pairs):
    for red, blue in pairs:
        for path in BODIES.keys() - {"/v1/messages/count_tokens"}:
            ask = {"json": BODIES[path] | {"model": "anthropic/m"}}
            ask["headers"] = {"idempotency-key": "the-same-for-both"}

            ids = [c.post(path, **ask).headers["x-stream-id"] for c in (red, blue, red)]

            assert ids[0] == ids[2] != ids[1], path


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
