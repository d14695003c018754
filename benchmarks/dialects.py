"""The APIs that the load client speaks: how to ask, and how to read the answer."""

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


@dataclass(frozen=True)
class Workload:
    """What each request carries beside its prompt."""

    history: Sequence[Json]
    tools: int = 0


CHAT = Workload(history(kilobytes=20))
CODING_AGENT = Workload(history(kilobytes=500), tools=100)


def _coding_tool(number: int) -> Json:
    """About 1 KB, in Anthropic's form, which is the only one that is asked with these."""
    field = {"type": "string", "description": "What this argument means, in a sentence or so."}
    schema = {"type": "object", "properties": {f"argument_{n}": field for n in range(6)}}
    return {"name": f"tool_{number}", "description": _TURN[:400], "input_schema": schema}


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
    history_field: str = "messages"

    def body(self, model: str, messages: Sequence[Json], content: Content, tools: int) -> bytes:
        """Only this gateway is asked for tool calls, so that tool is in its form."""
        offered = [_TOOL] if content == "tool" else list(map(_coding_tool, range(tools)))
        request = {"model": model, self.history_field: messages, **self.options}
        return orjson.dumps(request | ({"tools": offered} if offered else {}))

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
RESPONSES = Dialect(
    options={"max_output_tokens": 4096, "stream": True},
    piece=lambda event: event.get("delta"),
    endings={"response.completed": "done", "response.failed": "error", "error": "error"},
    history_field="input",
)
MESSAGES = Dialect(
    options={"max_tokens": 4096, "stream": True},
    piece=lambda event: event.get("delta", {}).get("text"),
    endings={"message_stop": "done", "error": "error"},
)
