"""Citations as OpenAI's annotations, which count characters where ours count UTF-16 units."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from gateway.model.events import Citation, Done, Source
from gateway.util.jsonio import JsonObject

_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")


class Span(NamedTuple):
    """A citation's source, and its place in the answer in characters."""

    source: Source
    start: int
    end: int

    def as_url_citation(self, text_start: int = 0) -> JsonObject:
        """Make the annotation for a piece of the answer that begins at `text_start`."""
        url, start = self.source["url"], max(self.start - text_start, 0)
        span = {"start_index": start, "end_index": max(self.end - text_start, start)}
        return {"url": url, "title": self.source.get("title", url), **span}


class Spans:
    """Follows an answer's text and sources, to say where each citation stands."""

    def __init__(self) -> None:
        self.length = 0
        self._pairs: list[int] = []  # the unit at which each character of two units begins
        self._sources: dict[str, Source] = {}
        self._cited = 0

    def add_text(self, text: str) -> None:
        if not text.isascii():
            for found in _TWO_UNITS.finditer(text):
                self._pairs.append(self.length + found.start() + len(self._pairs))
        self.length += len(text)

    def add_source(self, source: Source) -> None:
        self._sources[source["id"]] = source

    def urls_of(self, source_ids: Iterable[str]) -> list[str]:
        sources = filter(None, map(self._sources.get, source_ids))
        return [source["url"] for source in sources if "url" in source]

    def of(self, citation: Citation) -> Span:
        self._cited += 1
        source = self._sources.get(citation["sourceId"], Source(id=citation["sourceId"]))
        return Span(source, self._index(citation["start"]), self._index(citation["end"]))

    def remaining(self, done: Done) -> list[Span]:
        """List the spans not yet streamed. With no citation, each source gets an empty one."""
        for source in done.get("sources", ()):
            self.add_source(source)
        spans = [self.of(citation) for citation in done.get("citations", [])[self._cited :]]
        return spans if self._cited else [Span(s, 0, 0) for s in self._sources.values()]

    def _index(self, units: int) -> int:
        return units - bisect_left(self._pairs, units)
