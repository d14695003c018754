"""Minting a browser token, and what it lets a page do."""

import json

import jwt
import pytest

from tests.auth.support import ASK
from tests.support.provider import Held, Raw
from tests.support.servers import API_KEY, KEYS, eventually
from tests.support.wires import WIRES, Answer, Call

USER = {"role": "user", "content": "Hi"}


def token_of(client):
    return client.headers["authorization"].removeprefix("Bearer ")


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
    assert browser.refusal(model="anthropic/m", serviceTier="priority")[0] == 403
    assert browser.refusal(model="anthropic/m", reasoningMode="pro")[0] == 403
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


@pytest.mark.parametrize("status", [401, 402, 404, 429])
def test_a_token_is_not_shown_a_providers_words_about_the_account(keyed, page, provider, status):
    provider.script(Raw({"error": {"message": "Not for org-acme."}}, status))

    to_key, to_token = (client.ending(model="anthropic/m") for client in (keyed, page(keyed)))

    assert "org-acme" in to_key.pop("message")
    assert "org-acme" not in to_token.pop("message")
    assert to_token == to_key


def test_max_tokens_bounds_all_the_attempts_of_a_restart(serve, provider, page):
    gateway = serve(provider.section("anthropic", retries=2), **KEYS)
    provider.script(lambda _: Held(Answer("x" * 30 + " more"), "xxx").cut())

    ending = page(gateway, maxTokens=70, restart=True).ending(model="anthropic/m", restart=True)

    assert [request.body["max_tokens"] for request in provider.requests] == [70, 40]
    assert ending["code"] == "incomplete"
