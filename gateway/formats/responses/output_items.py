"""The kinds of output item, and the numbered events with which each opens, grows and closes."""

import math
from collections.abc import Callable

from gateway.formats.citations import Span
from gateway.formats.encoding import around_text, event_frame
from gateway.formats.responses import compaction, ids, reasoning_state
from gateway.formats.responses.tools import Origin
from gateway.model.events import File, ProviderToolUse, WholeCall
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


class EventWriter:
    """Numbers a response's events from 0, and encodes only those that a client is to be sent."""

    def __init__(self) -> None:
        self.number = -1
        self.has_client = False
        self._starting_after = math.inf
        self._send: Callable[[bytes], None] = lambda _: None

    def send_to(self, send: Callable[[bytes], None], starting_after: int) -> None:
        self._send, self._starting_after, self.has_client = send, starting_after, True

    def write(self, event: JsonObject) -> None:
        self.number += 1
        if self.number > self._starting_after:
            self._send(event_frame(event | {"sequence_number": self.number}))

    def write_delta(self, before: bytes, text: str) -> None:
        """Write an event whose last field is `text`, given its frame up to that."""
        self.number += 1
        if self.number > self._starting_after:
            self._send(
                b'%b%b,"sequence_number":%d}\n\n' % (before, jsonio.dumps(text), self.number)
            )

    def write_error(self, event: JsonObject) -> None:
        """Write an error, even to a client that is ahead of what a lost process had stored."""
        if self.has_client:
            self.number = max(self.number, int(self._starting_after))
        self.write(event)


class Item:
    """One entry of a response's `output`."""

    prefix: str
    kind = "other"

    def __init__(self) -> None:
        self.id = ""  # until it is opened
        self.status = "in_progress"

    def as_json(self) -> JsonObject:
        return {"id": self.id, **self._fields(), "status": self.status}

    def open(self, events: EventWriter, response_id: str, index: int) -> None:
        self.id = ids.item_id(self.prefix, response_id, index)
        self._events, self._index = events, index
        self._write_item("response.output_item.added")
        self._on_open()

    def close(self) -> None:
        if self.status == "in_progress":
            self.status = "completed"
        self._on_close()
        self._write_item("response.output_item.done")

    def _write_item(self, kind: str) -> None:
        self._events.write({"type": kind, "output_index": self._index, "item": self.as_json()})

    def _write(self, kind: str, **fields: object) -> None:
        self._events.write(self._event(kind, **fields))

    def _event(self, kind: str, **fields: object) -> JsonObject:
        return {"type": kind, "item_id": self.id, "output_index": self._index, **fields}

    def _fields(self) -> JsonObject:
        raise NotImplementedError

    def _on_open(self) -> None:
        """Write the events that follow the item's announcement."""

    def _on_close(self) -> None:
        """Write the events that come before the whole item."""


class StreamedItem(Item):
    """An item whose text arrives in pieces."""

    def __init__(self) -> None:
        super().__init__()
        self._utf8 = bytearray()  # a list of short strings would take ten times the room
        self._before_delta = b""

    def add(self, text: str) -> None:
        self._utf8 += text.encode()
        self._events.write_delta(self._before_delta, text)

    def _expect_deltas(self, kind: str, **fields: object) -> None:
        self._before_delta, _ = around_text(event_frame(self._event(kind, **fields, delta="")))


class Message(StreamedItem):
    prefix = "msg"
    kind = "text"

    def __init__(self, start: int, phase: str | None) -> None:
        super().__init__()
        self.start = self.end = start  # in the whole answer
        self._phase = {"phase": phase} if phase else {}
        self._annotations: list[JsonObject] = []

    def cite(self, span: Span) -> None:
        span = span._replace(end=min(span.end, self.end))
        if "url" in span.source:
            annotation = {"type": "url_citation", **span.as_url_citation(self.start)}
        else:
            annotation = {
                "type": "file_citation",
                "file_id": span.source["id"],
                "filename": span.source.get("title", span.source["id"]),
                "index": max(span.end - self.start, 0),
            }
        self._annotations.append(annotation)
        self._write(
            "response.output_text.annotation.added",
            content_index=0,
            annotation_index=len(self._annotations) - 1,
            annotation=annotation,
        )

    def _fields(self) -> JsonObject:
        content = [self._part()] if self._utf8 else []
        return {"type": "message", "role": "assistant", "content": content, **self._phase}

    def _on_open(self) -> None:
        self._write("response.content_part.added", content_index=0, part=self._part())
        self._expect_deltas("response.output_text.delta", content_index=0, logprobs=[])

    def _on_close(self) -> None:
        part = self._part()
        text = part["text"]
        self._write("response.output_text.done", content_index=0, text=text, logprobs=[])
        self._write("response.content_part.done", content_index=0, part=part)

    def _part(self) -> JsonObject:
        text, annotations = self._utf8.decode(), self._annotations
        return {"type": "output_text", "text": text, "annotations": annotations, "logprobs": []}


class Reasoning(StreamedItem):
    """A model's thinking. It is always given as a summary, which is the part that clients show."""

    prefix = "rs"
    kind = "reasoning"

    def __init__(self) -> None:
        super().__init__()
        self.encrypted_content = reasoning_state.EMPTY

    def add(self, text: str) -> None:
        if not self._before_delta:
            self._write_summary("part.added", part=self._part())
            self._expect_deltas("response.reasoning_summary_text.delta", summary_index=0)
        super().add(text)

    def _fields(self) -> JsonObject:
        summary = [self._part()] if self._utf8 else []
        return {
            "type": "reasoning",
            "summary": summary,
            "encrypted_content": self.encrypted_content,
        }

    def _on_close(self) -> None:
        if self._utf8:
            part = self._part()
            self._write_summary("text.done", text=part["text"])
            self._write_summary("part.done", part=part)

    def _write_summary(self, kind: str, **fields: object) -> None:
        self._write(f"response.reasoning_summary_{kind}", summary_index=0, **fields)

    def _part(self) -> JsonObject:
        return {"type": "summary_text", "text": self._utf8.decode()}


class FunctionCall(StreamedItem):
    prefix = "fc"
    _field = "arguments"
    _event_prefix = "response.function_call_arguments"

    def __init__(self, call_id: str, origin: Origin) -> None:
        super().__init__()
        self.call_id = call_id
        self._origin = origin

    def fill(self, call: WholeCall) -> None:
        self.add(jsonio.dumps(call["input"]).decode())

    def _on_open(self) -> None:
        self._expect_deltas(f"{self._event_prefix}.delta")

    def _fields(self) -> JsonObject:
        return {**self._origin, "call_id": self.call_id, self._field: self._utf8.decode()}

    def _on_close(self) -> None:
        whole = {self._field: self._utf8.decode(), "name": self._origin["name"]}
        self._write(f"{self._event_prefix}.done", **whole)


class CustomCall(FunctionCall):
    prefix = "ctc"
    _field = "input"
    _event_prefix = "response.custom_tool_call_input"

    def fill(self, call: WholeCall) -> None:
        """Give the tool its bare text, which a model may have put under a key of its own choosing.

        If there is no one text, the tool gets the JSON, and can tell the model what is wrong.
        """
        arguments = call["input"]
        match [arguments["input"]] if "input" in arguments else list(arguments.values()):
            case [str(text)]:
                self.add(text)
            case _:
                super().fill(call)


class ToolSearchCall(Item):
    prefix = "tsc"

    def __init__(self, call: WholeCall) -> None:
        super().__init__()
        self._call = call

    def _fields(self) -> JsonObject:
        call = {"call_id": self._call["id"], "arguments": self._call["input"]}
        return {"type": "tool_search_call", "execution": "client", **call}


class ProviderCall(Item):
    """A use of a tool that the provider runs itself."""

    kind = "provider-tool"

    def __init__(self, use: ProviderToolUse) -> None:
        super().__init__()
        self.use = use
        self.found: list[str] = []

    def _given(self, key: str) -> object:
        given = self.use.get("input")
        return given.get(key) if isinstance(given, dict) else None


class WebSearch(ProviderCall):
    prefix = "ws"

    def _fields(self) -> JsonObject:
        action: JsonObject = {"type": "search", "query": self._given("query") or ""}
        if self.found:
            action["sources"] = [{"type": "url", "url": url} for url in self.found]
        if url := self._given("url"):
            action = {"type": "open_page", "url": url}
        return {"type": "web_search_call", "action": action}

    def _on_open(self) -> None:
        self._write("response.web_search_call.in_progress")
        self._write("response.web_search_call.searching")

    def _on_close(self) -> None:
        if self.status == "completed":
            self._write("response.web_search_call.completed")


class CodeRun(ProviderCall):
    prefix = "ci"

    def _fields(self) -> JsonObject:
        code, output = self._given("code") or self._given("command"), self.use.get("output")
        printed = output if isinstance(output, dict) else {}
        logs = "".join(str(printed.get(key, "")) for key in ("stdout", "stderr", "error"))
        return {
            "type": "code_interpreter_call",
            "container_id": "",
            "code": code if isinstance(code, str) else None,
            "outputs": [{"type": "logs", "logs": logs}] if logs else [],
        }

    def _on_open(self) -> None:
        self._write("response.code_interpreter_call.in_progress")

    def _on_close(self) -> None:
        if code := self._fields()["code"]:
            self._write("response.code_interpreter_call_code.done", code=code)
        if self.status == "completed":
            self._write("response.code_interpreter_call.completed")


class Image(Item):
    prefix = "ig"

    def __init__(self, file: File) -> None:
        super().__init__()
        self._file = file

    def _fields(self) -> JsonObject:
        return {
            "type": "image_generation_call",
            "result": self._file["data"] if self.status == "completed" else None,
            "output_format": self._file["mediaType"].removeprefix("image/"),
        }

    def _on_close(self) -> None:
        self._write("response.image_generation_call.completed")


class Compaction(Item):
    prefix = "cmp"

    def __init__(self, summary: str) -> None:
        super().__init__()
        self._summary = summary

    def _fields(self) -> JsonObject:
        return compaction.item_fields(self._summary)
