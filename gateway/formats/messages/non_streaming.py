"""A whole message, which is what a client would have made of its stream."""

from collections.abc import Iterator
from typing import cast

from starlette.requests import Request as HttpRequest

from gateway.formats.encoding import event_of
from gateway.formats.messages.encoder import MessageEncoder
from gateway.formats.parts import Paragraphs
from gateway.http.sse import read_log
from gateway.model.events import CompletionStreamEvent, Done
from gateway.streams import records
from gateway.streams.log import Log
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


async def all_events(http: HttpRequest, log: Log) -> list[CompletionStreamEvent] | None:
    """Read a stream's events, its ending included. None if the client leaves first."""
    events: list[CompletionStreamEvent] = []

    def collect(record: bytes) -> bool:
        events.append(cast(CompletionStreamEvent, event_of(record)))
        return False

    return events if await read_log(http, log, collect) else None


def whole_message(encoder: MessageEncoder, logged: list[CompletionStreamEvent]) -> JsonObject:
    """Build the message from a stream that ends in `done`."""
    for event in _as_if_streamed(logged[:-1], cast(Done, logged[-1])):
        encoder.on_event(event)
    start, *events, ending, _ = (jsonio.loads(records.data_of(frame)) for frame in encoder.frames)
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
    """Put the ending's text among the events. It is not logged, so that a retry stays possible."""
    text, at, thinking = Paragraphs().whole(done["message"]), 0, []
    if recoveries := [i for i, event in enumerate(logged) if event["type"] == "recovered"]:
        logged = logged[recoveries[-1] + 1 :]  # the turn holds only the last attempt's blocks
    # Text that an earlier attempt wrote opens the first text block.
    earlier = max(len(text) - sum(len(_text_in(event)) for event in logged), 0) if recoveries else 0
    for event in logged:
        if event["type"] == "reasoning":
            thinking.append(event["delta"])
            continue
        if thinking:
            yield {"type": "reasoning", "delta": "".join(thinking)}
            thinking.clear()
        if (length := len(_text_in(event))) and at < len(text):
            start, at = at, (at or earlier) + length
            yield {"type": "delta", "content": text[start:at]}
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


def _text_in(event: CompletionStreamEvent) -> str:
    match event:
        case {"block": {"type": "text", "text": str(text)}}:
            return text
    return ""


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
