"""Sources, citations and the provider's tools, as Anthropic's content blocks hold them."""

from typing import Any

from gateway.model.events import DocumentLocation, DocumentUnit
from gateway.providers.anthropic.blocks import block_of
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.artifacts import ArtifactCollector, code_output, objects
from gateway.providers.parsing.parts import OpaquePart, Part, TextPart
from gateway.util.jsonio import JsonObject

# Each kind of citation of a document: its unit, and how the names of its bounds end.
_LOCATIONS: dict[str, tuple[DocumentUnit, str]] = {
    "char_location": ("character", "char_index"),
    "page_location": ("page", "page_number"),
    "content_block_location": ("block", "block_index"),
}


class AnthropicArtifacts:
    """Reports the artifacts in each block that ends."""

    def __init__(self, artifacts: ArtifactCollector, accumulator: Accumulator) -> None:
        self._artifacts = artifacts
        self._accumulator = accumulator
        self._fetched: dict[str, str] = {}  # a citation names a fetched page only by its title

    def on_block(self, part: Part) -> None:
        """Read a block that has just ended."""
        if isinstance(part, TextPart):
            self._on_text(part)
        elif isinstance(part, OpaquePart):
            match block := block_of(part) or {}:
                case {"type": "server_tool_use" | "mcp_tool_use", "name": str(name)}:
                    self._artifacts.start_tool(block.get("id"), _our_name(name), block.get("input"))
                case {"type": str(kind), "tool_use_id": str(tool_id)}:
                    # The use is in the turn before if that one was paused.
                    name = _our_name(kind.removesuffix("_tool_result"))
                    self._on_result(self._artifacts.start_tool(tool_id, name), block)
                case {"type": "image", "source": {"media_type": media_type, "data": data}}:
                    self._artifacts.add_file(media_type, data=data)

    def on_counts(self, counts: JsonObject) -> None:
        if isinstance(uses := counts.get("server_tool_use"), dict):
            for name in "web_search", "web_fetch":
                self._accumulator.set_uses(name, uses.get(f"{name}_requests"))

    def _on_text(self, part: TextPart) -> None:
        if citations := objects(part.fields.get("citations")):
            span = self._artifacts.span_of(part)
            for citation in citations:
                quote, location = citation.get("cited_text"), _location(citation)
                self._artifacts.cite(self._source_of(citation), span, quote, location)

    def _source_of(self, citation: JsonObject) -> str | None:
        title = citation.get("title") or citation.get("document_title")
        url = citation.get("url") or citation.get("source") or self._fetched.get(str(title))
        return self._artifacts.add_source(url, title, (citation.get("document_index"), title))

    def _on_result(self, tool_id: str, result: JsonObject) -> None:
        output: Any = result.get("content")
        failed = bool(result.get("is_error"))
        match output:
            case {"error_code": code}:
                output, failed = {"error": code}, True
            case list() if result["type"] == "web_search_tool_result":
                output = self._artifacts.add_results(output)
            case {"type": "web_fetch_result", "url": str(url), "content": dict(document)}:
                if title := document.get("title"):
                    self._fetched[str(title)] = url
                output = self._artifacts.add_results([{"url": url, "title": title}])
            case {"return_code": exit_code} as ran:
                output = code_output(ran.get("stdout"), ran.get("stderr"), exit_code)
                # Their bytes are in Anthropic's Files API, and not in the stream.
                if file_ids := [file.get("file_id") for file in objects(ran.get("content"))]:
                    output["fileIds"] = file_ids
        self._artifacts.end_tool(tool_id, output, failed=failed)


def _our_name(name: str) -> str:
    """Give our name for a tool. Claude's code execution has several, such as for bash."""
    return "code_execution" if name.endswith("_code_execution") else name


def _location(citation: JsonObject) -> DocumentLocation | None:
    if known := _LOCATIONS.get(str(citation.get("type"))):
        unit, bound = known
        match [citation.get(key) for key in ("document_index", f"start_{bound}", f"end_{bound}")]:
            case [int(document), int(start), int(end)]:
                return DocumentLocation(document=document, unit=unit, start=start, end=end)
    return None
