"""/client.js: reading one stream."""

import json
import re
from typing import get_args, get_type_hints

import pytest

from gateway.config.schema import StreamSettings
from gateway.model.errors import Code
from gateway.model.events import Event, Usage
from gateway.model.request import ProviderTool, Request, StreamChunks
from tests.browser.proxy import Cut, Reply
from tests.support.provider import Held
from tests.support.wires import Answer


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


def test_the_gateways_refusal_is_not_repeated(script, proxy):
    refusal = {"code": "rate_limited", "message": "wait", "retryable": True}
    proxy.inject([Reply(429, json.dumps({"error": refusal}), "application/json")])

    error = script("return failure(gateway.stream(request))")

    assert (error["code"], proxy.methods) == ("rate_limited", ["POST"])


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


def test_the_event_source_helper_listens_for_every_event_of_the_server(script):
    listened = script("""
        const types = [];
        window.EventSource = class { addEventListener = (type) => types.push(type); close() {} };
        (await import("/follow.js")).follow("/v1/streams/any", () => {});
        while (types.length === 0) await new Promise(setTimeout);
        return types;
    """)

    sent = {name for event in get_args(Event) for name in get_args(get_type_hints(event)["type"])}
    assert set(listened) == sent - {"passthrough", "phase"} | {"ping"}  # Other formats have those.


def test_without_the_headers_the_client_assumes_the_gateways_defaults(gateway):
    defaults = StreamSettings()
    assumed = dict(re.findall(r"DEFAULT_(\w+) = (\d+);", gateway.get("/client.js").text))

    assert {name: int(seconds) for name, seconds in assumed.items()} == {
        "HEARTBEAT_SECONDS": defaults.heartbeat_seconds,
        "GRACE_SECONDS": defaults.disconnect_grace_seconds,
        "RETENTION_SECONDS": defaults.retention_seconds,
    }
