"""What a turn has besides its text and calls: sources, citations, the provider's tools, and files.

Each wire's reader reports these as it finds them, as often as its provider repeats them. Here they
become events that keep the same promises on every wire:

- A source is sent once, before any citation of it. Its `url` can only be a web address.
- A citation is sent once, after the text that it spans.
- A tool is `running` once, and then `done` or `failed` once.
"""

import hashlib
import re
import secrets
from typing import Any

from gateway.model.events import (
    Artifacts,
    Citation,
    DocumentLocation,
    File,
    ProviderToolEvent,
    Source,
)
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.answer import Span
from gateway.providers.parsing.parts import TextPart
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_WEB_ADDRESS = re.compile(r"https?://[^\x00-\x1f]+", re.IGNORECASE)
_MEDIA_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+(; ?[\w.+-]+=[\w.+-]+)*", re.ASCII)
_DATA_URL = re.compile(r"data:([^,]{0,200});base64,")


class ArtifactCollector:
    """Collects one turn's artifacts, redacts them if there is a filter, and queues their events."""

    def __init__(self, accumulator: Accumulator) -> None:
        self.files: list[File] = []
        self._accumulator = accumulator
        self._redactor = accumulator.redactor
        self._sources: dict[str, Source] = {}
        self._citations: dict[tuple[str, Span], Citation] = {}
        self._tools: dict[str, ProviderToolEvent] = {}  # the latest event of each

    def add_to(self, artifacts: Artifacts) -> None:
        if self._sources:
            artifacts["sources"] = list(self._sources.values())
        rewriter = self._accumulator.rewriter
        if citations := rewriter.citations if rewriter else list(self._citations.values()):
            artifacts["citations"] = citations
        if self.files:
            artifacts["files"] = self.files

    def add_source(self, url: object, title: object = None, key: object = None) -> str | None:
        """Report a source, and return its id in any turn. `key` tells apart those with no `url`."""
        url, title = _text(url), _text(title)
        if not (identity := url or key or title):
            return None
        digest = hashlib.sha256(str(identity).encode(errors="replace")).hexdigest()
        source = Source(id=f"src_{digest[:16]}")
        if source["id"] not in self._sources:
            url, title = self._redactor.text(url), self._redactor.text(title)
            if _WEB_ADDRESS.fullmatch(url):  # a page links to it, and `javascript:` would run
                source["url"], url = url, ""
            if title or url:
                source["title"] = title or url
            self._sources[source["id"]] = source
            self._accumulator.send({"type": "source", **source})
        return source["id"]

    def add_results(self, results: object) -> JsonObject | None:
        """Report a search's `[{url, title}]`, and return the search's `output`."""
        found = [self.add_source(each.get("url"), each.get("title")) for each in objects(results)]
        ids = list(dict.fromkeys(filter(None, found)))
        return {"sourceIds": ids} if ids else None

    def span_of(self, part: TextPart) -> Span | None:
        """Locate a whole block that has ended, for wires on which a citation supports all of it."""
        self._accumulator.release_text()
        return self._accumulator.answer.locate(part, 0, len(str(part.text)))

    def cite(
        self,
        source_id: str | None,
        span: Span | None,
        quote: object = None,
        location: DocumentLocation | None = None,
    ) -> None:
        if not source_id or not span or (source_id, span) in self._citations:
            return
        citation = Citation(sourceId=source_id, start=span[0], end=span[1])
        if quote := _text(quote):
            citation["quote"] = self._redactor.text(quote)
        if location:
            citation["location"] = location
        self._citations[source_id, span] = citation
        self._accumulator.send({"type": "citation", **citation})

    def start_tool(self, provider_id: object, name: str, tool_input: Any = None) -> str:
        """Report that a provider's tool runs, and return the id that the client knows it by."""
        tool_id = _text(provider_id) or f"tool_{secrets.token_hex(12)}"
        if tool_id not in self._tools:
            event = ProviderToolEvent(type="provider-tool", id=tool_id, name=name, status="running")
            self._send_tool(event, tool_input, None)
        return tool_id

    def end_tool(
        self, tool_id: str, output: Any = None, *, failed: bool = False, tool_input: Any = None
    ) -> None:
        """Report a tool's result. Some providers tell its `tool_input` only once it has run."""
        started = self._tools[tool_id]
        if started["status"] == "running":
            self._accumulator.count_use(started["name"])
            ended = started.copy()
            ended["status"] = "failed" if failed else "done"
            self._send_tool(ended, tool_input, output)

    def abandon_tools(self, why: str) -> None:
        """Fail the tools that still run, because the turn is over and no result will come."""
        for event in [event.copy() for event in self._tools.values()]:
            if event["status"] == "running":
                event["status"] = "failed"
                self._send_tool(event, None, {"error": why})

    def add_file(self, media_type: object, *, data: object = None, url: object = None) -> None:
        """Report a file. `data` is base64, and `url` a web address or a data URL."""
        data, url = _text(data), _text(url)
        if inline := _DATA_URL.match(url):
            media_type, data = inline[1], url[inline.end() :]
        known = _MEDIA_TYPE.fullmatch(_text(media_type))
        file = File(
            id=f"file_{secrets.token_hex(12)}",
            mediaType=known[0] if known else "application/octet-stream",
        )
        if data:
            file["data"] = self._redactor.file(file["mediaType"], data) if self._redactor else data
        elif _WEB_ADDRESS.fullmatch(url):
            file["url"] = self._redactor.text(url)
        else:
            return
        self.files.append(file)
        self._accumulator.send({"type": "file", **file})

    def _send_tool(self, event: ProviderToolEvent, tool_input: Any, output: Any) -> None:
        if self._redactor:
            tool_input, output = self._redactor.json([tool_input, output])
        if tool_input:
            event["input"] = tool_input
        if output:
            event["output"] = output
        self._tools[event["id"]] = event
        self._accumulator.send(event)


def code_output(stdout: object, stderr: object = None, exit_code: object = None) -> JsonObject:
    """Build the `output` of `code_execution`."""
    output = {"stdout": stdout or "", "stderr": stderr or None, "exitCode": exit_code}
    return {field: value for field, value in output.items() if value is not None}


def parsed(arguments: object) -> object:
    """Parse a tool's input, which a wire may give as JSON in a string."""
    try:
        return jsonio.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments


def objects(value: object) -> list[JsonObject]:
    """List the objects in what should be a list of them, so that an odd entry costs no answer."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
