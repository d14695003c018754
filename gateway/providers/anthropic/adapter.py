"""The adapter for Anthropic's Messages API."""

from collections.abc import Iterator
from typing import Any

from gateway.model.messages import MediaPart
from gateway.model.request import ProviderTool, Request, Tool
from gateway.providers.adapt.caching import SYSTEM, TOOLS, with_markers
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.history import (
    Conversation,
    PastTurn,
    UserTurn,
    alternate,
)
from gateway.providers.adapt.provider_tools import DOMAINS, HINTS, Offers, approximate_location
from gateway.providers.anthropic.blocks import answered_ids, sendable
from gateway.providers.anthropic.content import container_in, part_block, result_block, turn_blocks
from gateway.providers.anthropic.parser import AnthropicParser
from gateway.providers.anthropic.passthrough_parser import PassthroughParser
from gateway.providers.anthropic.passthrough_request import (
    beta_header,
    passthrough_body,
    profile_for,
)
from gateway.providers.anthropic.settings import AnthropicSettings
from gateway.providers.base import Adapter, drop_empty
from gateway.providers.parsing.parser import Parser
from gateway.providers.profiles import claude
from gateway.providers.profiles.profile import Profile
from gateway.util.json_shapes import shape
from gateway.util.jsonio import JsonObject

_INLINE_BLOCKS = ("text", "thinking", "redacted_thinking", "tool_use", "fallback")
_OFFERS: Offers = {
    "web_search": (*DOMAINS, *HINTS),
    "web_fetch": (*DOMAINS, "max_uses"),
    "code_execution": (),
}
# Every Claude takes these. The later web tools pass their results through code, and cite none.
_VERSIONS = {
    "web_search": "web_search_20250305",
    "web_fetch": "web_fetch_20250910",
    "code_execution": "code_execution_20250825",
}


class AnthropicAdapter(Adapter[AnthropicSettings]):
    """Writes requests for Anthropic, and for the hosts that speak its format."""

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
        return self.url(draft.model), PassthroughParser if draft.passthrough else self.parser

    def headers(self, draft: Draft) -> dict[str, str]:
        passthrough = draft.passthrough
        return beta_header(passthrough, self.settings.headers) if passthrough else {}

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        key = self.settings.api_key
        return {"x-api-key": key.value} if key else {}

    def profile(self, model: str) -> Profile:
        profile, style = super().profile(model), self.settings.reasoning_style
        return claude.in_style(profile, style) if style else profile

    def adapt(self, draft: Draft) -> None:
        if draft.passthrough:
            draft.profile = profile_for(draft.passthrough, draft.profile)
        super().adapt(draft)

    def output_limit(self, draft: Draft) -> int:
        return claude.output_limit(draft, self.settings.default_max_tokens)

    def check_media(self, part: MediaPart) -> None:
        part_block(part)

    def offers(self, draft: Draft) -> Offers:
        return _OFFERS

    def body(self, draft: Draft) -> JsonObject:
        options = self._options(draft)
        if draft.passthrough:
            is_claude = "claude" in self.known_as(draft.model).lower()
            origin = self.origin(draft.model)
            return passthrough_body(options, draft.passthrough, draft, origin, is_claude=is_claude)
        conversation = self.conversation(draft)
        with_markers(options.get("tools", []), conversation.markers.get(TOOLS))
        last = conversation.turns[-1]
        return options | drop_empty(
            system=_system(conversation),
            messages=alternate(_turns(conversation), "content"),
            container=container_in(last.blocks) if isinstance(last, PastTurn) else None,
        )

    def _options(self, draft: Draft) -> JsonObject:
        """All of the body but the conversation."""
        request, extras = draft.request, claude.thinking_fields(draft)
        if request.response_schema is not None:
            output_format = {"type": "json_schema", "schema": request.response_schema}
            extras.setdefault("output_config", {})["format"] = output_format
        eager = self.settings.eager_tool_streaming
        eager &= "eager_input_streaming" not in draft.profile.unknown_fields
        tools = [_tool(tool, eager=eager) for tool in request.tools]
        tools += (_provider_tool(tool, request) for tool in request.provider_tools)
        return drop_empty(
            model=draft.model,
            stream=True,
            max_tokens=draft.output_limit,
            tools=tools,
            tool_choice=claude.tool_choice(request),
            temperature=request.temperature,
            top_p=request.top_p,
            top_k=request.top_k,
            stop_sequences=request.stop,
            service_tier=request.service_tier and "standard_only",  # The only one to ask for.
            **extras,
        )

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


def _provider_tool(tool: ProviderTool, request: Request) -> JsonObject:
    # A fetched page is cited only if asked, and citations are refused beside a schema.
    cites = tool.type == "web_fetch" and request.response_schema is None
    return drop_empty(
        type=_VERSIONS.get(tool.type, tool.type),
        name=tool.type,
        allowed_domains=tool.allowed_domains,
        blocked_domains=tool.blocked_domains,
        max_uses=tool.max_uses,
        user_location=approximate_location(tool),
        citations={"enabled": True} if cites else None,
    )


def _system(conversation: Conversation) -> str | list[JsonObject]:
    if markers := conversation.markers.get(SYSTEM):
        return with_markers(list(map(part_block, conversation.system_parts)), markers)
    return conversation.system


def _turns(conversation: Conversation) -> Iterator[tuple[str, list[JsonObject]]]:
    turns = conversation.turns
    answered = answered_ids(b for t in turns if isinstance(t, PastTurn) for b in t.blocks)
    last_question = max(at for at, turn in enumerate(turns) if isinstance(turn, UserTurn))
    for position, turn in enumerate(turns):
        markers = conversation.markers.get(position)
        if isinstance(turn, UserTurn):
            yield "user", with_markers(list(map(part_block, turn.parts)), markers)
            continue
        blocks = sendable(turn.blocks, answered if position < last_question else None)
        blocks = blocks or turn_blocks(turn.text, turn.exchanges)
        if markers:
            with_markers(blocks[-1:], markers)
        yield "assistant", blocks
        if turn.exchanges:
            yield "user", with_markers(list(map(result_block, turn.exchanges)), markers, 1)
