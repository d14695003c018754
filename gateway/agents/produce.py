"""The sources, citations and files of a run's turns, gathered for its ending."""

from collections.abc import Iterable

from gateway.core.events import Citation, Done, File, Produced, Source


def produced_in(turns: Iterable[Done]) -> Produced:
    """Citations come to index the text of all the turns, joined."""
    sources: dict[str, Source] = {}  # a source has the same id in every turn
    citations: list[Citation] = []
    files: list[File] = []
    shift = 0
    for turn in turns:
        for source in turn.get("sources", ()):
            sources.setdefault(source["id"], source)
        for cited in turn.get("citations", ()):
            citations.append(
                {**cited, "start": shift + cited["start"], "end": shift + cited["end"]}
            )
        files += turn.get("files", ())
        shift += len(turn["message"]["content"].encode("utf-16-le")) // 2
    produced = Produced()
    if sources:
        produced["sources"] = list(sources.values())
    if citations:
        produced["citations"] = citations
    if files:
        produced["files"] = files
    return produced
