"""Sources, citations, the provider's own tools and files, as parts of a UI message."""

from gateway.formats.ai_sdk.message_writer import MessageWriter
from gateway.formats.ai_sdk.schema import PROVIDERS_OWN, UIPart
from gateway.model.events import Citation, File, ProviderToolUse, Source
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


class ArtifactWriter:
    """Adds artifacts to a message, and keeps its citations in step with its text."""

    def __init__(self, message: MessageWriter) -> None:
        self.citations: list[Citation] = []  # they index the message's text parts, joined
        self._message = message
        self._shown: dict[str, int] = {}  # the step that each source or tool was shown in
        self._running: dict[str, object] = {}  # the input that each such tool was shown with
        self._step = 0
        self._earlier_citations = self._earlier_length = self._length = 0

    def continue_from(self, parts: list[JsonObject]) -> None:
        """Take account of the parts that the message had before this stream."""
        for part in map(UIPart.model_validate, parts):
            if part.type == "text":
                self.count_text(part.text)
            elif part.source_id:
                self._shown[part.source_id] = self._step
            elif part.is_providers_own and part.state == "input-available":
                self._running[part.tool_call_id] = part.input
        self.next_step()

    def count_text(self, text: str) -> None:
        self._length += len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2

    def next_step(self) -> None:
        self._step += 1
        self._earlier_citations, self._earlier_length = len(self.citations), self._length

    def reset_step(self) -> None:
        for shown in [shown for shown, step in self._shown.items() if step == self._step]:
            del self._shown[shown]
            self._running.pop(shown, None)
        del self.citations[self._earlier_citations :]
        self._length = self._earlier_length

    def add_source(self, source: Source) -> None:
        if source["id"] in self._shown:  # an earlier step found it too
            return
        self._shown[source["id"]] = self._step
        self._message.open_step()
        if "url" in source:
            title = {"title": source["title"]} if "title" in source else {}
            self._message.add("source-url", sourceId=source["id"], url=source["url"], **title)
        else:  # the SDK demands a type and a title, which providers do not always give
            document = {"mediaType": "application/octet-stream", "title": source.get("title", "")}
            self._message.add("source-document", sourceId=source["id"], **document)

    def add_citation(self, cited: Citation) -> None:
        start, end = (self._earlier_length + at for at in (cited["start"], cited["end"]))
        self.citations.append(Citation(sourceId=cited["sourceId"], start=start, end=end))
        if "quote" in cited:
            self.citations[-1]["quote"] = cited["quote"]
        if "location" in cited:
            self.citations[-1]["location"] = cited["location"]

    def add_file(self, file: File) -> None:
        url = file.get("url") or f"data:{file['mediaType']};base64,{file['data']}"
        self._message.next_part()
        self._message.add("file", url=url, mediaType=file["mediaType"])

    def show_tool(self, use: ProviderToolUse) -> None:
        tool_id, tool_input = use["id"], use.get("input") or {}
        if tool_id not in self._running:
            self._shown[tool_id] = self._step
            self._message.next_part()
        # Some providers tell the input only at the end. The SDK can update only this step's parts.
        if self._shown.get(tool_id) == self._step and self._running.get(tool_id) != tool_input:
            self._running[tool_id] = tool_input
            call = {"toolCallId": tool_id, "toolName": use["name"], "input": tool_input}
            flags = {"providerExecuted": True, "providerMetadata": PROVIDERS_OWN}
            self._message.add("tool-input-available", **call, **flags)
        output = use.get("output")
        if use["status"] == "done":
            self._end(tool_id, "tool-output-available", output={} if output is None else output)
        elif use["status"] == "failed":
            self._end(tool_id, "tool-output-error", errorText=_as_text(output))

    def fail_tools(self, why: str) -> None:
        for tool_id in list(self._running):
            self._end(tool_id, "tool-output-error", errorText=why)

    def _end(self, tool_id: str, kind: str, **result: object) -> None:
        del self._running[tool_id]
        self._message.add(kind, toolCallId=tool_id, providerExecuted=True, **result)


def _as_text(output: object) -> str:
    match output:
        case {"error": str(error)} | str(error):
            return error
    return jsonio.dumps(output).decode() if output else "the tool failed"
