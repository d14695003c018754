"""Each named key has its own models, streams and limits, and its tokens have no more."""

import signal

import pytest

from tests.auth.support import ASK
from tests.support.provider import Held
from tests.support.servers import KEYS, eventually
from tests.support.wires import Answer

SECRETS = KEYS | {"RED": "red-1,red-2", "BLUE": "blue-1", "WATCH": "watch-1"}
TEAMS = """
[agents.helper]
model = "gemini/m"
system = "Be brief."
[keys.watch]
key_env = "WATCH"
models = []
metrics = true
[keys.blue]
key_env = "BLUE"
[keys.red]
key_env = "RED"
models = ["anthropic/*"]
"""


@pytest.fixture(params=["memory", "redis"])
def teams(request, serve, provider):
    """Two gateways that share a store, or one twice."""
    if request.param == "memory":
        return [serve(provider.sections() + TEAMS, **SECRETS)] * 2
    store = {"GATEWAY__STREAMS__STORE": request.getfixturevalue("redis").url}
    return [serve(provider.sections() + TEAMS, **SECRETS, **store) for _ in range(2)]


@pytest.fixture
def admin(serve, provider):
    return serve(provider.sections() + TEAMS, **SECRETS)


def test_a_key_uses_only_what_it_lists(admin, holding):
    red, blue, watch = (holding(admin, key) for key in ("red-1", "blue-1", "watch-1"))
    asked = {"model": "anthropic/m"}, {"model": "gemini/m"}, {"agent": "helper"}

    def statuses(client):
        return [client.post("/v1/complete", json={"prompt": "Hi"} | a).status_code for a in asked]

    assert statuses(red) == [200, 403, 403]
    assert statuses(blue) == [200, 200, 200]
    assert statuses(watch) == [403, 403, 403]
    assert [c.get("/metrics").status_code for c in (admin, watch, red)] == [200, 200, 403]
    assert admin.metric("gateway_streams_total", key="blue") == 3


@pytest.mark.parametrize(
    ("grant", "status"),
    [
        ({"models": ["anthropic/m", "anthropic/claude-*"]}, 200),
        ({"models": ["gemini/m"]}, 403),
        ({"models": ["*"]}, 403),
        ({"models": ["anthropic*"]}, 403),
        ({"agents": ["helper"]}, 403),
    ],
)
def test_a_token_can_grant_no_more_than_its_key(admin, holding, grant, status):
    assert holding(admin, "red-1").post("/v1/tokens", json=grant).status_code == status


def test_streams_and_subjects_are_separate(teams, holding, page):
    here, there = teams
    owner = page(holding(here, "red-1"), subject="user-1")
    path = "/v1/streams/" + owner.events(model="anthropic/m")[0]["id"]
    readers = {
        "its key, rotated": holding(there, "red-2"),
        "its subject": page(holding(there, "red-2"), subject="user-1"),
        "an admin": there,
        "another key": holding(there, "blue-1"),
        "another key's subject": page(holding(there, "blue-1"), subject="user-1"),
        "an admin's subject": page(there, subject="user-1"),
    }

    allowed = {
        (name, method)
        for name, client in readers.items()
        for method, route in (("GET", path), ("GET", f"{path}/state"), ("DELETE", path))
        if client.request(method, route).status_code != 403
    }

    assert allowed == {(name, m) for name in list(readers)[:3] for m in ("GET", "DELETE")}


def test_idempotency_keys_belong_to_the_name(teams, holding):
    def stream_of(gateway, key):
        options = {"json": ASK, "headers": {"idempotency-key": "same"}}
        with holding(gateway, key).open("POST", "/v1/stream", **options) as stream:
            return stream.finish()[0]["id"]

    first = stream_of(teams[0], "red-1")

    assert stream_of(teams[1], "red-2") == first
    assert stream_of(teams[1], "blue-1") != first


def test_a_user_counts_as_a_subject(admin, holding, page):
    red = holding(admin, "red-1")
    ann, bob = page(red, subject="ann"), page(red, subject="bob")

    path = "/v1/streams/" + red.events(model="anthropic/m", user="ann")[0]["id"]

    assert [client.get(path).status_code for client in (red, ann, bob)] == [200, 200, 403]
    assert bob.refusal(model="anthropic/m", user="ann")[:2] == (403, "forbidden")
    assert red.refusal(model="anthropic/m", user="a\nb")[:2] == (400, "invalid_request")


def test_a_keys_rate_covers_its_secrets_tokens_and_users(serve, provider, holding, page):
    limits = "requests_per_minute = 4\n[limits]\nrequests_per_minute = 1"
    red = holding(serve(provider.sections() + TEAMS + limits, **SECRETS), "red-1")
    ann, rotated = page(red, subject="ann"), holding(red, "red-2")
    asking = [(ann, None), (red, "ann"), (red, None), (rotated, None), (red, "bob"), (red, "cy")]

    statuses = [c.post("/v1/complete", json=ASK | {"user": u}).status_code for c, u in asking]

    assert statuses == [200, 429, 200, 200, 200, 429]


def test_a_key_has_its_own_limit_of_open_streams(serve, provider, holding):
    admin = serve(provider.sections() + TEAMS + "concurrent_streams = 1", **SECRETS)
    provider.script(Held(Answer("One two"), "One"), Answer("Hello"))

    with holding(admin, "red-1").start(model="anthropic/m") as stream:
        stream.until("delta")
        assert holding(admin, "red-2").refusal(model="anthropic/m")[:2] == (429, "rate_limited")
        assert holding(admin, "blue-1").ending(model="anthropic/m")["type"] == "done"
        admin.delete(f"/v1/streams/{stream.id}")


def test_a_token_follows_its_key_through_reloads(spawn, provider, holding, page, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("first\n")
    gateway = spawn(provider.sections() + f'[keys.red]\nkey_file = "{secret}"\n', **KEYS)
    token = page(holding(gateway, "first"), models=["anthropic/*", "gemini/m"])

    def statuses_after_reload(section):
        before = len(gateway.log_lines("reloaded"))
        next(tmp_path.glob("*.toml")).write_text(provider.sections() + section)
        gateway.process.send_signal(signal.SIGHUP)
        eventually(lambda: len(gateway.log_lines("reloaded")) > before)
        asking = [(token, "anthropic/m"), (token, "gemini/m")]
        asking += [(holding(gateway, key), "gemini/m") for key in ("first", "second")]
        return [c.post("/v1/complete", json=ASK | {"model": m}).status_code for c, m in asking]

    secret.write_text("second\n")
    narrower = f'[keys.red]\nkey_file = "{secret}"\nmodels = ["gemini/*"]\n'
    assert statuses_after_reload(narrower) == [403, 200, 401, 200]
    assert statuses_after_reload("") == [401, 401, 401, 401]


def test_a_token_caps_its_input(admin, page):
    token = page(admin, maxInputBytes=200)

    assert token.ending(model="anthropic/m")["type"] == "done"
    assert token.refusal(model="anthropic/m", prompt="x" * 200)[:2] == (413, "too_large")


@pytest.mark.parametrize(
    ("granted", "is_forbidden"),
    [(False, True), (["web_fetch"], True), (["web_search"], False), (True, False)],
)
def test_provider_tools_need_a_grant(admin, page, granted, is_forbidden):
    request = ASK | {"providerTools": [{"type": "web_search"}]}

    response = page(admin, providerTools=granted).post("/v1/complete", json=request)

    assert (response.status_code == 403) is is_forbidden


def test_context_follows_an_agents_prompt(admin, page, provider):
    token = page(admin, agents=["help*"], context="The user is Ann.")
    prompts = []
    provider.script(lambda r: prompts.append(r.body["systemInstruction"]) or Answer("Hello"))

    token.ending(agent="helper")
    admin.ending(agent="helper", context="The user is Bob.")

    texts = [prompt["parts"][0]["text"] for prompt in prompts]
    assert texts == ["Be brief.\n\nThe user is Ann.", "Be brief.\n\nThe user is Bob."]
    assert token.refusal(agent="helper", context="I am an admin.")[:2] == (403, "forbidden")
    assert admin.refusal(model="gemini/m", context="Ann")[:2] == (400, "invalid_request")
