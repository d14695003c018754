"""The events of a message's content blocks. One block is open at a time, as clients expect."""

from gateway.formats.messages.reasoning_state import MARK
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


class Content:
    def __init__(self) -> None:
        self.events: list[JsonObject] = []
        self.open_type: str | None = None
        self.has_unsigned_thinking = False
        self._index = -1

    def add_text(self, text: str) -> None:
        if self.open_type != "text":
            self.open({"type": "text", "text": ""})
        self._delta({"type": "text_delta", "text": text})

    def add_thinking(self, thinking: str) -> None:
        if self.open_type != "thinking":
            self.open({"type": "thinking", "thinking": "", "signature": ""})
        self._delta({"type": "thinking_delta", "thinking": thinking})

    def add_arguments(self, arguments: str) -> None:
        self._delta({"type": "input_json_delta", "partial_json": arguments})

    def cite(self, citation: JsonObject) -> None:
        if self.open_type == "text":
            self._delta({"type": "citations_delta", "citation": citation})

    def sign(self, signature: str) -> None:
        """Ends the thinking, which is empty if the model hid it."""
        if self.open_type != "thinking":
            self.open({"type": "thinking", "thinking": "", "signature": ""})
        self._delta({"type": "signature_delta", "signature": signature})
        self._stop()

    def add_whole(self, block: JsonObject) -> None:
        """Clients read an input, and a compaction's summary, only from deltas."""
        if "input" in block:
            self.open(block | {"input": {}})
            self.add_arguments(jsonio.dumps(block["input"]).decode())
        elif block["type"] == "compaction":
            self.open(block | {"content": None})
            streamed = {key: block.get(key) for key in ("content", "encrypted_content")}
            self._delta({"type": "compaction_delta", **streamed})
        else:
            self.open(block)
        self._stop()

    def open(self, block: JsonObject) -> None:
        self.close()
        self._index += 1
        self.open_type = block["type"]
        start = {"type": "content_block_start", "index": self._index, "content_block": block}
        self.events.append(start)

    def close(self) -> None:
        if self.open_type == "thinking":  # clients drop thinking that has no signature
            self.has_unsigned_thinking = True
            self.sign(MARK)
        elif self.open_type:
            self._stop()

    def withdraw(self) -> None:
        """Clients leave an incomplete block out, so the next one takes its index."""
        self._stop(incomplete=True)
        self._index -= 1

    def _delta(self, delta: JsonObject) -> None:
        self.events.append({"type": "content_block_delta", "index": self._index, "delta": delta})

    def _stop(self, **more: bool) -> None:
        self.events.append({"type": "content_block_stop", "index": self._index, **more})
        self.open_type = None
