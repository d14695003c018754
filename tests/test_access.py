"""API keys, browser tokens, stream URLs, CORS, and the guard on a keyless gateway."""

import json

import jwt
import pytest

from gateway.access.rate import LocalWindow
from gateway.core.errors import GatewayError
from tests.support.client import Client
from tests.support.provider import Held
from tests.support.servers import API_KEY, KEYS, eventually
from tests.support.wires import WIRES, Answer, Call

APP = "https://app.example.com"
CORS = f'[server]\ncors_origins = ["{APP}"]\n'
ASK = {"model": "anthropic/m", "prompt": "Hi"}
USER = {"role": "user", "content": "Hi"}


@pytest.fixture
def keyed(serve, provider):
    return serve(provider.sections() + CORS, **KEYS)


@pytest.fixture
def holding(cleanup):
    """`holding(gateway, credential)` is a client with that credential."""
    return lambda gateway, credential=None: cleanup.enter_context(Client(gateway.url, credential))


@pytest.fixture
def page(holding):
    """`page(gateway, **grant)` is a client with a new token."""

    def mint(gateway, **grant):
        minted = gateway.post("/v1/tokens", json={"models": ["anthropic/m"]} | grant)
        return holding(gateway, minted.json()["token"])

    return mint


def token_of(client):
    return client.headers["authorization"].removeprefix("Bearer ")


def test_any_listed_key_works_and_no_other(serve, holding):
    gateway = serve(GATEWAY_API_KEYS="old-key, new-key,")

    keys = ["old-key", "new-key", "new-ke", "old-key, new-key", None]
    statuses = [holding(gateway, key).get("/v1/models").status_code for key in keys]

    assert statuses == [200, 200, 401, 401, 401]
    assert holding(gateway).get("/v1/models?token=old-key").status_code == 401
    assert (
        gateway.get("/v1/models", headers={"authorization": "Bearer é".encode()}).status_code == 401
    )


def test_only_the_public_routes_need_no_credential(keyed, holding, provider):
    nobody = holding(keyed)
    accept = {"accept": "text/event-stream"}

    for path in "/", "/client.js", "/openapi.json", "/healthz", "/readyz":
        assert nobody.get(path).status_code == 200
    for path in "/v1/models", "/metrics", "/v1/streams/s_x", "/v1/stream?model=a/b&prompt=Hi":
        assert nobody.get(path, headers=accept).status_code == 401
    for path in "/v1/stream", "/v1/streams", "/v1/complete", "/v1/tokens":
        assert nobody.post(path, json=ASK).headers["www-authenticate"] == "Bearer"
    assert nobody.delete("/v1/streams/s_x").status_code == 401
    assert provider.requests == []


def test_a_token_works_in_a_header_or_the_query(keyed, page, holding):
    browser = page(keyed)

    assert browser.ending(model="anthropic/m")["type"] == "done"
    with holding(keyed).open(
        "GET", "/v1/stream", params=ASK | {"token": token_of(browser)}
    ) as stream:
        assert stream.until("done")
    assert [model["id"] for model in browser.get("/v1/models").json()["data"]] == ["anthropic/m"]


def test_a_token_can_do_only_what_it_lists(keyed, page, provider):
    browser = page(keyed)
    options = {"anthropic": {"body": {"max_tokens": 99_999}}}

    assert browser.refusal(model="anthropic/other")[:2] == (403, "forbidden")
    assert browser.refusal(agent="any")[0] == 403
    assert browser.refusal(model="anthropic/m", providerOptions=options)[0] == 403
    assert browser.post("/v1/tokens", json={"models": ["anthropic/m"]}).status_code == 403
    assert browser.get("/metrics").status_code == 403
    assert provider.requests == []


def test_a_token_that_was_altered_is_refused(keyed, page, holding):
    claims = jwt.decode(token_of(page(keyed)), options={"verify_signature": False})

    for forged in jwt.encode(claims, None, "none"), jwt.encode(claims, "x" * 32, "HS256"):
        assert holding(keyed, forged).refusal(model="anthropic/m")[0] == 401


@pytest.mark.parametrize(
    ("grant", "complaint"),
    [
        ({"models": []}, "at least one"),
        ({"models": ["antropic/m"]}, "'anthropic'"),
        ({"agents": ["nobody"]}, "unknown agent"),
        ({"models": ["anthropic/m"], "ttlSeconds": 10**9}, "ttlSeconds"),
        ({"models": ["anthropic/m"], "subject": "a\r\nb"}, "subject: should be 1 to 256"),
        ({"models": ["anthropic/m"], "subject": ""}, "subject: should be 1 to 256"),
    ],
)
def test_a_bad_grant_is_refused(keyed, grant, complaint):
    assert complaint in keyed.post("/v1/tokens", json=grant).json()["error"]["message"]


def test_minting_without_a_secret_names_the_variable(serve):
    refused = serve(GATEWAY_API_KEYS=API_KEY).post("/v1/tokens", json={"models": ["sandbox/demo"]})

    assert "GATEWAY_TOKEN_SECRET" in refused.json()["error"]["message"]


def test_the_output_cap_is_both_default_and_limit(keyed, page, provider):
    browser = page(keyed, maxTokens=4000)

    for request in (
        {},
        {"maxTokens": 9000},
        {"maxTokens": 50},
        {"reasoning": {"budgetTokens": 9000}},
    ):
        browser.events(model="anthropic/m", **request)

    assert [request.body["max_tokens"] for request in provider.requests] == [4000, 4000, 50, 4000]
    assert provider.requests[-1].body["thinking"]["budget_tokens"] == 2000


@pytest.mark.parametrize(
    ("allowed", "source", "status"),
    [
        ("false", {"data": "AAAA"}, 200),
        ("false", {"url": "https://example.com/a.png"}, 403),
        ("true", {"url": "https://example.com/a.png"}, 200),
        ("true", {"url": "s3://private/a.png"}, 403),
    ],
)
def test_a_tokens_media_is_inline_unless_allowed(serve, provider, page, allowed, source, status):
    gateway = serve(f"{provider.sections()}[auth]\ntokens_may_use_urls = {allowed}", **KEYS)
    message = {"role": "user", "content": [{"type": "image", "mediaType": "image/png", **source}]}

    answer = page(gateway).post(
        "/v1/complete", json={"model": "anthropic/m", "messages": [message]}
    )

    assert answer.status_code == status


POINTERS = {
    "anthropic": [{"type": "document", "source": {"type": "file", "file_id": "file_1"}}],
    "openai-responses": [
        {"type": "item_reference", "id": "msg_1"},
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "input_file", "file_id": "f"}],
        },
    ],
    "openai-chat": [{"type": "detail", "detail": {"type": "reasoning.encrypted", "id": "rs_1"}}],
    "gemini": [{"text": "", "fileData": {"fileUri": "gs://private/a.pdf"}}],
    "bedrock": [{"document": {"source": {"s3Location": {"uri": "s3://private/a.pdf"}}}}],
    "ollama": [{"images": ["/etc/passwd"]}],
}


@pytest.mark.parametrize("wire", WIRES)
def test_a_token_can_return_its_blocks_but_not_point_them_elsewhere(keyed, page, provider, wire):
    browser, model = page(keyed, models=[f"{wire}/m"]), f"{wire}/m"
    provider.script(Answer("Well.", "Hmm.", [Call("call_1", "f")]), Answer("Done."))
    turn = browser.ending(model=model)["message"]
    history = [USER, turn, {"role": "tool", "callId": "call_1", "content": "ok"}]

    assert browser.ending(model=model, messages=history)["type"] == "done"
    for pointer in POINTERS[wire]:
        turn["blocks"]["data"] = json.dumps([pointer])
        status, _, message = browser.refusal(model=model, messages=history)
        assert (status, message.partition(":")[0]) == (403, "messages[1].blocks")


def test_a_subject_reads_its_own_streams_only(keyed, page):
    path = "/v1/streams/" + page(keyed, subject="ada").events(model="anthropic/m")[0]["id"]

    assert page(keyed, subject="ada").get(path).status_code == 200
    assert keyed.get(path).status_code == 200
    for stranger in page(keyed, subject="bob"), page(keyed):
        assert (stranger.get(path).status_code, stranger.delete(path).status_code) == (403, 403)


def test_an_expired_token_can_only_finish_what_it_started(keyed, page, provider):
    provider.script(Answer("Earlier."), Held(Answer("One two"), "One"))
    earlier = page(keyed, subject="ada").events(model="anthropic/m")[0]["id"]
    browser = page(keyed, subject="ada", ttlSeconds=2)
    with browser.start(model="anthropic/m") as stream:
        stream.until("delta")
    eventually(lambda: browser.get("/v1/models").status_code == 401)

    assert browser.refusal(model="anthropic/m")[0] == 401
    assert browser.get(f"/v1/streams/{earlier}").status_code == 401
    with browser.resume(stream.ids[-1]) as resumed:
        browser.delete(f"/v1/streams/{stream.id}")
        assert resumed.until("done")["finishReason"] == "cancelled"


def test_a_streams_url_reads_and_stops_that_stream_and_nothing_else(keyed, holding, provider):
    provider.script(Held(Answer("One two"), "One"))
    ours, other = (keyed.post("/v1/streams", json=ASK).json() for _ in range(2))
    holder, query = holding(keyed), ours["url"].partition("?")[2]

    for path in f"/v1/streams/{other['id']}", "/v1/models", "/metrics":
        assert holder.get(f"{path}?{query}").status_code == 403
    for path in "/v1/stream", "/v1/streams", "/v1/complete", "/v1/tokens":
        assert holder.post(f"{path}?{query}", json=ASK).status_code == 403
    with holder.open("GET", ours["url"]) as stream:
        assert holder.delete(ours["url"]).status_code == 204
        assert stream.until("done")["finishReason"] == "cancelled"


def test_limits_are_counted_for_each_subject(serve, provider, page):
    gateway = serve(provider.sections() + "[limits]\nrequests_per_minute = 1", **KEYS)

    browsers = [page(gateway, subject=subject) for subject in ("ada", "ada", "bob")]

    assert [b.post("/v1/complete", json=ASK).status_code for b in browsers] == [200, 429, 200]


def test_a_request_counts_for_a_minute_and_a_refused_one_not_at_all():
    window = LocalWindow(2)

    def wait_at(now, caller="ada"):
        try:
            window.spend(caller, now)
        except GatewayError as error:
            return error.retry_after_seconds
        return 0

    assert [wait_at(0), wait_at(5, "bob"), wait_at(10), wait_at(20)] == [0, 0, 0, 40]
    assert [wait_at(now) for now in (59, 60, 61, 500, 500, 500)] == [1, 0, 9, 0, 0, 60]


def test_cors_lets_listed_origins_resume_and_read_refusals(keyed, holding):
    nobody = holding(keyed)
    asking = {
        "access-control-request-method": "DELETE",
        "access-control-request-headers": "authorization, last-event-id",
    }

    allowed = nobody.options("/v1/streams/x", headers=asking | {"origin": APP})
    foreign = nobody.options("/v1/streams/x", headers=asking | {"origin": "https://evil.example"})
    refused = nobody.post("/v1/stream", headers={"origin": APP})

    assert "last-event-id" in allowed.headers["access-control-allow-headers"]
    assert "access-control-allow-origin" not in foreign.headers
    assert refused.headers["access-control-allow-origin"] == APP
    assert "Location" in refused.headers["access-control-expose-headers"]


NOT_LOCAL = [
    {"host": "rebound.example:8080"},
    {"host": "127.0.0.1.rebound.example"},
    {"host": "[::ffff:7f00:1]:8080"},
    {"forwarded": "for=192.0.2.1"},
    {"x-forwarded-proto": "https"},
]
CROSS_SITE = [
    {"origin": "https://evil.example"},
    {"origin": "null"},
    {"origin": "http://127.0.0.1:1", "sec-fetch-site": "same-site"},
    {"sec-fetch-site": "cross-site"},
    {"referer": "https://evil.example/page"},
]


def statuses(gateway, cases, path="/v1/stream"):
    return {gateway.get(path, params=ASK, headers=headers).status_code for headers in cases}


def test_no_web_page_can_spend_a_keyless_gateways_key(serve, provider):
    gateway = serve(provider.sections() + CORS)

    assert statuses(gateway, NOT_LOCAL + CROSS_SITE) == {403}
    assert provider.requests == []
    as_openai = gateway.post("/v1/chat/completions", headers=CROSS_SITE[0]).json()
    assert as_openai["error"]["type"] == "permission_error"
    assert statuses(gateway, NOT_LOCAL, "/readyz") == {200}
    welcome = [
        {"authorization": "Bearer anything"},
        {"host": "localhost:8080"},
        {"host": "[::1]:8080"},
        {"origin": gateway.url},
        {"sec-fetch-site": "none"},
        {"origin": APP, "sec-fetch-site": "cross-site"},
    ]
    assert statuses(gateway, welcome) == {200}


@pytest.mark.parametrize("opted_out", [True, False], ids=["opted out", "sandbox only"])
def test_with_nothing_to_guard_only_the_site_is_checked(serve, provider, opted_out):
    gateway = serve(
        provider.sections() + "[auth]\nallow_unauthenticated = true" if opted_out else ""
    )

    assert statuses(gateway, NOT_LOCAL, "/v1/models") == {200}
    assert statuses(gateway, CROSS_SITE, "/v1/models") == {403}
