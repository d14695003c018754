"""/client.js: reading and resuming one stream."""

import json
import re
from itertools import chain, repeat
from typing import get_args, get_type_hints

import pytest

from gateway.model.errors import Code
from gateway.model.events import Event, Usage
from gateway.model.request import ProviderTool, Request, StreamChunks
from tests.browser.engines import in_both_browsers
from tests.browser.proxy import Cut, Reply
from tests.support.client import of_type, text_of
from tests.support.provider import Held, Paced
from tests.support.wires import Answer

TEXT = " ".join(f"wörd{n}🙂\u2028" for n in range(30))
PORTAL = Reply(200, "<style>\n:root { color: red }\n</style>\nSign in to this network\n")
RETRY_ONLY = Reply(200, "retry: 1000\n\n", "text/event-stream")


def test_a_loop_handlers_and_the_result_all_see_the_whole_stream(script, gateway):
    looped, handled, late, result, stream_id = script("""
        const handled = [], late = [];
        const stream = gateway.stream(request).on({ delta: (e) => handled.push(e.content) });
        const looped = await collect(stream);
        await stream.on({ delta: (e) => late.push(e.content) }).result;
        return [looped, handled, late, await stream.result, stream.id];
    """)

    assert looped == gateway.replay(stream_id)
    assert handled == late == ["Hello", " there."]
    added = {"text": "Hello there.", "messages": [looped[-1]["message"]]}
    assert result == looped[-1] | added | {"sources": [], "citations": [], "files": []}


@pytest.mark.parametrize(("model", "code"), [("fake/m", "incomplete"), ("nobody/m", "not_found")])
def test_a_failure_or_refusal_is_an_event_and_a_rejection(script, provider, model, code):
    provider.script(Held(Answer("One two"), "One").cut())

    last, thrown, rejected = script(
        """
        const stream = gateway.stream({ ...request, model });
        let last;
        try {
            for await (last of stream);
        } catch (error) {
            return [last, [error instanceof GatewayError, error.name], await failure(stream)];
        }
        """,
        model=model,
    )

    assert (last["type"], last["code"]) == ("error", code)
    assert thrown == [True, "GatewayError"]
    assert (rejected["code"], rejected["message"]) == (code, last["message"])


def test_a_page_that_only_uses_handlers_gets_no_unhandled_rejection(script, uncaught):
    script("""
        await next(gateway.stream({ model: "nobody/m", prompt: "Hi" }), "error");
        Promise.reject(new Error("reported in order, so any other would come first"));
        await new Promise((resolve) => addEventListener("unhandledrejection", resolve));
    """)
    script("await new Promise(setTimeout)")

    assert uncaught.pop() == "reported in order, so any other would come first"


def test_a_handler_that_throws_is_reported_and_the_stream_goes_on(script, uncaught):
    text = script("""
        const stream = gateway.stream(request).on({ start() { throw new Error("mine"); } });
        return (await stream.result).text;
    """)

    assert text == "Hello there."
    assert uncaught.pop() == "mine"


@in_both_browsers
@pytest.mark.parametrize(
    "breaks",
    [
        [Cut(300), Cut(325), Cut(350)],
        [Cut(0, "ends")],
        [Cut(300, "ends"), Cut(301, "ends")],
        [Cut(300, "ends"), Reply(502, "<h1>Bad Gateway</h1>"), RETRY_ONLY],
        [Cut(300, "ends"), PORTAL],
    ],
    ids=["drops", "before start", "no ending", "502 and retry", "captive portal"],
)
def test_it_resumes_exactly_and_never_starts_again(script, proxy, provider, breaks):
    provider.script(Paced(Answer(TEXT), 0.002))
    proxy.inject(breaks)

    events = script("return collect(gateway.stream(request))")

    assert text_of(events) == TEXT
    assert len(of_type("start", events)) == 1
    assert len(of_type("reconnecting", events)) == len(breaks)
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "breaks",
    [[Cut(0), Cut(20, "ends")], [Reply(502)], [PORTAL]],
    ids=["arrived", "never arrived", "captive portal"],
)
def test_a_request_with_no_answer_is_repeated_as_one_generation(script, proxy, provider, breaks):
    proxy.inject(breaks)
    proxy.hidden_header = "location"

    assert script("return gateway.stream(request).result")["text"] == "Hello there."
    assert proxy.methods == ["POST"] * (len(breaks) + 1)
    assert len(provider.requests) == 1

    script("await gateway.stream(request).result")

    assert len(provider.requests) == 2


def test_a_request_is_not_repeated_once_the_gateway_may_have_forgotten_it(script, proxy):
    proxy.inject([Reply(502)])

    error = script("""
        const afterSleep = Date.now() + 3600_000;
        const sleep = () => (Date.now = () => afterSleep);
        return failure(gateway.stream(request).on({ reconnecting: sleep }));
    """)

    assert (error["code"], proxy.methods) == ("connection", ["POST"])


def test_the_gateways_refusal_is_not_repeated(script, proxy):
    refusal = {"code": "rate_limited", "message": "wait", "retryable": True}
    proxy.inject([Reply(429, json.dumps({"error": refusal}), "application/json")])

    error = script("return failure(gateway.stream(request))")

    assert (error["code"], proxy.methods) == ("rate_limited", ["POST"])


def test_a_silent_connection_is_replaced(script, gateway, proxy, provider):
    provider.script(Answer(TEXT))
    created = gateway.post("/v1/streams", json={"model": "fake/m", "prompt": "Hi"}).json()
    proxy.inject([Cut(300, "hangs")])

    events = script(
        "return collect(new Gateway({ idleTimeoutSeconds: 0.5 }).attach(id))", **created
    )

    assert text_of(events) == TEXT
    assert of_type("reconnecting", events)[0]["reason"] == "nothing came for 0.5 s"


def test_heartbeats_keep_a_quiet_connection_open(script):
    """They come from the page's own timers, whose order a busy machine does not change."""
    types = script(r"""
        const beat = async (controller, signal) => {
            const write = (text) => controller.enqueue(new TextEncoder().encode(text));
            signal.onabort = () => controller.error(signal.reason);
            for (let count = 0; count < 20; count++) {
                write(":\n\n");
                await new Promise((resolve) => setTimeout(resolve, 10));
            }
            write('data: {"type": "agent.completed"}\n\n');
        };
        window.fetch = async ({ signal }) => new Response(
            new ReadableStream({ start: (controller) => void beat(controller, signal) }),
            { headers: { "content-type": "text/event-stream" } },
        );
        const events = await collect(new Gateway({ idleTimeoutSeconds: 0.1 }).stream(request));
        return events.map(({ type }) => type);
    """)

    assert types == ["agent.completed"]


def test_it_gives_up_after_failures_in_a_row(script, proxy, provider):
    provider.script(Answer(TEXT))
    progress = Cut(300, "ends")
    proxy.inject(chain([progress, PORTAL, progress, PORTAL], repeat(Reply(502))))

    error, attempts = script("""
        const attempts = [];
        const stream = new Gateway({ maxReconnects: 2 }).stream(request);
        stream.on({ reconnecting: ({ attempt }) => attempts.push(attempt) });
        return [await failure(stream), attempts];
    """)

    assert attempts == [1, 2, 1, 2]
    assert (error["code"], error["retryable"]) == ("connection", True)
    assert re.fullmatch("gave up after 2 attempts to reconnect: .* HTTP 502", error["message"])


@pytest.mark.parametrize(("address", "code"), [("expired", "not_found"), (None, "client")])
def test_attaching_to_nothing_fails_and_starts_nothing(script, provider, address, code):
    assert script("return failure(gateway.attach(address))", address=address)["code"] == code
    assert provider.requests == []


def test_the_token_is_asked_for_once_however_many_connections_it_takes(script, proxy):
    proxy.inject([Cut(200, "ends")])

    asked = script("""
        let asked = 0;
        await new Gateway({ token: async () => `token-${++asked}` }).stream(request).result;
        return asked;
    """)

    assert (asked, proxy.methods) == (1, ["POST", "GET"])


def test_a_token_function_that_throws_fails_the_stream(script):
    event, cause = script("""
        const token = () => Promise.reject(new RangeError("signed out"));
        const stream = new Gateway({ token }).stream(request);
        return [await next(stream, "error"), await stream.result.catch((e) => e.cause.name)];
    """)

    assert event == {"type": "error", "code": "client", "message": "signed out", "retryable": False}
    assert cause == "RangeError"


def test_the_client_is_one_module_with_two_exports(script, gateway):
    assert script("return Object.keys(await import('/client.js'))") == ["Gateway", "GatewayError"]
    assert not re.search(r"(?m)^import ", gateway.get("/client.js").text)


def test_the_url_may_have_a_path(script, proxy):
    proxy.pages["/llm/v1/models"] = Reply(200, json.dumps({"data": []}), "application/json")

    assert script("return new Gateway({ url: '/llm/' }).models()") == {"data": []}


def test_the_types_declare_every_event_of_the_server(gateway):
    events = gateway.get("/client.d.ts").text.partition("export interface Events {")[2]
    declared = set(re.findall(r'(?m)^  "?([\w.-]+)"?:', events))

    sent = {name for event in get_args(Event) for name in get_args(get_type_hints(event)["type"])}
    assert {"done", "agent.error"} <= sent <= declared


def test_the_types_declare_every_field_and_code_of_the_server(gateway):
    types = gateway.get("/client.d.ts").text

    def declared(name):
        body = re.search(rf"(?ms)^export interface {name}\b.*?^}}", types)[0]
        return set(re.findall(r"(?m)^  (\w+)\??:", body))

    def fields(model):
        return set(model.model_json_schema()["properties"])

    assert declared("StreamRequest") == fields(Request)
    assert declared("StreamChunks") == fields(StreamChunks)
    assert declared("ProviderTool") == fields(ProviderTool)
    assert declared("Usage") == set(get_type_hints(Usage))
    codes = re.search(r"(?s)export type ErrorCode =.*?;", types)[0]
    assert {code.value for code in Code} <= set(re.findall(r'"(\w+)"', codes))
