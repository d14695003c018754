"""Keys, and what a browser token cannot gain by this route."""

import pytest

from tests.formats.messages.support import OSLO, SEARCH, USER, WEATHER, going_on, post
from tests.support.client import Client
from tests.support.servers import API_KEY, KEYS, eventually
from tests.support.wires import Answer


@pytest.fixture
def keyed(serve, provider):
    return serve(provider.sections(), **KEYS)


@pytest.fixture
def token(keyed):
    grant = {"models": ["anthropic/m"], "maxTokens": 2000}
    return keyed.post("/v1/tokens", json=grant).json()["token"]


@pytest.fixture
def page(cleanup, keyed, token):
    return cleanup.enter_context(Client(keyed.url, token))


@pytest.mark.parametrize("version", ["2023-06-01", "2026-10-21"])
@pytest.mark.parametrize(
    ("header", "status"),
    [
        ({"x-api-key": API_KEY}, 200),
        ({"authorization": f"Bearer {API_KEY}"}, 200),
        ({"x-api-key": "wrong"}, 401),
    ],
)
def test_the_key_goes_in_either_header(keyed, header, status, version):
    with Client(keyed.url) as anyone:
        anyone.headers.update(header | {"anthropic-version": version})

        assert post(anyone, "anthropic/m").status_code == status


def test_a_token_sends_only_what_the_unified_request_holds(page, provider):
    page.headers["anthropic-beta"] = "fast-mode"
    tools = [WEATHER | {"allowed_callers": ["x"]}, SEARCH, {"type": "advisor_1", "name": "advisor"}]

    post(page, "anthropic/m", tools=tools, speed="fast", fallbacks=[{"model": "dearer"}])

    (sent,) = provider.requests
    assert "anthropic-beta" not in sent.headers
    assert sent.body == {
        "model": "m",
        "stream": True,
        "max_tokens": 2000,
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
        "tools": [WEATHER | {"eager_input_streaming": True}],
    }


def showing(source):
    return {"messages": [{"role": "user", "content": [{"type": "image", "source": source}]}]}


@pytest.mark.parametrize(
    "asked",
    [
        showing({"type": "file", "file_id": "file_1"}),
        showing({"type": "url", "url": "s3://bucket/a.png"}),
        {"mcp_servers": [{"type": "url", "url": "https://example.com"}]},
        {"container": "container_1"},
        {"provider_options": {"anthropic": {"body": {"speed": "fast"}}}},
        {"tools": [SEARCH], "tool_choice": {"type": "tool", "name": "web_search"}},
    ],
)
def test_a_token_is_refused_the_operators_resources(page, provider, asked):
    response = post(page, "anthropic/m", **asked)

    assert (response.status_code, response.json()["error"]["type"]) == (403, "permission_error")
    assert provider.requests == []


def test_a_tokens_tool_loop_keeps_its_thinking(ask, sdk, keyed, token, provider):
    answer = provider.script(Answer("Let me see.", "Look it up.", [OSLO]), Answer("Rain."))
    client = sdk(keyed, token)

    ask(client, "anthropic/m", messages=going_on(ask(client, "anthropic/m", tools=[WEATHER])))

    assert provider.requests[1].body["messages"][1]["content"][0]["signature"] == answer.signature


def test_no_json_can_pass_for_a_verbatim_request(page):
    assert page.refusal(model="anthropic/m", verbatim={"other_fields": {}})[0] == 400


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/messages/count_tokens"])
def test_a_model_that_is_not_granted(page, path):
    assert page.post(path, json={"model": "gemini/m", "messages": [USER]}).status_code == 403


def test_the_user_in_metadata_is_the_subject(serve, provider, tmp_path):
    gateway = serve(f'[usage]\npath = "{tmp_path}/usage.db"\n' + provider.sections(), **KEYS)

    post(gateway, "gemini/m", metadata={"user_id": "ada"})

    rows = eventually(lambda: gateway.get("/v1/usage?groupBy=subject").json()["data"])
    assert [row["subject"] for row in rows] == ["ada"]
