"""Rewriting all the text that a request would bring to a provider, as an input filter does.

A provider's own form of a turn, its blocks or what a Messages client wrote, repeats the turn's text
and may be signed. It is never edited: if it holds anything to change it is dropped, and the
provider is sent the turn as the unified request has it. Images, binary files and addresses stay as
they are.
"""

import base64
from collections.abc import Callable, Container
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel

from gateway.model.messages import AssistantMessage, Blocks, MediaPart, Message, Part, TextPart
from gateway.model.passthrough import Passthrough, WrittenMessage, digest_of_message
from gateway.model.request import Request
from gateway.util import jsonio

# In a provider's own forms, these keys hold what no model reads as text.
_OPAQUE = frozenset(
    {
        *("signature", "thoughtSignature", "thought_signature", "opaque", "redactedContent"),
        *("encrypted_content", "encrypted_index", "authorization_token"),
        *("resumption", "fallback_credit_token"),
    }
)

_M = TypeVar("_M", bound=BaseModel)


def rewrite_text(request: Request, change: Callable[[str], str]) -> Request:
    """Return the request with `change` applied to each of its texts."""
    return _Rewriter(change).request(request)


def rewrite_message(message: Message, change: Callable[[str], str]) -> Message:
    """Return the message with `change` applied to each of its texts."""
    return _Rewriter(change).message(message)


class _Rewriter:
    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change

    def request(self, request: Request) -> Request:
        messages = list(map(self.message, request.messages))
        return _with(
            self._fields(request, "system", "prompt", "context", "response_schema"),
            messages=messages,
            tools=[self._fields(tool, "description", "parameters") for tool in request.tools],
            approvals=[self._fields(approval, "reason") for approval in request.approvals],
            provider_options={
                wire: self._fields(options, "body")
                for wire, options in request.provider_options.items()
            },
            passthrough=request.passthrough and self._passthrough(request.passthrough, messages),
        )

    def message(self, message: Message) -> Message:
        if isinstance(message, AssistantMessage):
            calls = [self._fields(call, "input") for call in message.tool_calls]
            turn = _with(self._fields(message, "content", "reasoning", "name"), tool_calls=calls)
            keeps_blocks = turn is message and not self._would_change(message.blocks)
            return turn if keeps_blocks else _with(turn, blocks=None)
        if isinstance(message.content, list):
            message = _with(message, content=list(map(self._part, message.content)))
            return self._fields(message, "name")
        return self._fields(message, "content", "name")

    def _part(self, part: Part) -> Part:
        if isinstance(part, TextPart):
            return self._fields(part, "text")
        file: MediaPart = self._fields(part, "filename")
        if (text := file.text) and (changed := self._change(text)) != text:
            return _with(file, data=base64.b64encode(changed.encode() or b" ").decode())
        return file

    def _would_change(self, blocks: Blocks | None) -> bool:
        if blocks is None:
            return False
        data: object = blocks.data
        with suppress(ValueError):
            data = jsonio.loads(blocks.data)
        return bool(self._json(data, _OPAQUE) != data)

    def _passthrough(self, passthrough: Passthrough, messages: list[Message]) -> Passthrough:
        digests = set(map(digest_of_message, messages))
        written = [
            each
            if each.digest in digests and self._json(each.written, _OPAQUE) == each.written
            else WrittenMessage(digest="", written={}, is_essential=each.is_essential)
            for each in passthrough.messages
        ]
        # A tool's name must stay the one that the unified request has.
        tools = [
            self._json(tool) | {key: tool[key] for key in ("name", "type") if key in tool}
            for tool in passthrough.tools
        ]
        return _with(
            self._fields(passthrough, "attribution", "output_config", "thinking"),
            messages=written,
            tools=tools,
            other_fields=self._json(passthrough.other_fields, _OPAQUE),
        )

    def _fields(self, model: _M, *names: str) -> _M:
        present = (name for name in names if name in type(model).model_fields)
        return _with(model, **{name: self._json(getattr(model, name)) for name in present})

    def _json(self, value: Any, opaque: Container[str] = ()) -> Any:
        """Change each string in a JSON value, keys too, but for the values of `opaque` keys."""
        match value:
            case str():
                return self._change(value)
            case list():
                return [self._json(item, opaque) for item in value]
            case {"type": "base64" | "redacted_thinking"} if opaque:
                return value
            case dict():
                return {
                    self._change(key): item if key in opaque else self._json(item, opaque)
                    for key, item in value.items()
                }
        return value


def _with(model: _M, **fields: Any) -> _M:
    """Copy a model with the fields that differ, so that an unset field stays unset."""
    changed = {name: value for name, value in fields.items() if value != getattr(model, name)}
    return model.model_copy(update=changed) if changed else model
