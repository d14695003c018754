"""What the fake provider says: two wire formats, with the fields and sizes of the real services.

The frames are written, not recorded. A token holds its send time, as eight hex digits.
"""

import re
import time
from dataclasses import dataclass
from typing import Any, Literal

import orjson

Wire = Literal["openai-chat", "anthropic"]
Content = Literal["text", "tool"]

TOKEN = "~%08x"
# The paced provider's token is one word after a space, which a filter holds back and lets go whole.
WORD = " q%08xq"
STAMP = re.compile(rb"q([0-9a-f]{8})q")
CLOCK_WRAPS_AT = 2**32
TOOL = "take_note"
ARGUMENTS_OPEN, ARGUMENTS_CLOSE = '{"note": "', '"}'
MODELS: dict[Wire, str] = {"openai-chat": "gpt-4o-2024-08-06", "anthropic": "claude-haiku-4-5"}


def now() -> int:
    """Microseconds, on the clock that tokens carry."""
    return time.monotonic_ns() // 1000 % CLOCK_WRAPS_AT


def elapsed_ms(start: int, end: int) -> float:
    return (end - start) % CLOCK_WRAPS_AT / 1000


@dataclass(frozen=True)
class Frames:
    """One answer, as HTTP chunks. `token` awaits its send time: `token % now()`."""

    opening: bytes
    token: bytes
    closing: bytes

    @classmethod
    def of(cls, opening: list[bytes], token: bytes, closing: list[bytes]) -> "Frames":
        return cls(
            b"".join(map(_chunk, opening)),
            b"%x\r\n%b\r\n" % (len(token % 0), token),
            b"".join(map(_chunk, closing)),
        )


def _chunk(frame: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(frame), frame)


def _chat_frame(choices: list[Any], usage: dict[str, int] | None = None) -> bytes:
    chunk = {
        "id": "chatcmpl-0123456789abcdefghijklmnopqrs",
        "object": "chat.completion.chunk",
        "created": 1798200000,
        "model": MODELS["openai-chat"],
        "service_tier": "default",
        "system_fingerprint": "fp_0123456789",
        "choices": choices,
        "usage": usage,
        "obfuscation": "abcdefgh",
    }
    return b"data: %b\n\n" % orjson.dumps(chunk)


def _chat_delta(finish: str | None = None, **delta: Any) -> bytes:
    return _chat_frame([{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}])


def _chat_arguments(piece: str) -> bytes:
    return _chat_delta(tool_calls=[{"index": 0, "function": {"arguments": piece}}])


def _chat_ending(finish: str) -> list[bytes]:
    usage = {"prompt_tokens": 20, "completion_tokens": 200, "total_tokens": 220}
    return [_chat_delta(finish), _chat_frame([], usage), b"data: [DONE]\n\n"]


def _claude_frame(kind: str, **fields: Any) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), orjson.dumps({"type": kind, **fields}))


def _claude_delta(**delta: str) -> bytes:
    return _claude_frame("content_block_delta", index=0, delta=delta)


def _claude_arguments(piece: str) -> bytes:
    return _claude_delta(type="input_json_delta", partial_json=piece)


def _claude_opening(**block: Any) -> list[bytes]:
    message: dict[str, Any] = {
        "id": "msg_0123456789abcdefghijklmn",
        "type": "message",
        "role": "assistant",
        "model": MODELS["anthropic"],
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": {"input_tokens": 20, "output_tokens": 1},
    }
    return [
        _claude_frame("message_start", message=message),
        _claude_frame("content_block_start", index=0, content_block=block),
    ]


def _claude_ending(reason: str) -> list[bytes]:
    delta = {"stop_reason": reason, "stop_sequence": None}
    return [
        _claude_frame("content_block_stop", index=0),
        _claude_frame("message_delta", delta=delta, usage={"output_tokens": 200}),
        _claude_frame("message_stop"),
    ]


_CHAT_CALL = {
    "index": 0,
    "id": "call_0123456789abcdefghijklmn",
    "type": "function",
    "function": {"name": TOOL, "arguments": ""},
}

WORDS: dict[Wire, Frames] = {
    "openai-chat": Frames.of(
        [_chat_delta(role="assistant", content="", refusal=None)],
        _chat_delta(content=WORD),
        _chat_ending("stop"),
    ),
    "anthropic": Frames.of(
        _claude_opening(type="text", text=""),
        _claude_delta(type="text_delta", text=WORD),
        _claude_ending("end_turn"),
    ),
}

FRAMES: dict[tuple[Wire, Content], Frames] = {
    ("openai-chat", "text"): Frames.of(
        [_chat_delta(role="assistant", content="", refusal=None)],
        _chat_delta(content=TOKEN),
        _chat_ending("stop"),
    ),
    ("openai-chat", "tool"): Frames.of(
        [_chat_delta(role="assistant", tool_calls=[_CHAT_CALL]), _chat_arguments(ARGUMENTS_OPEN)],
        _chat_arguments(TOKEN),
        [_chat_arguments(ARGUMENTS_CLOSE), *_chat_ending("tool_calls")],
    ),
    ("anthropic", "text"): Frames.of(
        _claude_opening(type="text", text=""),
        _claude_delta(type="text_delta", text=TOKEN),
        _claude_ending("end_turn"),
    ),
    ("anthropic", "tool"): Frames.of(
        [
            *_claude_opening(type="tool_use", id="toolu_0123456789abcdef", name=TOOL, input={}),
            _claude_arguments(ARGUMENTS_OPEN),
        ],
        _claude_arguments(TOKEN),
        [_claude_arguments(ARGUMENTS_CLOSE), *_claude_ending("tool_use")],
    ),
}
