"""Sources, citations, the provider's tools and images, as Chat Completions servers send them."""

from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.artifacts import ArtifactCollector, code_output, objects, parsed
from gateway.util.jsonio import JsonObject

_GROQ_NAMES = {
    "search": "web_search",
    "browser_search": "web_search",
    "visit": "web_fetch",
    "python": "code_execution",
}


class ChatArtifacts:
    """Reports the artifacts that compatible servers add to their chunks."""

    def __init__(self, artifacts: ArtifactCollector, accumulator: Accumulator) -> None:
        self._artifacts = artifacts
        self._accumulator = accumulator
        self._source_list: object = None
        self._cited: list[tuple[str | None, JsonObject]] = []
        self._tool_ids: dict[str, str] = {}
        self._is_counted = False  # the provider has said how often it searched

    def on_source_list(self, chunk: JsonObject) -> None:
        """Perplexity repeats it in every chunk. Its `[n]` in the text is the nth source."""
        listed = chunk.get("search_results") or chunk.get("citations")
        if listed != self._source_list and isinstance(listed, list):
            self._source_list = listed
            self._artifacts.add_results([{"url": s} if isinstance(s, str) else s for s in listed])

    def on_delta(self, delta: JsonObject) -> None:
        for annotation in objects(delta.get("annotations")):
            if isinstance(cited := annotation.get("url_citation", annotation), dict):
                source_id = self._artifacts.add_source(cited.get("url"), cited.get("title"))
                self._cited.append((source_id, cited))
        for image in objects(delta.get("images")):
            match image:
                case {"image_url": {"url": url}}:
                    self._artifacts.add_file("image/png", url=url)
        for tool in objects(delta.get("executed_tools")):
            self._on_executed(tool)

    def on_counts(self, counts: JsonObject) -> None:
        uses = counts.get("server_tool_use_details") or counts.get("server_tool_use")  # OpenRouter
        if isinstance(uses, dict):
            self._is_counted = True
            self._accumulator.set_uses("web_search", uses.get("web_search_requests"))
        elif queries := counts.get("num_search_queries"):  # Perplexity
            self._is_counted = True
            self._accumulator.set_uses("web_search", queries)

    def finish(self) -> None:
        if (self._cited or self._source_list) and not (self._is_counted or self._tool_ids):
            self._accumulator.count_use("web_search")  # a search model's sources are the only sign
        # An annotation may come before the text that it spans. OpenRouter's have no span: 0, 0.
        for source_id, cited in self._cited:
            match cited:
                case {"start_index": int(start), "end_index": int(end)}:
                    span = self._accumulator.answer.locate_written(start, end)
                    self._artifacts.cite(source_id, span, cited.get("content"))

    def _on_executed(self, tool: JsonObject) -> None:
        """Groq sends a tool once as it starts, and again with its output."""
        key, kind = f"{tool.get('index')} {tool.get('arguments')}", str(tool.get("type"))
        name, given = _GROQ_NAMES.get(kind, kind), parsed(tool.get("arguments"))
        if name == "code_execution" and isinstance(given, str):
            given = {"code": given}
        self._tool_ids[key] = self._artifacts.start_tool(self._tool_ids.get(key), name, given)
        if (output := tool.get("output")) is None:
            return
        match tool:
            case {"search_results": {"results": [_, *_] as results}}:
                output = self._artifacts.add_results(results)
            case {"browser_results": [_, *_] as results}:
                output = self._artifacts.add_results(results)
            case _ if name == "code_execution":
                output = code_output(output)
        self._artifacts.end_tool(self._tool_ids[key], output)
        for result in objects(tool.get("code_results")):
            self._artifacts.add_file("image/png", data=result.get("png"))
