"""The adapter for Bedrock's ConverseStream API."""

import asyncio
import itertools
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from gateway.model.errors import unsupported
from gateway.model.messages import MediaPart
from gateway.model.request import NamedTool, Request, Tool
from gateway.providers.adapt.caching import SYSTEM, TOOLS, Lifetime
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.history import (
    EMPTY,
    STOPPED,
    Conversation,
    Exchange,
    PastTurn,
    UserTurn,
    alternate,
)
from gateway.providers.adapt.provider_tools import Offers
from gateway.providers.base import Adapter, drop_empty
from gateway.providers.bedrock import profiles
from gateway.providers.bedrock.artifacts import SYSTEM_TOOLS
from gateway.providers.bedrock.non_streaming import WholeAnswerParser
from gateway.providers.bedrock.parser import BedrockParser
from gateway.providers.bedrock.settings import BedrockSettings, domain_of
from gateway.providers.bedrock.sigv4 import Signer
from gateway.providers.parsing.parser import Parser
from gateway.providers.profiles import claude
from gateway.providers.profiles.profile import Profile
from gateway.util import jsonio
from gateway.util.json_shapes import shape
from gateway.util.jsonio import JsonObject

_HAS_SYSTEM_TOOLS = re.compile(r"nova-(premier|[2-9])")
_FORMATS = {
    **{f"image/{name}": name for name in ("png", "jpeg", "gif", "webp")},
    "application/pdf": "pdf",
    "application/msword": "doc",
    "application/vnd.ms-excel": "xls",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": "xlsx",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": "docx",
    "text/csv": "csv",
    "text/html": "html",
    "text/markdown": "md",
    "text/plain": "txt",
}


class BedrockAdapter(Adapter[BedrockSettings]):
    """Writes requests for any vendor's model on Bedrock."""

    settings_type = BedrockSettings
    parser = BedrockParser
    request_id_header = "x-amzn-requestid"
    block_fields = shape(
        "text",
        reasoningContent=shape("redactedContent", reasoningText=shape("text signature")),
        toolUse=shape("toolUseId name", input="any"),
    )

    def __init__(self, name: str, settings: BedrockSettings) -> None:
        super().__init__(name, settings)
        self._signer = Signer(settings.region)

    def vendor_url(self) -> str:
        region = self.settings.region or ""
        return f"https://bedrock-runtime.{region}.{domain_of(region)}"

    def origin(self, model: str) -> str:
        # One vendor's models refuse another's reasoning blocks.
        return f"{super().origin(model)}/{profiles.vendor_of(model) or 'any'}"

    def profile(self, model: str) -> Profile:
        profile, style = super().profile(model), self.settings.reasoning_style
        return profiles.in_style(profile, style, self._vendor(model)) if style else profile

    def endpoint(self, draft: Draft) -> tuple[str, type[Parser[Any]]]:
        if draft.profile.streams_with_tools or not draft.request.tools:
            return super().endpoint(draft)
        draft.warn("tools", "the answer comes in one piece: this model cannot stream beside tools")
        return self.url(draft.model).removesuffix("-stream"), WholeAnswerParser

    def url(self, model: str) -> str:
        return f"{self.base_url}/model/{quote(model, safe='')}/converse-stream"

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        if self.settings.api_key:
            return await super().credentials(url, body)
        return await asyncio.to_thread(self._signer.sign, url, body)

    def output_limit(self, draft: Draft) -> int | None:
        """Without a limit, Bedrock cuts Claude off far below what it can write."""
        reasoning = draft.request.reasoning
        if draft.profile.max_output_tokens or (reasoning and reasoning.budget_tokens):
            return claude.output_limit(draft, claude.DEFAULT_MAX_TOKENS)
        return draft.request.max_tokens

    def check_media(self, part: MediaPart) -> None:
        _part(part, itertools.count())

    def offers(self, draft: Draft) -> Offers:
        has_them = _HAS_SYSTEM_TOOLS.search(self.known_as(draft.model))
        return dict.fromkeys(SYSTEM_TOOLS, ()) if has_them else {}

    def body(self, draft: Draft) -> JsonObject:
        request, conversation = draft.request, self.conversation(draft)
        is_claude, markers = self._is_claude(draft.model), conversation.markers
        extras = profiles.reasoning_fields(draft)
        if betas := profiles.betas_for(self.known_as(draft.model), draft.betas):
            extras["anthropic_beta"] = betas
        tools, choice = request.tools, _tool_choice(request)
        # Converse has no "none", and refuses a history of tool use that comes without tools.
        # Claude takes its own "none"; for the others that history is told as text.
        if request.tool_choice == "none" or not tools:
            tools = (tools or _tools_used(conversation)) if is_claude else []
            if tools:
                extras["tool_choice"] = {"type": "none"}
        elif request.parallel_tool_calls is False:  # only in Claude's own form, in place of ours
            extras["tool_choice"], choice = claude.tool_choice(request), None
        if request.top_k is not None:
            is_nova = self._vendor(draft.model) == "amazon"
            top_k = request.top_k
            extras |= {"inferenceConfig": {"topK": top_k}} if is_nova else {"top_k": top_k}
        if TOOLS in markers and not is_claude:
            del markers[TOOLS]
            draft.warn("cache", "a tool's marker was left out, since this model takes none there")
        specs = _with_cache_points(list(map(_tool, tools)), markers.get(TOOLS))
        if request.tool_choice != "none":
            specs += (
                {"systemTool": {"name": SYSTEM_TOOLS[t.type]}} for t in request.provider_tools
            )
        system = conversation.system_parts if SYSTEM in markers else [conversation.system]
        takes_status = "status" not in draft.profile.unknown_fields
        turns = _turns(
            conversation, with_tools=bool(tools), has_config=bool(specs), with_status=takes_status
        )
        return drop_empty(
            system=_with_cache_points([{"text": s} for s in system if s], markers.get(SYSTEM)),
            messages=alternate(turns, "content"),
            toolConfig=specs and drop_empty(tools=specs, toolChoice=choice),
            inferenceConfig=drop_empty(
                maxTokens=draft.output_limit,
                temperature=request.temperature,
                topP=request.top_p,
                stopSequences=request.stop,
            ),
            outputConfig=_output_config(request.response_schema),
            serviceTier=drop_empty(type=request.service_tier),
            additionalModelRequestFields=extras,
        )

    @staticmethod
    def is_inline(block: JsonObject) -> bool:
        return block.keys() <= {"text", "reasoningContent", "toolUse"}

    def _vendor(self, model: str) -> str | None:
        known_as = self.known_as(model)
        return "anthropic" if known_as.startswith("claude") else profiles.vendor_of(known_as)

    def _is_claude(self, model: str) -> bool:
        vendor = self._vendor(model)
        said_so = self.settings.reasoning_style in claude.STYLES
        return vendor == "anthropic" or (vendor is None and said_so)


def _with_cache_points(
    blocks: list[JsonObject], markers: dict[int, Lifetime] | None, first_part: int = 0
) -> list[JsonObject]:
    """Add a cache point after each marked block. `blocks` are a turn's from `first_part` on."""
    if not markers:
        return blocks
    marked = []
    for part, block in enumerate(blocks, first_part):
        marked.append(block)
        if lifetime := markers.get(part):
            ttl = lifetime if lifetime == "1h" else None
            marked.append({"cachePoint": drop_empty(type="default", ttl=ttl)})
    return marked


def _tools_used(conversation: Conversation) -> list[Tool]:
    turns = (turn for turn in conversation.turns if isinstance(turn, PastTurn))
    names = dict.fromkeys(e.name for turn in turns for e in turn.exchanges)
    return [Tool.model_construct(name=name) for name in names]


def _tool(tool: Tool) -> JsonObject:
    schema = {"json": tool.parameters}
    spec = drop_empty(name=tool.name, description=tool.description, inputSchema=schema)
    return {"toolSpec": spec | drop_empty(strict=tool.strict or None)}


def _tool_choice(request: Request) -> JsonObject | None:
    if isinstance(request.tool_choice, NamedTool):
        return {"tool": {"name": request.tool_choice.name}}
    return {"any": {}} if request.tool_choice == "required" else None


def _output_config(schema: JsonObject | None) -> JsonObject | None:
    if schema is None:
        return None
    structure = {"jsonSchema": {"name": "response", "schema": jsonio.dumps(schema).decode()}}
    return {"textFormat": {"type": "json_schema", "structure": structure}}


def _turns(
    conversation: Conversation, *, with_tools: bool, has_config: bool, with_status: bool
) -> Iterator[tuple[str, list[JsonObject]]]:
    document_numbers = itertools.count(1)  # a document's name must be unique
    beside_results = False
    for position, turn in enumerate(conversation.turns):
        markers = conversation.markers.get(position)
        if isinstance(turn, UserTurn):
            blocks = [_part(part, document_numbers) for part in turn.parts]
            kinds = {kind for block in blocks for kind in block}
            if "document" in kinds and "text" not in kinds:  # refused without text beside it
                blocks.append({"text": "(see the document)"})
            if "document" in kinds and beside_results:  # which Claude refuses
                yield "assistant", [{"text": STOPPED}]
                beside_results = False
            yield "user", _with_cache_points(blocks, markers)
            continue
        beside_results = with_tools and bool(turn.exchanges)
        text = [{"text": turn.text}] if turn.text else []
        if with_tools or not turn.exchanges:
            blocks = turn.blocks if has_config else _without_system_tools(turn.blocks)
            said = blocks or [*text, *map(_call, turn.exchanges)]
            results = [_result(e, with_status=with_status) for e in turn.exchanges]
        else:
            said = [*text, *map(_call_as_text, turn.exchanges)]
            results = [block for e in turn.exchanges for block in _result_as_text(e)]
        if markers:
            said = said[:-1] + _with_cache_points(said[-1:], markers)
        yield "assistant", said
        yield "user", _with_cache_points(results, markers, 1)


def _without_system_tools(blocks: list[JsonObject]) -> list[JsonObject]:
    """Drop the uses of Bedrock's own tools, which Converse rejects in a request without tools."""
    return [block for block in blocks if not block.keys() & {"toolUse", "toolResult"}]


def _call(e: Exchange) -> JsonObject:
    return {"toolUse": {"toolUseId": e.id, "name": e.name, "input": e.input}}


def _call_as_text(e: Exchange) -> JsonObject:
    return {"text": f"I called {e.name} with {jsonio.dumps(e.input).decode()}"}


def _result_as_text(e: Exchange) -> list[JsonObject]:
    return [{"text": f"{e.name} returned: {e.result_text}"}, *_images(e)]


def _images(e: Exchange) -> list[JsonObject]:
    return [_part(image, iter(())) for image in e.images]


def _result(e: Exchange, *, with_status: bool) -> JsonObject:
    text = e.result if with_status else e.result_text
    content = [{"text": text if text.strip() else EMPTY}, *_images(e)]  # blank text is refused
    status = "error" if e.failed and with_status else None
    return {"toolResult": drop_empty(toolUseId=e.id, content=content, status=status)}


def _part(part: str | MediaPart, document_numbers: Iterator[int]) -> JsonObject:
    if isinstance(part, str):
        return {"text": part}
    if part.media_type not in _FORMATS:
        raise unsupported("mediaType", f"Bedrock does not read {part.media_type}")
    if part.url and not part.url.startswith("s3://"):
        raise unsupported("url", "Bedrock fetches only from s3://; send the bytes inline")
    source = {"s3Location": {"uri": part.url}} if part.url else {"bytes": part.data}
    media: JsonObject = {"format": _FORMATS[part.media_type], "source": source}
    if part.is_image:
        return {"image": media}
    if part.citations:
        media["citations"] = {"enabled": True}
        if part.data and part.media_type.startswith("text/"):  # Only plain text and PDF are cited.
            media |= {"format": "txt", "source": {"text": part.text}}
    return {"document": media | {"name": f"document {next(document_numbers)}"}}
