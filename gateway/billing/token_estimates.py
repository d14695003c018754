"""Token counts without a tokenizer: each byte of text weighs what its kind usually does.

Long text is sampled, so an estimate takes microseconds at any size. benchmarks/README.md gives the
error.
"""

import string
from collections.abc import Iterable, Iterator

from gateway.model.messages import AssistantMessage, MediaPart, Message
from gateway.model.request import Request
from gateway.providers.parsing.calls import Call
from gateway.providers.parsing.parts import Part, ReasoningPart, TextPart
from gateway.util import jsonio

_SAMPLE_LENGTH = 1024
_MESSAGE_TOKENS = 4  # for its role and its marks
_CALL_TOKENS = 15  # for the marks around a call or a tool's declaration
_MEDIA_TOKENS = 1200  # for an image, or for a page
_BASE64_PER_PAGE = 80_000

_MOST_PER_ESTIMATED = 2  # the estimate has been 40% too low, and tokenizers differ besides
_MOST_PER_IMAGE = 5000
_MOST_PER_BASE64 = 2  # a page of plain text can be a kilobyte of a PDF
_TOOL_PROMPT_TOKENS = 600  # what a provider adds to explain tools to its model
_BYTES_PER_TOKEN = 3


def _hundredths(byte: int) -> int:
    """Weigh one byte of UTF-8, in hundredths of a token."""
    if byte in b"\xd0\xd1":  # opens a Cyrillic letter, which at 28 a byte came out 59% too high
        return 8
    if byte > 127:
        return 28
    if chr(byte) in string.ascii_letters:
        return 21
    return 15 if chr(byte) == " " else 60


_WEIGHTS = bytes(map(_hundredths, range(256)))


def output_tokens(parts: Iterable[Part]) -> int:
    """Estimate what has been streamed, which leaves out thinking that the provider hides."""
    tokens = 0.0
    for part in parts:
        if isinstance(part, TextPart | ReasoningPart):
            tokens += _tokens(part.text.utf8)
        elif isinstance(part, Call):
            tokens += _CALL_TOKENS + _tokens(part.name) + _tokens(part.arguments.utf8)
    return round(tokens)


def output_bytes(parts: Iterable[Part]) -> int:
    """Count the streamed bytes, which bound the tokens since no token is less than a byte."""
    return sum(
        part.size if isinstance(part, Call) else len(part.text.utf8)
        for part in parts
        if isinstance(part, TextPart | ReasoningPart | Call)
    )


def input_tokens(request: Request) -> int:
    """Estimate a request's input, with a usual size for each picture and document."""
    history = request.history
    tokens: float = _MESSAGE_TOKENS * len(history) + _CALL_TOKENS * len(request.tools)
    texts = [request.system or ""]
    for message in history:
        for piece in _pieces(message):
            if isinstance(piece, str):
                texts.append(piece)
            else:
                tokens += _media_tokens(piece)
    if request.tools:
        tokens += _tokens(jsonio.dumps([tool.declaration for tool in request.tools]))
    if request.response_schema:
        tokens += _tokens(jsonio.dumps(request.response_schema))
    return round(tokens + _tokens("".join(texts)))


def most_input_tokens(request: Request, estimate: int, body_bytes: int) -> int:
    """Bound the input that a request holds, given its `estimate` and its size on the wire."""
    media = 0
    for part in media_in(request):
        size = len(part.data or "")
        body_bytes -= size
        if part.is_image:
            media += _MOST_PER_IMAGE
        elif not _is_text(part):
            media += size * _MOST_PER_BASE64
    # The body also has what only its provider can read, such as earlier searches' results.
    text = max(estimate * _MOST_PER_ESTIMATED, body_bytes // _BYTES_PER_TOKEN)
    return text + media + (_TOOL_PROMPT_TOKENS if request.tools else 0)


def media_in(request: Request) -> Iterator[MediaPart]:
    for message in request.history:
        if not isinstance(message.content, str):
            yield from (part for part in message.content if isinstance(part, MediaPart))


def _is_text(part: MediaPart) -> bool:
    return part.media_type.startswith("text/") or part.media_type.endswith(("json", "xml"))


def _pieces(message: Message) -> Iterator[str | MediaPart]:
    if isinstance(message.content, str):
        yield message.content
    else:
        yield from (p if isinstance(p, MediaPart) else p.text for p in message.content)
    if isinstance(message, AssistantMessage):
        for call in message.tool_calls:
            yield call.name + jsonio.dumps(call.input).decode()


def _media_tokens(part: MediaPart) -> float:
    if part.is_image or part.data is None:
        return _MEDIA_TOKENS
    if _is_text(part):
        return len(part.data) / 5  # three bytes in four characters, and nearly four to a token
    return _MEDIA_TOKENS * (1 + len(part.data) // _BASE64_PER_PAGE)


def _tokens(text: str | bytes | bytearray) -> float:
    sample = text[:: len(text) // _SAMPLE_LENGTH | 1]
    utf8 = sample.encode(errors="replace") if isinstance(sample, str) else sample
    return sum(utf8.translate(_WEIGHTS)) / 100 * len(text) / len(sample) if sample else 0
