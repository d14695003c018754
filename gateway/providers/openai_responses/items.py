"""The output items of a response, and which of them can go back in a request."""

from dataclasses import dataclass, field

from gateway.core import jsonio
from gateway.core.jsonio import JsonObject
from gateway.providers.parsing.calls import Call


@dataclass(slots=True)
class Item:
    order: float
    announced: JsonObject = field(default_factory=dict)
    call: Call | None = None
    text: list[str] = field(default_factory=list)
    reasoning_part: tuple[str, int] | None = None  # the one being streamed
    whole: JsonObject | None = None

    @property
    def kind(self) -> str | None:
        streamed = "message" if self.text else "reasoning" if self.reasoning_part else None
        kind: str | None = (self.whole or self.announced).get("type", streamed)
        return "function_call" if self.call and not kind else kind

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


def replayable(items: list[Item]) -> list[JsonObject] | None:
    whole = [finished for item in items if (finished := item.finished())]
    kept = [item for item in whole if item["type"] != "reasoning" or carries_its_reasoning(item)]
    if len(kept) < len(whole):  # an id would make the server ask for the missing reasoning
        for item in kept:
            if item["type"] in ("message", "function_call"):
                item.pop("id", None)
    while kept and kept[-1]["type"] == "reasoning":  # refused with nothing after it
        kept.pop()
    plain = all(item["type"] == "message" and not item.get("phase") for item in kept)
    return None if plain else kept
