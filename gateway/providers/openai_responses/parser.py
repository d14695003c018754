"""The Responses stream: output items, each announced, streamed and then repeated whole.

Items are keyed by `output_index`, since some servers change an item's id with every event. Servers
also skip deltas, `done` events or the final output, so each whole form fills in for what was
missed.
"""

from contextlib import suppress
from operator import attrgetter

from gateway.core import jsonio
from gateway.core.jsonio import JsonObject
from gateway.providers.openai_responses.items import Item, replayable
from gateway.providers.parsing.accumulator import Accumulator, count_usage
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.errors import stream_error
from gateway.providers.parsing.parser import Parser
from gateway.providers.parsing.sse import SseFramer

# The client would have to answer these, and a function's result cannot.
_OTHER_CLIENT_CALLS = (
    *("custom_tool_call", "computer_call", "local_shell_call", "shell_call", "apply_patch_call"),
    "mcp_approval_request",
)


class ResponsesParser(Parser[bytes]):
    framer = SseFramer
    finish_reasons = {
        "completed": "stop",
        "max_output_tokens": "length",
        "max_tokens": "length",
        "content_filter": "content_filter",
    }

    def __init__(self, accumulator: Accumulator, max_frame_bytes: int) -> None:
        super().__init__(accumulator, max_frame_bytes)
        self._items: list[Item] = []
        self._by_key: dict[int | str | None, Item] = {}
        self._has_reasoned = False

    def read(self, frame: bytes) -> None:
        if frame == b"[DONE]":  # borrowed from Chat Completions; it proves nothing here
            return
        event = jsonio.loads_frame(frame)
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._add_text(self._item(event), event["delta"])
            case "response.function_call_arguments.delta":
                self.accumulator.add_arguments(self._call(self._item(event)), event["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                part = event["type"], event.get("summary_index", 0)
                self._add_reasoning(self._item(event), part, event["delta"])
            case "response.output_item.added":
                self._on_added(event)
            case "response.function_call_arguments.done":
                self._complete_arguments(self._call(self._item(event)), event.get("arguments"))
            case "response.output_item.done":
                self._on_whole_item(self._item(event), jsonio.loads(frame)["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._on_end(event["type"].removeprefix("response."), event["response"])
            case "error":
                raise stream_error(event)
            case None if "error" in event:
                raise stream_error(event)

    def flush(self) -> None:
        self._items.sort(key=attrgetter("order"))
        for item in self._items:
            if item.call and not item.call.size:
                self._complete_arguments(item.call, item.announced.get("arguments"))
        self._report_other_client_calls()

    def blocks(self) -> list[JsonObject] | None:
        return replayable(self._items)

    def _report_other_client_calls(self) -> None:
        """Where its output or an answer follows such a call, the server has run it itself."""
        answered = set()
        for item in reversed(self._items):
            if item.kind == "message":
                break
            whole = item.whole or {}
            kind, call_id = whole.get("type", ""), whole.get("call_id")
            is_for_client = kind in _OTHER_CLIENT_CALLS or whole.get("execution") == "client"
            if call_id and kind.endswith("_output"):
                answered.add(call_id)
            elif is_for_client and call_id not in answered:
                self._name_call(item, whole).why_invalid = f"a {kind} is not a function call"

    def _item(self, event: JsonObject) -> Item:
        key = _key(event)
        if key not in self._by_key:
            self._by_key[key] = self._new_item(key if isinstance(key, int) else len(self._items))
        return self._by_key[key]

    def _new_item(self, order: float) -> Item:
        self._items.append(Item(order))
        return self._items[-1]

    def _on_added(self, event: JsonObject) -> None:
        if self._item(event).whole:  # some servers use one index for every item
            del self._by_key[_key(event)]
        item = self._item(event)
        item.announced = event["item"]
        if item.kind == "function_call":
            self._name_call(item, item.announced)

    def _call(self, item: Item) -> Call:
        item.call = item.call or self.accumulator.open_call(None, None)
        return item.call

    def _name_call(self, item: Item, fields: JsonObject) -> Call:
        call = self._call(item)
        call.provider_id = call.provider_id or fields.get("call_id")
        call.name = call.name or fields.get("name") or ""
        return call

    def _add_text(self, item: Item, text: str) -> None:
        self.accumulator.add_text(text)
        item.text.append(text)

    def _add_reasoning(self, item: Item, part: tuple[str, int], text: str) -> None:
        if not text or (item.reasoning_part and item.reasoning_part[0] != part[0]):
            return  # the same reasoning again, as both summary and raw text
        if self._has_reasoned and item.reasoning_part != part:
            text = "\n\n" + text
        item.reasoning_part, self._has_reasoned = part, True
        self.accumulator.add_reasoning(text)

    def _complete_arguments(self, call: Call, whole: str | None) -> None:
        streamed = str(call.arguments)
        if whole and whole.startswith(streamed):
            self.accumulator.add_arguments(call, whole.removeprefix(streamed))
        elif whole and not _same_json(whole, streamed):
            call.why_invalid = "the provider's whole arguments differ from those that it streamed"

    def _on_whole_item(self, item: Item, whole: JsonObject) -> None:
        item.whole = whole
        match whole["type"]:
            case "function_call":
                call = self._name_call(item, whole)
                self._complete_arguments(call, whole.get("arguments"))
                if whole.get("status") == "incomplete" and not call.is_whole():
                    call.why_invalid = "cut short: the provider marked the call incomplete"
            case "message":
                parts = whole.get("content") or ()
                text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
                streamed = "".join(item.text)
                if text != streamed and text.startswith(streamed):
                    self._add_text(item, text.removeprefix(streamed))
            case "reasoning" if not item.reasoning_part:
                for index, part in enumerate(whole.get("summary") or whole.get("content") or ()):
                    self._add_reasoning(item, ("whole", index), part.get("text") or "")

    def _on_end(self, status: str, response: JsonObject) -> None:
        if counts := response.get("usage"):
            inputs = counts.get("input_tokens_details") or {}
            usage = count_usage(
                counts.get("input_tokens"),
                counts.get("output_tokens"),
                cached=inputs.get("cached_tokens"),
                cache_write=inputs.get("cache_write_tokens"),
                reasoning=(counts.get("output_tokens_details") or {}).get("reasoning_tokens"),
            )
            self.accumulator.set_usage(usage)
        if "failed" in (status, response.get("status")):
            raise stream_error(response.get("error"))
        self._on_final_output(response.get("output") or [])
        if response.get("status") == "incomplete":
            status = "incomplete"
        self.raw_finish_reason = (response.get("incomplete_details") or {}).get("reason") or status
        self.complete = True

    def _on_final_output(self, output: list[JsonObject]) -> None:
        """Neither ids nor positions here need match the stream's, so kinds are matched in order."""
        for kind in "reasoning", "message", "function_call":
            streamed = [item for item in self._items if item.kind == kind]
            final = [(at, whole) for at, whole in enumerate(output) if whole["type"] == kind]
            if len(final) < len(streamed):
                continue
            for item, (_, whole) in zip(streamed, final, strict=False):
                if _adds_to(item, whole):
                    self._on_whole_item(item, whole)
            # What was streamed as one message may be several here, but a call is a call.
            if kind == "function_call" or not streamed:
                for position, whole in final[len(streamed) :]:
                    self._on_whole_item(self._new_item(position - 0.5), whole)


def _key(event: JsonObject) -> int | str | None:
    index: int | None = event.get("output_index")
    return event.get("item_id") or event.get("item", {}).get("id") if index is None else index


def _adds_to(item: Item, final: JsonObject) -> bool:
    return item.whole is None or bool(
        final.get("encrypted_content") and not item.whole.get("encrypted_content")
    )


def _same_json(first: str, second: str) -> bool:
    with suppress(ValueError):
        return bool(jsonio.loads(first) == jsonio.loads(second))
    return False
