"""The HTTP surface: methods, headers, refusals and limits."""

import gzip
import json
from contextlib import closing
from http.client import HTTPConnection

import jsonschema
import pytest

from tests.support.client import text_of
from tests.support.provider import Held, Raw
from tests.support.wires import Answer, Call, render

ASK = {"model": "anthropic/m", "prompt": "Hi"}
EVENT_SOURCE = {"accept": "text/event-stream"}
USER = {"role": "user", "content": "Hi"}
CALLING = {"role": "assistant", "toolCalls": [{"id": "c1", "name": "f", "input": {}}]}


def test_start_and_heartbeats_come_before_the_provider_answers(serve, provider):
    gateway = serve(provider.sections() + "[streams]\nheartbeat_seconds = 0.05")
    provider.script(Held(Answer("Late."), ""))

    with gateway.start(model="anthropic/m") as stream:
        stream.until_heartbeats(2)

    headers = stream.response.headers
    assert stream.events == [{"type": "start", "id": stream.id}]
    assert headers["content-type"].startswith("text/event-stream")
    assert (headers["x-accel-buffering"], headers["cache-control"]) == (
        "no",
        "no-store, no-transform",
    )


def test_text_cannot_break_out_of_its_frame(gateway, provider):
    answer = provider.script(Answer('a\n\nevent: done\r\ndata: {"type":"done"}\u2028\0é🚀'))

    events = gateway.events(model="openai-chat/m")

    assert text_of(events) == answer.text
    assert [event["type"] for event in events].count("done") == 1


@pytest.mark.parametrize(
    "query",
    [
        ASK | {"system": "Be brief & kind."},
        {"request": json.dumps(ASK | {"system": "Be brief & kind."})},
        ASK | {"request": '{"system": "Be brief & kind."}'},
    ],
)
def test_a_get_carries_a_request(gateway, provider, query):
    with gateway.open("GET", "/v1/stream", params=query) as stream:
        assert text_of(stream.finish()) == "Hello there."
    assert provider.request().body["system"] == "Be brief & kind."


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_body_is_json_whatever_its_label_and_encoding(gateway, provider, encoding):
    body = json.dumps(ASK | {"prompt": "Olá", "system": None}, ensure_ascii=False, indent=2)
    as_curl_sends_it = {"content-type": "application/x-www-form-urlencoded"}

    gateway.post("/v1/stream", content=body.encode(encoding), headers=as_curl_sends_it)

    assert provider.request().body["messages"][0]["content"][0]["text"] == "Olá"


def test_a_whole_number_may_have_a_decimal_point(gateway, provider):
    gateway.events(model="anthropic/m", maxTokens=200 / 2)

    assert b'"max_tokens":100,' in provider.request().raw


def test_an_offer_of_http2_does_not_lose_the_body(gateway):
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": ""}

    assert [gateway.post("/v1/complete", json=ASK, headers=offer).status_code for _ in "12"] == [
        200,
        200,
    ]


def test_head_and_prefetches_start_nothing(gateway, provider):
    assert gateway.head("/v1/stream", params=ASK).status_code == 200
    for header in {"sec-purpose": "prefetch;prerender"}, {"purpose": "prefetch"}:
        assert gateway.get("/v1/stream", params=ASK, headers=header).status_code == 403
    assert gateway.metric("gateway_open_streams") == gateway.metric("gateway_streams_total") == 0


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("model=anthropic/m", "prompt"),
        ("model=anthropic/m&promt=Hi", "'prompt'"),
        ("model=anthropic/m&prompt=a&prompt=b", "more than once"),
        ("request={", "not valid JSON"),
        ("model=anthropic/m&prompt=Hi&lastEventId=7", "Last-Event-ID"),
    ],
)
def test_an_event_source_gets_its_refusal_as_an_event_and_then_a_204(gateway, query, complaint):
    with gateway.open("GET", f"/v1/stream?{query}", headers=EVENT_SOURCE) as stream:
        (error,) = stream.finish()
    again = gateway.get(
        f"/v1/stream?{query}", headers=EVENT_SOURCE | {"last-event-id": stream.ids[0]}
    )

    assert (error["code"], complaint in error["message"]) == ("invalid_request", True)
    assert again.status_code == 204
    assert gateway.get(f"/v1/stream?{query}").status_code == 400


def image(**fields):
    return [{"role": "user", "content": [{"type": "image", "mediaType": "image/png", **fields}]}]


@pytest.mark.parametrize(
    ("fields", "status", "complaint"),
    [
        ({"model": None}, 400, "exactly one of `model`"),
        ({"agent": "a"}, 400, "exactly one of `model`"),
        ({"model": "antropic/m"}, 404, "the nearest known one is 'anthropic'"),
        ({"model": "anthropic"}, 404, "'anthropic/<model-id>'"),
        ({"model": "gemini/a\r\nx-evil: 1"}, 400, "model: "),
        ({"model": "bedrock/.."}, 400, "model: "),
        ({"max_tokens": 5}, 400, "unknown key 'max_tokens'; the nearest known one is 'maxTokens'"),
        ({"baseUrl": "http://127.0.0.1:1"}, 400, "unknown key 'baseUrl'"),
        ({"maxTokens": "5"}, 400, "maxTokens: should be a valid integer"),
        ({"maxTokens": 5.5}, 400, "maxTokens: should be a valid integer"),
        ({"maxTokens": 0}, 400, "maxTokens: should be greater than 0"),
        ({"prompt": " "}, 400, "`prompt`"),
        ({"prompt": "Hi", "messages": [USER]}, 400, "exactly one of `messages`"),
        ({"messages": [{"role": "robot"}]}, 400, "messages[0]: 'role' should be one of"),
        ({"messages": [{"role": "user"}]}, 400, "messages[0].content: this field is required"),
        ({"messages": [{"role": "assistant"}]}, 400, "add a user message"),
        ({"messages": image()}, 400, "messages[0].content[0]: give exactly one of `data`"),
        ({"messages": image(data="not base64!")}, 400, "messages[0].content[0].data: should be"),
        (
            {"messages": [USER, CALLING, USER]},
            400,
            "messages[1].toolCalls: call 'c1' has no result",
        ),
        ({"messages": [USER, {"role": "tool", "callId": "c9"}]}, 400, "messages[1].callId"),
        ({"tools": [{"name": "f"}, {"name": "f"}]}, 400, "its own name"),
        ({"tools": [{"name": "f"}], "toolChoice": {"name": "g"}}, 400, "toolChoice: unknown tool"),
        ({"toolChoice": "required"}, 400, "at least one"),
        ({"toolChoice": "any"}, 400, 'toolChoice: should be "auto"'),
        ({"reasoning": "high"}, 400, "reasoning: should be true"),
        ({"reasoning": {"effort": "low", "budgetTokens": 2000}}, 400, "not both"),
        ({"providerOptions": {"claude": {}}}, 400, "providerOptions.claude: should be 'anthropic'"),
        ({"model": "openai-responses/m", "stop": "x"}, 400, "stop: "),
    ],
)
def test_bad_input_names_the_field_before_any_provider_is_called(
    gateway, provider, fields, status, complaint
):
    refusal = gateway.refusal(**{"model": "anthropic/m"} | fields)

    assert (refusal[0], provider.requests) == (status, [])
    assert complaint in refusal[2]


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


def test_a_model_id_stays_inside_its_path_segment(gateway, provider):
    for wire in "gemini", "bedrock":
        gateway.events(model=f"{wire}/a:1/b?key=x#y%2F")

    assert [request.path for request in provider.requests] == [
        "/v1beta/models/a%3A1%2Fb%3Fkey%3Dx%23y%252F:streamGenerateContent?alt=sse",
        "/model/a%3A1%2Fb%3Fkey%3Dx%23y%252F/converse-stream",
    ]


def test_redirects_are_not_followed_and_cookies_are_not_kept(gateway, provider):
    provider.script(Raw(b"", 307, {"location": f"{provider.url}/api/chat", "set-cookie": "a=b"}))

    errors = [gateway.ending(model="anthropic/m") for _ in range(2)]

    assert {(error["status"], error["retryable"]) for error in errors} == {(307, False)}
    assert [(r.wire, "cookie" in r.headers) for r in provider.requests] == [
        ("anthropic", False)
    ] * 2


def test_a_provider_that_compresses_anyway_is_understood(gateway, provider):
    body = gzip.compress(b"".join(render("ollama", Answer("Small."))))
    provider.script(Raw(body, headers={"content-encoding": "gzip"}))

    assert gateway.ending(model="ollama/m")["message"]["content"] == "Small."


def test_a_request_over_the_limit_is_refused_with_or_without_a_length(serve):
    gateway = serve("[limits]\nmax_request_bytes = 1000")

    for content in b" " * 1001, iter([b" " * 600] * 2):
        response = gateway.post("/v1/stream", content=content)
        assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")


@pytest.mark.parametrize(
    ("limit", "answer"),
    [
        ("max_frame_bytes", Answer("x" * 3000)),
        ("max_stream_bytes", Answer("x " * 300)),
        ("max_arguments_bytes", Answer(calls=[Call("call_1", "f", json.dumps({"a": "x" * 3000}))])),
    ],
)
def test_a_provider_past_a_limit_ends_in_an_error_that_names_it(serve, provider, limit, answer):
    provider.script(answer)

    error = serve(f"{provider.sections(retries=2)}[limits]\n{limit} = 2000").ending(
        model="bedrock/m"
    )

    assert (error["code"], limit in error["message"]) == ("limit_exceeded", True)
    assert len(provider.requests) == 1


def test_complete_gives_the_fields_of_done(gateway):
    done = gateway.ending(**ASK)

    assert {"type": "done"} | gateway.post("/v1/complete", json=ASK).json() == done


def test_complete_gives_failures_as_statuses(gateway, provider):
    busy = Raw(status=429, headers={"retry-after": "9"})
    provider.script(busy, Raw(status=401), Held(Answer("One two"), "One").cut())

    responses = [gateway.post("/v1/complete", json=ASK) for _ in range(3)]

    assert [(r.status_code, r.json()["error"]["code"]) for r in responses] == [
        (429, "rate_limited"),
        (502, "provider_auth"),
        (502, "incomplete"),
    ]
    assert responses[0].headers["retry-after"] == "9"


def test_leaving_complete_cancels_the_provider(gateway, provider):
    provider.script(Held(Answer("One two"), "One"))

    with closing(HTTPConnection("127.0.0.1", gateway.base_url.port)) as connection:
        connection.request("POST", "/v1/complete", json.dumps(ASK))
        request = provider.request()

    assert request.hung_up.wait(10)


def test_models_lists_aliases_and_declared_ids(serve, provider):
    declared = provider.section("ollama", "local", models=["a:1b"])
    gateway = serve(declared + '[models.smart]\ntargets = ["local/b"]')

    assert [model["id"] for model in gateway.get("/v1/models").json()["data"]] == [
        "smart",
        "local/a:1b",
    ]


def test_unknown_routes_and_methods_are_json_errors(gateway):
    wrong_method = gateway.put("/v1/stream")

    assert gateway.get("/v2/stream").json()["error"]["code"] == "not_found"
    assert (wrong_method.status_code, "POST" in wrong_method.json()["error"]["message"]) == (
        405,
        True,
    )


def test_the_openapi_document_describes_real_requests_and_events(gateway, provider):
    document = gateway.get("/openapi.json").json()
    operation = document["paths"]["/v1/stream"]["post"]
    provider.script(Answer("Hi.", "Hmm.", [Call("call_1", "f", '{"a":1}')]), Raw(status=500))
    request = {"model": "anthropic/m", "messages": [USER], "reasoning": True, "streamChunks": True}

    def validator(content):
        (media,) = content["content"].values()
        return jsonschema.Draft202012Validator(
            media["schema"] | {"components": document["components"]}
        )

    validator(operation["requestBody"]).validate(request)
    for event in gateway.events(**request) + gateway.events(**request):
        validator(operation["responses"]["200"]).validate(event)
    assert not validator(operation["responses"]["200"]).is_valid({"type": "delta"})
