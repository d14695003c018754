"""Sources, citations, the provider's tools and files, as the Responses wire's items hold them."""

from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.parsing.artifacts import ArtifactCollector, code_output, objects, parsed
from gateway.providers.parsing.parts import Part, TextPart
from gateway.util.jsonio import JsonObject

TOOL_NAMES = {
    "web_search_call": "web_search",
    "file_search_call": "file_search",
    "code_interpreter_call": "code_execution",
    "image_generation_call": "image_generation",
    "tool_search_call": "tool_search",
    "mcp_call": "mcp",
    "x_search_call": "x_search",  # xAI
    "code_execution_call": "code_execution",  # xAI
    "search_results": "web_search",  # Perplexity
    "fetch_url_results": "web_fetch",  # Perplexity
}
"""The items that stand for a tool that the provider runs, and our names for those tools."""
_PAGE_ACTIONS = ("open_page", "find_in_page", "find")


class ResponsesArtifacts:
    """Reports the artifacts in output items and their annotations."""

    def __init__(self, artifacts: ArtifactCollector, accumulator: Accumulator) -> None:
        self._artifacts = artifacts
        self._accumulator = accumulator
        self._tool_ids: dict[Part, str] = {}  # some servers change an item's id with every event
        self._ended: set[Part] = set()
        self._searches = 0
        self._streamed: list[tuple[TextPart, JsonObject]] = []

    def on_annotation(self, part: TextPart | None, event: JsonObject) -> None:
        """Report a source. Its citation waits for the whole item, since its text may come later."""
        if isinstance(annotation := event.get("annotation"), dict):
            self._source_of(annotation)
            if part and not event.get("content_index"):
                self._streamed.append((part, annotation))

    def on_message(self, part: TextPart, whole: JsonObject) -> None:
        """Report a whole message's citations.

        Offsets count the characters of one entry of `content`, and a part holds all of them.
        """
        contents = objects(whole.get("content"))
        if not any(content.get("annotations") for content in contents):
            return
        self._accumulator.release_text()
        streamed, offset = str(part.text), 0
        for content in contents:
            text = content.get("text") or content.get("refusal") or ""
            length = len(text) if streamed.startswith(text, offset) else 0
            for annotation in objects(content.get("annotations")):
                self._cite(part, annotation, offset, length)
            offset += len(text)

    def cite_streamed(self) -> None:
        """Report streamed annotations, for servers whose whole items lack them or never come."""
        lengths: dict[TextPart, int] = {}
        for part, annotation in self._streamed:
            if part not in lengths:
                contents = objects(part.fields.get("content")) if part.closed else []
                lengths[part] = len((contents[0].get("text") or "") if contents else str(part.text))
            self._cite(part, annotation, 0, lengths[part])

    def on_announced(self, part: Part) -> str | None:
        """Report the item if it is a tool that the provider runs, and return that tool's id."""
        item = part.fields
        name = TOOL_NAMES.get(item.get("type", ""))
        if name and part not in self._tool_ids and item.get("execution") != "client":
            name = str(item.get("name") or name) if name == "mcp" else name
            self._tool_ids[part] = self._artifacts.start_tool(item.get("id"), name, _input_of(item))
        return self._tool_ids.get(part)

    def on_item(self, part: Part) -> None:
        """Read a whole item that is neither a message, nor reasoning, nor a function call."""
        if part in self._ended or not (tool_id := self.on_announced(part)):
            return
        self._ended.add(part)
        item = part.fields
        output = self._output_of(item)
        failed = bool(item.get("error")) or item.get("status") in ("failed", "incomplete")
        if failed:
            output = output or {"error": item.get("error") or item["status"]}
        self._artifacts.end_tool(tool_id, output, failed=failed, tool_input=_input_of(item))
        if TOOL_NAMES.get(item.get("type", "")) == "web_search":
            # Opening a page is an item of the same type, but OpenAI bills only the searches.
            action = item.get("action")
            self._searches += (
                not isinstance(action, dict) or action.get("type") not in _PAGE_ACTIONS
            )
            self._accumulator.set_uses("web_search", self._searches)

    def on_counts(self, response: JsonObject) -> None:
        match response:
            case {"tool_usage": {"web_search": {"num_requests": count}}}:
                self._accumulator.set_uses("web_search", count)

    def _output_of(self, item: JsonObject) -> object:
        """Return a tool's output, and report the sources and files that it holds."""
        match item:
            case {"type": "image_generation_call"}:
                media_type = f"image/{item.get('output_format') or 'png'}"
                self._artifacts.add_file(media_type, data=item.get("result"))
            case {"type": "code_interpreter_call", "outputs": list(outputs)}:
                for output in objects(outputs):
                    self._artifacts.add_file("image/png", url=output.get("url"))
                return code_output("".join(each.get("logs") or "" for each in objects(outputs)))
            case {"type": "file_search_call", "results": results}:
                found = dict.fromkeys(filter(None, map(self._source_of, objects(results))))
                return {"sourceIds": list(found)} if found else None
            case {"action": dict(action)}:  # one that opens a page has that page's `url`
                return self._artifacts.add_results(action.get("sources") or [action])
            case {"results": results} | {"contents": results}:
                return self._artifacts.add_results(results)
        return item.get("output")

    def _source_of(self, found: JsonObject) -> str | None:
        title = found.get("title") or found.get("filename")
        return self._artifacts.add_source(found.get("url"), title, found.get("file_id"))

    def _cite(self, part: TextPart, annotation: JsonObject, offset: int, length: int) -> None:
        source_id = self._source_of(annotation)
        match annotation:
            case {"start_index": int(start), "end_index": int(end)} if start >= 0 and end <= length:
                span = self._accumulator.answer.locate(part, offset + start, offset + end)
                self._artifacts.cite(source_id, span)


def _input_of(item: JsonObject) -> object:
    match item:
        case {"action": {"query": str(query)}} | {"action": {"queries": [query]}} if query:
            return {"query": query}
        case {"action": {"queries": [query, *_] as queries}} | {"queries": [query, *_] as queries}:
            return {"query": query} | ({"queries": queries} if len(queries) > 1 else {})
        case {"action": {"url": str(url)}}:
            return {"url": url}
        case {"code": str(code)} if code:
            return {"code": code}
        case {"revised_prompt": str(prompt)}:
            return {"prompt": prompt}
    return parsed(item.get("arguments"))
