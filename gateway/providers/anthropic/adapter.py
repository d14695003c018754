"""Requests to Anthropic's Messages API."""

from collections.abc import Iterator
from typing import Any

from gateway.model.errors import unsupported
from gateway.model.messages import MediaPart
from gateway.model.request import Request, Tool
from gateway.providers.adapt.caching import SYSTEM, TOOLS, with_cache_control
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.history import (
    EMPTY,
    Conversation,
    Exchange,
    PastTurn,
    UserTurn,
    alternate,
    text_of,
)
from gateway.providers.adapt.provider_tools import Offers
from gateway.providers.anthropic import provider_tools
from gateway.providers.anthropic.blocks import CONTAINER, answered_ids, sendable
from gateway.providers.anthropic.parser import AnthropicParser
from gateway.providers.anthropic.passthrough_parser import PassthroughParser
from gateway.providers.anthropic.passthrough_request import beta_header, laid_over, profile_for
from gateway.providers.anthropic.settings import AnthropicSettings
from gateway.providers.base import Adapter, drop_empty
from gateway.providers.parsing.parser import Parser
from gateway.providers.profiles import claude
from gateway.providers.profiles.profile import Profile
from gateway.util.json_shapes import shape
from gateway.util.jsonio import JsonObject

_BINARY_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp", "application/pdf")
_INLINE_BLOCKS = ("text", "thinking", "redacted_thinking", "tool_use", "fallback")


class AnthropicAdapter(Adapter[AnthropicSettings]):
    settings_type = AnthropicSettings
    parser = AnthropicParser
    default_base_url = "https://api.anthropic.com"
    request_id_header = "request-id"
    # The newer version, 2026-10-21, refuses `temperature` and `top_p` on every model.
    wire_headers = {"anthropic-version": "2023-06-01"}
    block_fields = shape(
        "type text thinking signature data id name",
        input="any",
        caller=shape("type tool_id"),
        citations=shape(
            "type cited_text url title source encrypted_index document_index document_title "
            "search_result_index start_char_index end_char_index start_page_number "
            "end_page_number start_block_index end_block_index"
        ),
        **dict.fromkeys(("from", "to"), shape("model")),  # of a fallback to another model
    )
    takes_passthrough = True

    def url(self, model: str) -> str:
        return f"{self.base_url.removesuffix('/v1')}/v1/messages"

    def endpoint(self, draft: Draft) -> tuple[str, type[Parser[Any]]]:
        return self.url(
            draft.model
        ), PassthroughParser if draft.request.passthrough else self.parser

    def headers(self, draft: Draft) -> dict[str, str]:
        passthrough = draft.request.passthrough
        return beta_header(passthrough, self.settings.headers) if passthrough else {}

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        key = self.settings.api_key
        return {"x-api-key": key.value} if key else {}

    def profile(self, model: str) -> Profile:
        profile, style = super().profile(model), self.settings.reasoning_style
        return claude.in_style(profile, style) if style else profile

    def draft(self, request: Request, model: str, profile: Profile) -> Draft:
        if request.passthrough:
            profile = profile_for(request.passthrough, profile)
        return super().draft(request, model, profile)

    def offers(self, draft: Draft) -> Offers:
        return provider_tools.OFFERS

    def body(self, draft: Draft) -> JsonObject:
        request, conversation = draft.request, self.conversation(draft)
        extras = claude.thinking_fields(draft)
        if request.response_schema is not None:
            output_format = {"type": "json_schema", "schema": request.response_schema}
            extras.setdefault("output_config", {})["format"] = output_format
        eager = self.settings.eager_tool_streaming
        eager &= "eager_input_streaming" not in draft.profile.unknown_fields
        tools = [_tool(tool, eager=eager) for tool in request.tools]
        tools += (provider_tools.declaration(tool, request) for tool in request.provider_tools)
        body = drop_empty(
            model=draft.model,
            stream=True,
            max_tokens=claude.output_limit(draft, self.settings.default_max_tokens),
            system=_system(conversation),
            messages=alternate(_turns(conversation), "content"),
            tools=with_cache_control(tools, conversation.markers.get(TOOLS)),
            tool_choice=claude.tool_choice(request),
            temperature=request.temperature,
            top_p=request.top_p,
            top_k=request.top_k,
            stop_sequences=request.stop,
            container=_container(conversation),
            **extras,
        )
        if request.passthrough:
            return laid_over(body, request.passthrough, draft, self.origin(draft.model))
        return body

    @staticmethod
    def is_inline(block: JsonObject) -> bool:
        return block.get("type") in _INLINE_BLOCKS


def _tool(tool: Tool, *, eager: bool) -> JsonObject:
    return drop_empty(
        name=tool.name,
        description=tool.description,
        input_schema=tool.parameters,
        strict=tool.strict or None,
        # Without this, the server holds back each argument until it is whole.
        eager_input_streaming=eager or None,
    )


def _system(conversation: Conversation) -> str | list[JsonObject]:
    if markers := conversation.markers.get(SYSTEM):
        return with_cache_control(list(map(_part, conversation.system_parts)), markers)
    return conversation.system


def _container(conversation: Conversation) -> object:
    last = conversation.turns[-1]
    blocks = last.blocks if isinstance(last, PastTurn) else ()
    return next((block.get("id") for block in blocks if block.get("type") == CONTAINER), None)


def _turns(conversation: Conversation) -> Iterator[tuple[str, list[JsonObject]]]:
    turns = conversation.turns
    answered = answered_ids(b for t in turns if isinstance(t, PastTurn) for b in t.blocks)
    last_question = max(at for at, turn in enumerate(turns) if isinstance(turn, UserTurn))
    for position, turn in enumerate(turns):
        markers = conversation.markers.get(position)
        if isinstance(turn, UserTurn):
            yield "user", with_cache_control(list(map(_part, turn.parts)), markers)
            continue
        blocks = sendable(turn.blocks, answered if position < last_question else None)
        blocks = blocks or _rebuilt(turn)
        if markers:
            with_cache_control(blocks[-1:], markers)
        yield "assistant", blocks
        if turn.exchanges:
            yield "user", with_cache_control(list(map(_result, turn.exchanges)), markers, 1)


def _result(e: Exchange) -> JsonObject:
    text = e.result if e.result.strip() else ""
    content: object = text or (EMPTY if e.failed else None)  # an error must say something
    if e.images:
        content = list(map(_part, e.result_parts))
    return drop_empty(
        type="tool_result", tool_use_id=e.id, content=content, is_error=e.failed or None
    )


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
    elif part.media_type in _BINARY_TYPES:
        source = {"type": "base64", "media_type": part.media_type, "data": part.data}
    elif part.media_type.startswith("text/"):
        source = {"type": "text", "media_type": "text/plain", "data": text_of(part)}
    else:
        raise unsupported(
            "mediaType",
            f"Anthropic reads JPEG, PNG, GIF, WebP, PDF and text, not {part.media_type}",
        )
    return {"type": "image" if part.is_image else "document", "source": source}
