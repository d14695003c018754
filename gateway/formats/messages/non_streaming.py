"""A whole message, which is what a client would have made of its stream."""

from collections.abc import Iterator
from typing import cast

from starlette.requests import Request as HttpRequest

from gateway.formats.messages.encoder import MessageEncoder, read
from gateway.http.sse import read_log
from gateway.model.events import CompletionStreamEvent, Done
from gateway.streams.log import Log
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


async def all_events(http: HttpRequest, log: Log) -> list[CompletionStreamEvent] | None:
    """Up to and with the ending. None if the client leaves first."""
    events: list[CompletionStreamEvent] = []

    def collect(record: bytes) -> bool:
        events.append(read(record))
        return False

    return events if await read_log(http, log, collect) else None


def whole_message(encoder: MessageEncoder, logged: list[CompletionStreamEvent]) -> JsonObject:
    """`logged` ends in `done`."""
    for event in _as_if_streamed(logged[:-1], cast(Done, logged[-1])):
        encoder.feed(event)
    start, *events, ending, _ = encoder.take()
    blocks: list[JsonObject] = []
    for each in events:
        if each["type"] == "content_block_start":
            blocks.append(each["content_block"])
        elif each["type"] == "content_block_delta":
            _apply(each["delta"], blocks[-1])
        elif each.get("incomplete"):
            blocks.pop()
    message: JsonObject = start["message"] | ending.pop("delta") | ending
    return message | {"type": "message", "content": blocks}


def _as_if_streamed(
    logged: list[CompletionStreamEvent], done: Done
) -> Iterator[CompletionStreamEvent]:
    """Text is not logged as it comes, so that it cannot stand in the way of a retry."""
    text, at, thinking = done["message"]["content"], 0, []
    for event in logged:
        if event["type"] == "reasoning" and "native" not in event:
            thinking.append(event["delta"])
            continue
        if thinking:
            yield {"type": "reasoning", "delta": "".join(thinking)}
            thinking.clear()
        match event:
            case {"native": {"type": "text", "text": str(block)}} if block and at < len(text):
                yield {"type": "delta", "content": text[at : at + len(block)]}
                at += len(block)
        yield event
    if thinking:
        yield {"type": "reasoning", "delta": "".join(thinking)}
    for source in done.get("sources", ()):
        yield {"type": "source", **source}
    if rest := text[at:]:
        yield {"type": "delta", "content": rest}
    for citation in done.get("citations", ()):
        yield {"type": "citation", **citation}
    yield done


def _apply(delta: JsonObject, block: JsonObject) -> None:
    match delta.pop("type"):
        case "input_json_delta":
            block["input"] = jsonio.loads(delta["partial_json"])
        case "citations_delta":
            block.setdefault("citations", []).append(delta["citation"])
        case "text_delta" | "thinking_delta":
            block[block["type"]] += delta[block["type"]]
        case _:
            block |= delta
