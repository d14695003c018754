"""Requests to Anthropic's Messages API."""

import base64
from collections.abc import Iterator

from gateway.core.errors import unsupported
from gateway.core.jsonio import JsonObject
from gateway.core.messages import MediaPart, UserMessage
from gateway.core.request import NamedTool, Request, Tool
from gateway.providers import claude
from gateway.providers.adapter import Adapter, given
from gateway.providers.anthropic.blocks import CONTAINER, answered_ids, sendable
from gateway.providers.anthropic.parser import AnthropicParser
from gateway.providers.anthropic.settings import AnthropicSettings
from gateway.providers.history import Conversation, PastTurn, alternate

_INLINE_BLOCKS = ("text", "thinking", "redacted_thinking", "tool_use", "fallback")


class AnthropicAdapter(Adapter[AnthropicSettings]):
    settings_type = AnthropicSettings
    parser = AnthropicParser
    default_base_url = "https://api.anthropic.com"
    request_id_header = "request-id"
    # The newer version, 2026-10-21, refuses `temperature` and `top_p` on every model.
    wire_headers = {"anthropic-version": "2023-06-01"}

    def url(self, model: str) -> str:
        return f"{self.base_url.removesuffix('/v1')}/v1/messages"

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        key = self.settings.api_key
        return {"x-api-key": key.value} if key else {}

    def body(self, request: Request, model: str) -> JsonObject:
        conversation = self.conversation(request, model)
        extras = {}
        if request.reasoning:
            style = self.settings.reasoning_style
            extras = claude.thinking_fields(request.reasoning, style, request.max_tokens)
        if request.response_schema is not None:
            output_format = {"type": "json_schema", "schema": request.response_schema}
            extras.setdefault("output_config", {})["format"] = output_format
        default_max_tokens = max(self.settings.default_max_tokens, claude.tokens_needed(extras))
        return given(
            model=model,
            stream=True,
            max_tokens=request.max_tokens or default_max_tokens,
            system=conversation.system,
            messages=alternate(_turns(conversation), "content"),
            tools=[self._tool(tool) for tool in request.tools],
            tool_choice=_tool_choice(request),
            temperature=request.temperature,
            top_p=request.top_p,
            stop_sequences=request.stop,
            container=_container(conversation),
            **extras,
        )

    @staticmethod
    def is_inline(block: JsonObject) -> bool:
        return block.get("type") in _INLINE_BLOCKS

    def _tool(self, tool: Tool) -> JsonObject:
        return given(
            name=tool.name,
            description=tool.description,
            input_schema=tool.parameters,
            # Without this, the server holds back each argument until it is whole.
            eager_input_streaming=self.settings.eager_tool_streaming or None,
        )


def _tool_choice(request: Request) -> JsonObject | None:
    choice = request.tool_choice
    if isinstance(choice, NamedTool):
        return {"type": "tool", "name": choice.name}
    if choice and request.tools:
        return {"type": "any" if choice == "required" else choice}
    return None


def _container(conversation: Conversation) -> object:
    last = conversation.turns[-1]
    blocks = last.blocks if isinstance(last, PastTurn) else ()
    return next((block.get("id") for block in blocks if block.get("type") == CONTAINER), None)


def _turns(conversation: Conversation) -> Iterator[tuple[str, list[JsonObject]]]:
    turns = conversation.turns
    answered = answered_ids(b for t in turns if isinstance(t, PastTurn) for b in t.blocks)
    last_question = max(at for at, turn in enumerate(turns) if isinstance(turn, UserMessage))
    for position, turn in enumerate(turns):
        if isinstance(turn, UserMessage):
            yield "user", [_part(part) for part in turn.parts]
            continue
        blocks = sendable(turn.blocks, answered if position < last_question else None)
        yield "assistant", blocks or _rebuilt(turn)
        results = [
            given(type="tool_result", tool_use_id=e.id, content=e.result, is_error=e.failed or None)
            for e in turn.exchanges
        ]
        yield "user", results


def _rebuilt(turn: PastTurn) -> list[JsonObject]:
    text = [{"type": "text", "text": turn.text}] if turn.text else []
    calls = (
        {"type": "tool_use", "id": e.id, "name": e.name, "input": e.input} for e in turn.exchanges
    )
    return [*text, *calls]


def _part(part: str | MediaPart) -> JsonObject:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.data is None:
        source = {"type": "url", "url": part.as_url}
    elif part.is_image or part.media_type == "application/pdf":
        source = {"type": "base64", "media_type": part.media_type, "data": part.data}
    elif part.media_type.startswith("text/"):
        text = base64.b64decode(part.data).decode(errors="replace")
        source = {"type": "text", "media_type": "text/plain", "data": text}
    else:
        raise unsupported(
            "mediaType", f"Anthropic reads images, PDF and text, not {part.media_type}"
        )
    return {"type": "image" if part.is_image else "document", "source": source}
