"""The Responses stream: output items, each announced, streamed and then repeated whole.

Items are keyed by `output_index`, since some servers change an item's id with every event. Servers
also skip deltas, `done` events or the final output, so each whole form fills in for what was
missed.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from gateway import jsonio
from gateway.accumulator import Accumulator, Call, count_usage
from gateway.framing.sse import SseFramer
from gateway.jsonio import JsonObject
from gateway.providers.faults import stream_fault
from gateway.providers.parser import Parser


@dataclass(slots=True)
class _Item:
    call: Call | None = None
    text: list[str] = field(default_factory=list)
    reasoning_part: tuple[str, int] | None = None  # the one being streamed
    whole: JsonObject | None = None

    def lacks_blob(self) -> bool:
        whole = self.whole or {}
        is_reasoning = whole.get("type") == "reasoning" or self.reasoning_part is not None
        return is_reasoning and not whole.get("encrypted_content")

    def finished(self) -> JsonObject | None:
        """The item as a request carries it, or None if it cannot go back."""
        if self.call:
            if self.call.input is None:
                return None
            arguments = jsonio.dumps(self.call.input).decode()
            call = {"call_id": self.call.id, "name": self.call.name, "arguments": arguments}
            return {"type": "function_call"} | (self.whole or {}) | call
        if self.whole is None and self.text:
            content = [{"type": "output_text", "text": "".join(self.text), "annotations": []}]
            return {"type": "message", "role": "assistant", "content": content}
        if self.whole and self.whole["type"] == "message" and not self.whole.get("content"):
            return None
        return self.whole


def carries_its_reasoning(item: JsonObject) -> bool:
    """Any other reasoning item is looked up by its id, which fails when nothing is stored."""
    return bool(item.get("encrypted_content") or item.get("content"))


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
        self._items: defaultdict[int | str | None, _Item] = defaultdict(_Item)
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
            case "response.output_item.added" if event["item"]["type"] == "function_call":
                self._name_call(self._item(event), event["item"])
            case "response.function_call_arguments.done":
                self._complete_arguments(self._call(self._item(event)), event.get("arguments"))
            case "response.output_item.done":
                self._on_whole_item(self._item(event), jsonio.loads(frame)["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._on_end(event["type"].removeprefix("response."), event["response"])
            case "error":
                raise stream_fault(event)
            case None if "error" in event:
                raise stream_fault(event)

    def blocks(self) -> list[JsonObject] | None:
        items = [finished for item in self._items.values() if (finished := item.finished())]
        kept = [i for i in items if i["type"] != "reasoning" or carries_its_reasoning(i)]
        if len(kept) < len(items):  # an id would make the server ask for the missing reasoning
            for item in kept:
                if item["type"] in ("message", "function_call"):
                    item.pop("id", None)
        while kept and kept[-1]["type"] == "reasoning":  # refused with nothing after it
            kept.pop()
        plain = all(item["type"] == "message" and not item.get("phase") for item in kept)
        return None if plain else kept

    def _item(self, event: JsonObject) -> _Item:
        index = event.get("output_index")
        if index is None:
            index = event.get("item_id") or event.get("item", {}).get("id")
        return self._items[index]

    def _call(self, item: _Item) -> Call:
        item.call = item.call or self.accumulator.open_call(None, None)
        return item.call

    def _name_call(self, item: _Item, fields: JsonObject) -> Call:
        call = self._call(item)
        call.provider_id = call.provider_id or fields.get("call_id")
        call.name = call.name or fields.get("name") or ""
        return call

    def _add_text(self, item: _Item, text: str) -> None:
        self.accumulator.add_text(text)
        item.text.append(text)

    def _add_reasoning(self, item: _Item, part: tuple[str, int], text: str) -> None:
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

    def _on_whole_item(self, item: _Item, whole: JsonObject) -> None:
        item.whole = whole
        match whole["type"]:
            case "function_call":
                self._complete_arguments(self._name_call(item, whole), whole.get("arguments"))
            case "message" if not item.text:
                for part in whole.get("content") or ():
                    self._add_text(item, part.get("text") or part.get("refusal") or "")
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
            raise stream_fault(response.get("error"))
        self._on_final_output(response.get("output") or [])
        if response.get("status") == "incomplete":
            status = "incomplete"
        self.raw_finish_reason = (response.get("incomplete_details") or {}).get("reason") or status
        self.complete = True

    def _on_final_output(self, output: list[JsonObject]) -> None:
        # Positions here need not match `output_index`, so this only fills in for a kind of item
        # that was never streamed, and for the blob of a reasoning item that had none.
        items = list(self._items.values())
        streamed = {item.whole["type"] for item in items if item.whole}
        streamed |= {"message" for item in items if item.text}
        streamed |= {"function_call" for item in items if item.call}
        streamed |= {"reasoning" for item in items if item.reasoning_part}
        for position, whole in enumerate(output):
            item = self._items.get(position)
            if whole["type"] not in streamed:
                self._on_whole_item(self._items[f"final {position}"], whole)
            elif item and item.lacks_blob() and whole.get("encrypted_content"):
                item.whole = whole
