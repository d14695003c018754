"""Another provider's web searches and citations, in the form of Claude's."""

import secrets
from collections.abc import Iterator

from gateway.formats.messages.reasoning_state import MARK, SERVER_TOOL_ID
from gateway.model.events import Citation, ProviderToolUse, Source
from gateway.util.jsonio import JsonObject


class Searches:
    """Holds them until there is a place between two blocks, since some come in mid-text."""

    def __init__(self) -> None:
        self._sources: dict[str, Source] = {}
        self._unlisted: dict[str, Source] = {}
        self._ended: list[ProviderToolUse] = []
        self._citations: list[Citation] = []

    @property
    def has_ended_search(self) -> bool:
        return bool(self._ended)

    def add_source(self, source: Source) -> None:
        if "url" in source:
            self._sources[source["id"]] = self._unlisted[source["id"]] = source

    def add_citation(self, citation: Citation) -> None:
        self._citations.append(citation)

    def add_use(self, use: ProviderToolUse) -> None:
        if use["name"] == "web_search" and use["status"] != "running":
            self._ended.append(use)

    def take_citations(self) -> list[JsonObject]:
        citations, self._citations = self._citations, []
        return [
            {
                "type": "web_search_result_location",
                **_page(source),
                "cited_text": citation.get("quote", ""),
                "encrypted_index": MARK,
            }
            for citation in citations
            if (source := self._sources.get(citation["sourceId"]))
        ]

    def take_blocks(self, *, is_last: bool = False) -> Iterator[JsonObject]:
        """A source that no search lists goes with the last of them."""
        uses, self._ended = self._ended, []
        if is_last and self._unlisted and not uses:
            uses = [ProviderToolUse(id="", name="web_search", status="done")]
        for use in uses:
            use_id, asked = SERVER_TOOL_ID + secrets.token_hex(12), use.get("input")
            asked = asked if isinstance(asked, dict) else {}
            yield {"type": "server_tool_use", "id": use_id, "name": "web_search", "input": asked}
            content = self._results(use, takes_the_rest=use is uses[-1])
            yield {"type": "web_search_tool_result", "tool_use_id": use_id, "content": content}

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
