"""The three APIs that the load client speaks: how to ask, and how to read the answer."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from benchmarks.client import Event
from benchmarks.wires import TOOL, Content, elapsed_ms

Json = dict[str, Any]
Ending = Literal["done", "error"]

_TOKEN = re.compile(r" ([0-9a-f]{8})")
_SCHEMA = {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]}
_ABOUT = {"name": TOOL, "description": "Keeps a note."}


@dataclass
class Answer:
    """What a client made of a stream."""

    pieces: list[tuple[int, str]] = field(default_factory=list)  # with their arrival times
    endings: list[Ending] = field(default_factory=list)
    ended_last: bool = False

    @property
    def text(self) -> str:
        return "".join(piece for _, piece in self.pieces)

    def ends_in(self, ending: Ending) -> bool:
        return self.endings == [ending] and self.ended_last

    def delays_ms(self) -> list[float]:
        return [
            elapsed_ms(int(sent, 16), arrived)
            for arrived, piece in self.pieces
            for sent in _TOKEN.findall(piece)
        ]


@dataclass(frozen=True)
class Dialect:
    options: Json
    tool: Json
    piece: Callable[[Json], str | None]
    endings: dict[str, Ending]  # by the event's type

    def body(self, model: str, messages: list[Json], content: Content) -> bytes:
        tools = {"tools": [self.tool]} if content == "tool" else {}
        return orjson.dumps({"model": model, "messages": messages, **self.options, **tools})

    def read(self, events: Iterable[Event]) -> Answer:
        answer = Answer()
        for event in events:
            data = {"type": "[DONE]"} if event.data == "[DONE]" else orjson.loads(event.data)
            ending = self.endings.get("error" if "error" in data else data.get("type", ""))
            answer.ended_last = ending is not None
            if ending:
                answer.endings.append(ending)
            elif piece := self.piece(data):
                answer.pieces.append((event.arrived, piece))
        return answer


def _gateway_piece(event: Json) -> str | None:
    key = {"delta": "content", "tool-args": "delta"}.get(event["type"])
    return event[key] if key else None


def _openai_piece(chunk: Json) -> str | None:
    delta: Json = chunk["choices"][0]["delta"] if chunk["choices"] else {}
    calls = delta.get("tool_calls") or []
    return delta.get("content") or "".join(c["function"].get("arguments") or "" for c in calls)


def _anthropic_piece(event: Json) -> str | None:
    delta: Json = event.get("delta", {})
    return delta.get("text") or delta.get("partial_json")


GATEWAY = Dialect(
    options={"maxTokens": 4096},
    tool={**_ABOUT, "parameters": _SCHEMA},
    piece=_gateway_piece,
    endings={"done": "done", "error": "error"},
)
OPENAI = Dialect(
    options={"max_tokens": 4096, "stream": True, "stream_options": {"include_usage": True}},
    tool={"type": "function", "function": {**_ABOUT, "parameters": _SCHEMA}},
    piece=_openai_piece,
    endings={"[DONE]": "done", "error": "error"},
)
ANTHROPIC = Dialect(
    options={"max_tokens": 4096, "stream": True},
    tool={**_ABOUT, "input_schema": _SCHEMA},
    piece=_anthropic_piece,
    endings={"message_stop": "done", "error": "error"},
)
