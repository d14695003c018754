"""The kinds of output item. Each gives the events of its own opening, growth and close.

An event refers to the item as it then stands, so it must be encoded before the next is asked for.
"""

from collections.abc import Iterator

from gateway.formats.citations import Span
from gateway.formats.responses import ids, reasoning_state
from gateway.formats.responses.tools import Origin
from gateway.model.events import File, ProviderToolUse, WholeCall
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

Events = Iterator[JsonObject]


class Item:
    prefix: str

    def __init__(self) -> None:
        self.id = ""  # until it is opened
        self.status = "in_progress"

    def as_json(self) -> JsonObject:
        return {"id": self.id, **self._fields(), "status": self.status}

    def open(self, response_id: str, index: int) -> Events:
        self.id, self._index = ids.item_id(self.prefix, response_id, index), index
        yield {"type": "response.output_item.added", "output_index": index, "item": self.as_json()}
        yield from self._opening()

    def close(self, status: str) -> Events:
        self.status = status
        yield from self._closing()
        index = self._index
        yield {"type": "response.output_item.done", "output_index": index, "item": self.as_json()}

    def _event(self, kind: str, **fields: object) -> JsonObject:
        return {"type": kind, "item_id": self.id, "output_index": self._index, **fields}

    def _fields(self) -> JsonObject:
        raise NotImplementedError

    def _opening(self) -> Events:
        yield from ()

    def _closing(self) -> Events:
        yield from ()


class Message(Item):
    prefix = "msg"

    def __init__(self, start: int) -> None:
        super().__init__()
        self.start = self.end = start  # in the whole answer
        self._pieces: list[str] = []
        self._annotations: list[JsonObject] = []

    def add(self, text: str) -> JsonObject:
        self._pieces.append(text)
        self.end += len(text)
        return self._event("response.output_text.delta", content_index=0, delta=text, logprobs=[])

    def cite(self, span: Span) -> JsonObject:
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
        return self._event(
            "response.output_text.annotation.added",
            content_index=0,
            annotation_index=len(self._annotations) - 1,
            annotation=annotation,
        )

    def _fields(self) -> JsonObject:
        content = [self._part()] if self._pieces else []
        return {"type": "message", "role": "assistant", "content": content}

    def _opening(self) -> Events:
        yield self._event("response.content_part.added", content_index=0, part=self._part())

    def _closing(self) -> Events:
        part = self._part()
        text = part["text"]
        yield self._event("response.output_text.done", content_index=0, text=text, logprobs=[])
        yield self._event("response.content_part.done", content_index=0, part=part)

    def _part(self) -> JsonObject:
        text, annotations = "".join(self._pieces), self._annotations
        return {"type": "output_text", "text": text, "annotations": annotations, "logprobs": []}


class Reasoning(Item):
    """Every model's thinking is given as a summary, which is the part that clients show."""

    prefix = "rs"

    def __init__(self) -> None:
        super().__init__()
        self.carried = reasoning_state.EMPTY
        self._pieces: list[str] = []

    def add(self, text: str) -> Events:
        if not self._pieces:
            yield self._of_summary("part.added", part=self._part())
        self._pieces.append(text)
        yield self._of_summary("text.delta", delta=text)

    def _fields(self) -> JsonObject:
        summary = [self._part()] if self._pieces else []
        return {"type": "reasoning", "summary": summary, "encrypted_content": self.carried}

    def _closing(self) -> Events:
        if self._pieces:
            part = self._part()
            yield self._of_summary("text.done", text=part["text"])
            yield self._of_summary("part.done", part=part)

    def _of_summary(self, kind: str, **fields: object) -> JsonObject:
        return self._event(f"response.reasoning_summary_{kind}", summary_index=0, **fields)

    def _part(self) -> JsonObject:
        return {"type": "summary_text", "text": "".join(self._pieces)}


class FunctionCall(Item):
    prefix = "fc"
    _field = "arguments"
    _kind = "response.function_call_arguments"

    def __init__(self, call_id: str, origin: Origin) -> None:
        super().__init__()
        self.call_id = call_id
        self._origin = origin
        self._pieces: list[str] = []

    def add(self, text: str) -> JsonObject:
        self._pieces.append(text)
        return self._event(f"{self._kind}.delta", delta=text)

    def fill(self, call: WholeCall) -> Events:
        yield self.add(jsonio.dumps(call["input"]).decode())

    def _fields(self) -> JsonObject:
        return {**self._origin, "call_id": self.call_id, self._field: "".join(self._pieces)}

    def _closing(self) -> Events:
        whole = {self._field: "".join(self._pieces), "name": self._origin["name"]}
        yield self._event(f"{self._kind}.done", **whole)


class CustomCall(FunctionCall):
    prefix = "ctc"
    _field = "input"
    _kind = "response.custom_tool_call_input"

    def fill(self, call: WholeCall) -> Events:
        """If the model ignored the schema, the tool gets its JSON, and can tell it so."""
        text = call["input"].get("input")
        yield from [self.add(text)] if isinstance(text, str) else super().fill(call)


class ToolSearchCall(Item):
    prefix = "tsc"

    def __init__(self, call: WholeCall) -> None:
        super().__init__()
        self._call = call

    def _fields(self) -> JsonObject:
        call = {"call_id": self._call["id"], "arguments": self._call["input"]}
        return {"type": "tool_search_call", "execution": "client", **call}


class ProviderCall(Item):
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

    def _opening(self) -> Events:
        yield self._event("response.web_search_call.in_progress")
        yield self._event("response.web_search_call.searching")

    def _closing(self) -> Events:
        if self.status == "completed":
            yield self._event("response.web_search_call.completed")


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

    def _opening(self) -> Events:
        yield self._event("response.code_interpreter_call.in_progress")

    def _closing(self) -> Events:
        if code := self._fields()["code"]:
            yield self._event("response.code_interpreter_call_code.done", code=code)
        if self.status == "completed":
            yield self._event("response.code_interpreter_call.completed")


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

    def _closing(self) -> Events:
        yield self._event("response.image_generation_call.completed")
