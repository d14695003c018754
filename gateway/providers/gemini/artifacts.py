"""Sources, citations, built-in tools and files, as Gemini's parts and metadata hold them."""

from typing import NamedTuple

from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.answer import Answer, Span
from gateway.providers.parsing.artifacts import ArtifactCollector, code_output, objects
from gateway.util.jsonio import JsonObject

_SLACK_BYTES = 4  # Gemini's offsets can be a little off, which the segment's own text shows


def spans_of(segments: list[JsonObject], answer: Answer) -> list[Span | None]:
    """Locate Gemini's segments, which count bytes, in the answer. None if one does not fit."""
    written = answer.written.encode()
    ranges = [_byte_range(segment, written) for segment in segments]
    characters, previous = {0: 0}, 0
    for offset in sorted({offset for each in ranges for offset in each or ()}):
        characters[offset] = characters[previous] + len(written[previous:offset].decode())
        previous = offset
    return [r and answer.locate_written(characters[r[0]], characters[r[1]]) for r in ranges]


def _byte_range(segment: JsonObject, written: bytes) -> tuple[int, int] | None:
    start, end = segment.get("startIndex") or 0, segment.get("endIndex") or 0
    if not 0 <= start < end:
        return None
    if text := (segment.get("text") or "").encode(errors="replace"):
        if not written.startswith(text, start):
            latest_end = start + len(text) + _SLACK_BYTES
            start = written.find(text, max(0, start - _SLACK_BYTES), latest_end)
        return (start, start + len(text)) if start >= 0 else None
    is_whole = end <= len(written) and _is_boundary(written, start) and _is_boundary(written, end)
    return (start, end) if is_whole else None


def _is_boundary(utf8: bytes, offset: int) -> bool:
    return offset == len(utf8) or not 0x80 <= utf8[offset] < 0xC0


_OUR_NAMES = {"GOOGLE_SEARCH_WEB": "web_search", "URL_CONTEXT": "web_fetch"}
# Gemini 2.5 shows a file search as code, which never gets a result.
_FILE_SEARCH_CODE = "print(file_search.query("
_TITLE_LENGTH = 80


class _Use(NamedTuple):
    """One that metadata tells of, which it does only once the use is over."""

    name: str
    input: JsonObject
    error: str | None = None


class GeminiArtifacts:
    """Reports the artifacts in parts and in grounding metadata."""

    def __init__(self, artifacts: ArtifactCollector, accumulator: Accumulator) -> None:
        self._artifacts = artifacts
        self._accumulator = accumulator
        self._latest: dict[str, str] = {}  # the id of each tool's latest use that came as a part
        self._queries: set[str] = set()
        self._fetched: dict[str, bool] = {}  # whether each address could be read
        self._unreported: list[_Use] = []
        self._chunks: list[str | None] = []  # the source of each grounding chunk
        self._supports: list[JsonObject] = []

    def on_part(self, part: JsonObject) -> None:
        """Read a part that is neither text nor a function call."""
        match part:
            case {"thought": True}:  # such as an image model's drafts
                pass
            case {"inlineData": dict(file)} | {"fileData": dict(file)}:
                data, url = file.get("data"), file.get("fileUri")
                self._artifacts.add_file(file.get("mimeType"), data=data, url=url)
            case {"executableCode": {"code": str(code)} as use}:
                name = "file_search" if code.startswith(_FILE_SEARCH_CODE) else "code_execution"
                self._start(use, name, {"code": code})
            case {"codeExecutionResult": dict(result)}:
                failed = result.get("outcome", "OUTCOME_OK") != "OUTCOME_OK"
                text = result.get("output")
                output = code_output("", text) if failed else code_output(text)
                self._end(result, "code_execution", output, failed=failed)
            case {"toolCall": dict(use)}:
                self._start(use, _name_of(use), _input_of(use))
            case {"toolResponse": dict(result)}:
                self._end(result, _name_of(result))

    def on_metadata(self, candidate: JsonObject) -> None:
        for page in objects((candidate.get("urlContextMetadata") or {}).get("urlMetadata")):
            url, status = page.get("retrievedUrl"), str(page.get("urlRetrievalStatus"))
            if url and url not in self._fetched:
                self._fetched[url] = was_read = status.endswith("SUCCESS")
                error = None if was_read else status
                self._unreported.append(_Use("web_fetch", {"url": url}, error))
        grounding = candidate.get("groundingMetadata") or {}
        for query in grounding.get("webSearchQueries") or ():
            if query and query not in self._queries:
                self._queries.add(query)
                self._unreported.append(_Use("web_search", {"query": query}))
        # A later frame may repeat the chunks so far, or hold only those that are new.
        chunks = [self._source_of(chunk) for chunk in grounding.get("groundingChunks") or ()]
        repeats = chunks[: len(self._chunks)] == self._chunks
        self._chunks += chunks[len(self._chunks) :] if repeats else chunks
        self._supports += objects(grounding.get("groundingSupports"))

    def report_uses(self) -> None:
        """Report those that metadata has told of, unless parts have told of the same tool."""
        uses, self._unreported = self._unreported, []
        for name, tool_input, error in uses:
            if name not in self._latest:
                tool_id = self._artifacts.start_tool(None, name, tool_input)
                self._artifacts.end_tool(tool_id, error and {"error": error}, failed=bool(error))

    def finish(self) -> None:
        if self._queries:
            self._accumulator.set_uses("web_search", len(self._queries))
        for url, was_read in self._fetched.items():  # by now with its title, if it was cited
            if was_read:
                self._artifacts.add_source(url)
        if not self._supports:
            return
        segments = [support.get("segment") or {} for support in self._supports]
        spans = spans_of(segments, self._accumulator.answer)
        for support, span in zip(self._supports, spans, strict=True):
            for index in support.get("groundingChunkIndices") or ():
                if 0 <= index < len(self._chunks):
                    self._artifacts.cite(self._chunks[index], span)

    def _start(self, use: JsonObject, name: str, tool_input: object) -> None:
        self._latest[name] = self._artifacts.start_tool(use.get("id"), name, tool_input)
        if name == "file_search" and "code" in use:
            self._artifacts.end_tool(self._latest[name])

    def _end(
        self, result: JsonObject, name: str, output: object = None, *, failed: bool = False
    ) -> None:
        tool_id = self._artifacts.start_tool(result.get("id") or self._latest.get(name), name)
        self._artifacts.end_tool(tool_id, output, failed=failed)

    def _source_of(self, chunk: JsonObject) -> str | None:
        for found in objects(list(chunk.values())):  # `web`, `retrievedContext`, `maps` or `image`
            url, title = found.get("uri") or found.get("sourceUri"), found.get("title")
            excerpt = found.get("text") or ""  # all that tells of a file without a name
            shown = title or (None if url else excerpt[:_TITLE_LENGTH])
            return self._artifacts.add_source(url, shown, title or excerpt)
        return None


def _name_of(use: JsonObject) -> str:
    kind = str(use.get("toolType") or "tool")
    return _OUR_NAMES.get(kind, kind.lower())


def _input_of(use: JsonObject) -> object:
    match arguments := use.get("args"):
        case {"queries": [query, *others] as queries}:
            return {"query": query} | ({"queries": queries} if others else {})
        case {"urls": [url, *others] as urls}:
            return {"url": url} | ({"urls": urls} if others else {})
    return arguments
