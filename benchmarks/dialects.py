"""The two APIs that the load client speaks: how to ask, and how to read the answer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from benchmarks.client import Event
from benchmarks.wires import TOOL, Content

Json = dict[str, Any]
Ending = Literal["done", "error"]

_SCHEMA = {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]}
_TOOL = {"name": TOOL, "description": "Keeps a note.", "parameters": _SCHEMA}
_TURN = ('A turn of an earlier conversation, with "quotes", a line break and café.\n' * 14)[:1000]


def history(kilobytes: int) -> list[Json]:
    return [{"role": role, "content": _TURN} for role in ("user", "assistant") * (kilobytes // 2)]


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


@dataclass(frozen=True)
class Dialect:
    options: Json
    piece: Callable[[Json], str | None]
    endings: dict[str, Ending]  # by the event's type

    def body(self, model: str, messages: Sequence[Json], content: Content) -> bytes:
        """Only this gateway is asked for tool calls, so the tool is in its form."""
        tools = {"tools": [_TOOL]} if content == "tool" else {}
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
    return chunk["choices"][0]["delta"].get("content") if chunk["choices"] else None


GATEWAY = Dialect(
    options={"maxTokens": 4096},
    piece=_gateway_piece,
    endings={"done": "done", "error": "error"},
)
OPENAI = Dialect(
    options={"max_tokens": 4096, "stream": True, "stream_options": {"include_usage": True}},
    piece=_openai_piece,
    endings={"[DONE]": "done", "error": "error"},
)
