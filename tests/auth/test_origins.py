"""CORS, and the guard that keeps web pages off a keyless gateway."""

import pytest

from tests.auth.support import APP, ASK, CORS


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
