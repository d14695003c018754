"""The OpenAPI document. Its schemas are derived from the types that the gateway runs on."""

from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from gateway.access.browser_tokens import MintedToken, TokenRequest
from gateway.core.events import AgentCompleted, Done, Event, Failure
from gateway.core.jsonio import JsonObject
from gateway.core.request import Request
from gateway.web.formats.ai_sdk.schema import ChatRequest
from gateway.web.formats.openai.failures import OpenAIRefusal
from gateway.web.formats.openai.schema import ChatCompletionRequest


class Refusal(TypedDict):
    error: Failure


class CreatedStream(TypedDict):
    id: str
    url: str


_TYPES: dict[str, Any] = {
    "request": Request,
    "event": Event,
    "result": Done | AgentCompleted,
    "refusal": Refusal,
    "created": CreatedStream,
    "token request": TokenRequest,
    "token": MintedToken,
    "openai request": ChatCompletionRequest,
    "openai refusal": OpenAIRefusal,
    "ai-sdk request": ChatRequest,
}


@cache
def openapi_document() -> JsonObject:
    by_key, definitions = TypeAdapter.json_schemas(
        [(name, "validation", TypeAdapter(kind)) for name, kind in _TYPES.items()],
        ref_template="#/components/schemas/{model}",
    )
    return {
        "openapi": "3.1.0",
        "info": {"title": "llm-stream-gateway", "version": version("llm-stream-gateway")},
        "security": [{"bearer": []}, {"token": []}],
        "paths": _paths({name: schema for (name, _), schema in by_key.items()}),
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "token": {"type": "apiKey", "in": "query", "name": "token"},
            },
        },
    }


def _paths(schemas: dict[str, JsonObject]) -> JsonObject:
    def content(name: str | None, media_type: str = "application/json") -> JsonObject:
        return {"content": {media_type: {"schema": schemas[name] if name else {}}}}

    def operation(
        summary: str, responses: JsonObject, refusal: str = "refusal", **more: object
    ) -> JsonObject:
        refused = {"default": {"description": "Refused", **content(refusal)}}
        return {"summary": summary, "responses": responses | refused, **more}

    def ok(
        name: str | None = None, status: str = "200", media: str = "application/json"
    ) -> JsonObject:
        return {status: {"description": "OK", **content(name, media)}}

    def body(name: str | None) -> JsonObject:
        return {"required": True, **content(name)}

    nothing_left = {"204": {"description": "Nothing is left"}}
    stopped = {"204": {"description": "Stopped"}}
    events = ok("event", media="text/event-stream") | nothing_left
    chunks = ok(media="text/event-stream")
    whole_or_chunks = ok()
    whole_or_chunks["200"]["content"] |= chunks["200"]["content"]
    request = body("request")
    resume = [_parameter("Last-Event-ID", "header"), _parameter("lastEventId", "query")]
    once = [_parameter("Idempotency-Key", "header"), _parameter("idempotencyKey", "query")]
    query = [
        _parameter(name, "query") for name in ("model", "agent", "prompt", "system", "request")
    ]
    return {
        "/v1/stream": {
            "parameters": resume + once,
            "post": operation("Stream an answer", events, requestBody=request),
            "get": operation("Stream an answer to an EventSource", events, parameters=query),
        },
        "/v1/streams": {
            "post": operation("Start a stream", ok("created", "201"), requestBody=request),
        },
        "/v1/streams/{id}": {
            "parameters": [_parameter("id", "path")],
            "get": operation("Replay a stream, then follow it", events, parameters=resume),
            "delete": operation("Stop a stream", stopped),
        },
        "/v1/complete": {
            "post": operation("Get an answer in one piece", ok("result"), requestBody=request),
        },
        "/v1/chat/completions": {
            "post": operation(
                "Answer in OpenAI's Chat Completions format",
                whole_or_chunks,
                "openai refusal",
                requestBody=body("openai request"),
            ),
        },
        "/v1/ai-sdk/chat": {
            "post": operation(
                "Answer `useChat` with a UI message stream",
                chunks,
                parameters=[_parameter("model", "query"), _parameter("agent", "query")],
                requestBody=body("ai-sdk request"),
            ),
        },
        "/v1/ai-sdk/chat/{chatId}/stream": {
            "parameters": [_parameter("chatId", "path")],
            "get": operation(
                "Replay a chat's latest stream, then follow it", chunks | nothing_left
            ),
            "delete": operation("Stop a chat's latest stream", stopped),
        },
        "/v1/tokens": {
            "post": operation(
                "Mint a browser token", ok("token"), requestBody=body("token request")
            ),
        },
        "/v1/models": {"get": operation("List models and agents", ok())},
        "/metrics": {"get": operation("Prometheus metrics", ok(media="text/plain"))},
        "/healthz": {"get": operation("Whether the process is alive", ok(), security=[])},
        "/readyz": {"get": operation("Whether it should get new streams", ok(), security=[])},
    }


def _parameter(name: str, place: str) -> JsonObject:
    return {"name": name, "in": place, "required": place == "path", "schema": {"type": "string"}}
