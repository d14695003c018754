"""The events that start, fill and stop a message's content blocks."""

from collections.abc import Callable

from gateway.formats.encoding import around_text, event_frame
from gateway.formats.messages.reasoning_state import MARK
from gateway.formats.parts import PartTracker, TextKind
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


class ContentBlocks(PartTracker):
    """Writes blocks one at a time, as clients expect."""

    def __init__(self, send: Callable[[bytes], None]) -> None:
        super().__init__()
        self.has_unsigned_thinking = False
        self._send = send
        self._signature: str | None = None
        self._around_text = b"", b""

    def start_block(self, block: JsonObject) -> None:
        self.start_part(kind_of(block))
        self._send_event("content_block_start", content_block=block)

    def add_arguments(self, arguments: str) -> None:
        self._send_delta({"type": "input_json_delta", "partial_json": arguments})

    def cite(self, citation: JsonObject) -> None:
        if self.open_kind == "text":
            self._send_delta({"type": "citations_delta", "citation": citation})

    def sign(self, signature: str) -> None:
        """End the thinking, which is empty if the model hid it."""
        if self.open_kind != "reasoning":
            self._start_text("reasoning")
        self._signature = signature
        self.end_part()

    def add_whole(self, block: JsonObject) -> None:
        """Write a whole block. Clients read an input or a compaction's summary only from deltas."""
        if "input" in block:
            self.start_block(block | {"input": {}})
            self.add_arguments(jsonio.dumps(block["input"]).decode())
        elif block["type"] == "compaction":
            self.start_block(block | {"content": None})
            streamed = {key: block.get(key) for key in ("content", "encrypted_content")}
            self._send_delta({"type": "compaction_delta", **streamed})
        else:
            self.start_block(block)
        self.end_part()

    def withdraw(self) -> None:
        """End the open block as incomplete. Clients leave it out, so the next takes its index."""
        self._send_event("content_block_stop", incomplete=True)
        self.open_kind = None
        self.index -= 1

    def _start_text(self, kind: TextKind) -> None:
        field = "text" if kind == "text" else "thinking"
        self.start_block({"type": field, field: ""} | ({} if kind == "text" else {"signature": ""}))
        delta = {"type": f"{field}_delta", field: ""}
        event = {"type": "content_block_delta", "index": self.index, "delta": delta}
        self._around_text = around_text(event_frame(event))

    def _write_text(self, text: str) -> None:
        self._send(jsonio.dumps(text).join(self._around_text))

    def _write_end(self) -> None:
        if self.open_kind == "reasoning":  # clients drop thinking that has no signature
            signature, self._signature = self._signature, None
            self.has_unsigned_thinking |= signature is None
            self._send_delta({"type": "signature_delta", "signature": signature or MARK})
        self._send_event("content_block_stop")

    def _send_delta(self, delta: JsonObject) -> None:
        self._send_event("content_block_delta", delta=delta)

    def _send_event(self, event_type: str, **fields: object) -> None:
        self._send(event_frame({"type": event_type, "index": self.index, **fields}))


def kind_of(block: JsonObject) -> str:
    """Give a block's kind as `PartTracker` names it."""
    return "reasoning" if block["type"] == "thinking" else str(block["type"])
