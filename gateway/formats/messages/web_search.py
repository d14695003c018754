"""Another provider's web searches and citations, in the form of Claude's."""

import secrets
from collections.abc import Iterator

from gateway.formats.messages.reasoning_state import MARK, SERVER_TOOL_ID
from gateway.model.events import Citation, ProviderToolUse, Source
from gateway.util.jsonio import JsonObject

# For each unit: Claude's kind of citation, and how the names of its bounds end.
_LOCATIONS = {
    "character": ("char_location", "char_index"),
    "page": ("page_location", "page_number"),
    "block": ("content_block_location", "block_index"),
}


class Searches:
    """Holds searches and citations until they have a place, since some come in mid-text."""

    def __init__(self) -> None:
        self._sources: dict[str, Source] = {}
        self._titles: dict[str, str | None] = {}
        self._unlisted: dict[str, Source] = {}
        self._ended: list[ProviderToolUse] = []
        self._citations: list[Citation] = []

    @property
    def has_ended_search(self) -> bool:
        return bool(self._ended)

    def add_source(self, source: Source) -> None:
        self._titles[source["id"]] = source.get("title")
        if "url" in source:
            self._sources[source["id"]] = self._unlisted[source["id"]] = source

    def add_citation(self, citation: Citation) -> None:
        self._citations.append(citation)

    def add_use(self, use: ProviderToolUse) -> None:
        if use["name"] == "web_search" and use["status"] != "running":
            self._ended.append(use)

    def take_citations(self) -> list[JsonObject]:
        citations, self._citations = self._citations, []
        return [claudes for citation in citations if (claudes := self._citation(citation))]

    def take_blocks(self, *, is_last: bool = False) -> Iterator[JsonObject]:
        """Give each ended search's blocks. A source that none lists goes with the last search."""
        uses, self._ended = self._ended, []
        if is_last and self._unlisted and not uses:
            uses = [ProviderToolUse(id="", name="web_search", status="done")]
        for use in uses:
            use_id, asked = SERVER_TOOL_ID + secrets.token_hex(12), use.get("input")
            asked = asked if isinstance(asked, dict) else {}
            yield {"type": "server_tool_use", "id": use_id, "name": "web_search", "input": asked}
            content = self._results(use, takes_the_rest=use is uses[-1])
            yield {"type": "web_search_tool_result", "tool_use_id": use_id, "content": content}

    def _citation(self, citation: Citation) -> JsonObject | None:
        quoted = {"cited_text": citation.get("quote", "")}
        if source := self._sources.get(citation["sourceId"]):
            kind = "web_search_result_location"
            return {"type": kind, **_page(source), **quoted, "encrypted_index": MARK}
        if location := citation.get("location"):
            kind, bound = _LOCATIONS[location["unit"]]
            return {
                "type": kind,
                **quoted,
                "document_index": location["document"],
                "document_title": self._titles.get(citation["sourceId"]),
                f"start_{bound}": location["start"],
                f"end_{bound}": location["end"],
            }
        return None

    def _results(self, use: ProviderToolUse, *, takes_the_rest: bool) -> object:
        if use["status"] == "failed":
            return {"type": "web_search_tool_result_error", "error_code": "unavailable"}
        output = use.get("output")
        ids = output.get("sourceIds", []) if isinstance(output, dict) else []
        found = {key: self._sources[key] for key in ids if key in self._sources}
        if takes_the_rest:
            found |= self._unlisted
        for key in found:
            self._unlisted.pop(key, None)
        result = {"type": "web_search_result", "encrypted_content": MARK}
        return [result | _page(source) for source in found.values()]


def _page(source: Source) -> dict[str, str]:
    return {"url": source["url"], "title": source.get("title", source["url"])}
