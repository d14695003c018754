"""Reading a request's body, however it was sent."""

import json

import pytest

ASK = {"model": "anthropic/m", "prompt": "Hi"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_is_json_whatever_its_label_and_encoding(gateway, provider, encoding):
    body = json.dumps(ASK | {"prompt": "Olá", "system": None}, ensure_ascii=False, indent=2)
    as_curl_sends_it = {"content-type": "application/x-www-form-urlencoded"}

    gateway.post("/v1/stream", content=body.encode(encoding), headers=as_curl_sends_it)

    assert provider.request().body["messages"][0]["content"][0]["text"] == "Olá"


def test_an_offer_of_http2_does_not_lose_the_body(gateway):
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": ""}

    assert [gateway.post("/v1/complete", json=ASK, headers=offer).status_code for _ in "12"] == [
        200,
        200,
    ]


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (b"", "not valid JSON"),
        (b"{'model': 1}", "line 1 column 2"),
        (b"[]", "should be a JSON object"),
        (b'{"temperature": NaN}', "NaN"),
        (b"\xff\xfe\xfd", "not valid JSON"),
        (b"[" * 129 + b"]" * 129, "more than 128 levels"),
        (b"[" * 100_000, "more than 128 levels"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_body_that_is_not_a_request_says_why(gateway, body, complaint):
    response = gateway.post("/v1/stream", content=body)

    assert response.status_code == 400
    assert complaint in response.json()["error"]["message"]


def test_a_request_over_the_limit_is_refused_with_or_without_a_length(serve):
    gateway = serve("[limits]\nmax_request_bytes = 1000")

    for content in b" " * 1001, iter([b" " * 600] * 2):
        response = gateway.post("/v1/stream", content=content)
        assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")
