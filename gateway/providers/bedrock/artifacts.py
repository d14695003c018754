"""Sources, citations, system tools and images, as Bedrock's content blocks hold them."""

import base64

from gateway.model.events import DocumentLocation, DocumentUnit
from gateway.model.request import ProviderToolName
from gateway.providers.bedrock.blocks import server_tool
from gateway.providers.parsing.artifacts import ArtifactCollector, code_output, objects
from gateway.providers.parsing.errors import stream_error
from gateway.providers.parsing.parts import OpaquePart, Part, TextPart
from gateway.util.jsonio import JsonObject

SYSTEM_TOOLS: dict[ProviderToolName, str] = {
    "web_search": "nova_grounding",
    "code_execution": "nova_code_interpreter",
}
_OUR_NAMES = {theirs: ours for ours, theirs in SYSTEM_TOOLS.items()}
_UNITS: dict[str, DocumentUnit] = {
    "documentChar": "character",
    "documentPage": "page",
    "documentChunk": "block",
}


class BedrockArtifacts:
    """Reports the artifacts in each block that ends."""

    def __init__(self, artifacts: ArtifactCollector) -> None:
        self._artifacts = artifacts

    def on_image(self, part: Part, delta: JsonObject) -> None:
        if error := delta.get("error"):
            raise stream_error(error)
        if piece := (delta.get("source") or {}).get("bytes"):
            part.pieces["image"].append(piece)

    def on_block(self, part: Part) -> None:
        """Read a block that has just ended."""
        if isinstance(part, TextPart):
            self._on_text(part)
        elif pieces := part.pieces.get("image"):
            image_format = (part.fields.get("image") or {}).get("format", "png")
            self._artifacts.add_file(f"image/{image_format}", data=_joined(pieces))
        elif isinstance(part, OpaquePart):
            match server_tool(part):
                case {"toolUse": {"name": str(name), "input": given} as use}:
                    if isinstance(given, dict) and "snippet" in given:
                        given = {"code": given["snippet"]}
                    self._artifacts.start_tool(use.get("toolUseId"), _our_name(name), given)
                case {"toolResult": dict(result)}:
                    self._on_result(result)

    def _on_text(self, part: TextPart) -> None:
        if citations := objects(part.fields.get("citations")):
            span = self._artifacts.span_of(part)
            for citation in citations:
                quoted = objects(citation.get("sourceContent"))
                quote = "".join(each.get("text") or "" for each in quoted)
                self._artifacts.cite(self._source_of(citation), span, quote, _location(citation))

    def _source_of(self, citation: JsonObject) -> str | None:
        places = objects(list((citation.get("location") or {}).values()))  # a union has one member
        place, title = places[0] if places else {}, citation.get("title")
        url = place.get("url") or citation.get("source")
        key = place.get("documentIndex"), title
        return self._artifacts.add_source(url, title or place.get("domain"), key)

    def _on_result(self, result: JsonObject) -> None:
        name = _our_name(str(result.get("type", "tool")).removesuffix("_result"))
        tool_id = self._artifacts.start_tool(result.get("toolUseId"), name)
        output, failed = result["content"], result.get("status") == "error"
        match output:
            case [{"json": {"stdOut": stdout} as ran}]:
                output = code_output(stdout, ran.get("stdErr"), ran.get("exitCode"))
            case _ if name == "web_search" and not failed:
                output = None  # Nova keeps the results to itself, and sends a placeholder
        self._artifacts.end_tool(tool_id, output, failed=failed)


def _our_name(name: str) -> str:
    return _OUR_NAMES.get(name, name)


def _joined(pieces: list[str]) -> str:
    """Join pieces of base64, each of which has its own padding."""
    if not any(piece.endswith("=") for piece in pieces[:-1]):
        return "".join(pieces)
    return base64.b64encode(b"".join(map(base64.b64decode, pieces))).decode()


def _location(citation: JsonObject) -> DocumentLocation | None:
    for kind, place in (citation.get("location") or {}).items():
        match place:
            case {"documentIndex": int(index), "start": int(start), "end": int(end)} if (
                kind in _UNITS
            ):
                return DocumentLocation(document=index, unit=_UNITS[kind], start=start, end=end)
    return None
