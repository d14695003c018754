"""Requests to Bedrock's ConverseStream API."""

import asyncio
import itertools
import re
from collections.abc import Iterator
from urllib.parse import quote

from gateway.core import jsonio
from gateway.core.errors import unsupported
from gateway.core.jsonio import JsonObject
from gateway.core.messages import MediaPart, UserMessage
from gateway.core.request import NamedTool, Request, Tool, portable_name
from gateway.providers import claude
from gateway.providers.adapter import Adapter, given
from gateway.providers.bedrock import families
from gateway.providers.bedrock.parser import BedrockParser
from gateway.providers.bedrock.settings import BedrockSettings
from gateway.providers.bedrock.sigv4 import Signer
from gateway.providers.history import (
    STOPPED,
    Conversation,
    Exchange,
    PastTurn,
    alternate,
    prepare,
)

# Kimi's ids, such as `functions.f:0`, are part of its prompt. It botches calls after any others.
_CALL_IDS: dict[str | None, re.Pattern[str]] = {
    "mistral": re.compile(r"[A-Za-z0-9]{9}"),
    **dict.fromkeys(("moonshot", "moonshotai"), re.compile(r"[A-Za-z0-9_.:-]{1,64}")),
}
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
    settings_type = BedrockSettings
    parser = BedrockParser
    request_id_header = "x-amzn-requestid"

    def __init__(self, name: str, settings: BedrockSettings) -> None:
        super().__init__(name, settings)
        self._signer = Signer(settings.region)

    def vendor_url(self) -> str:
        return f"https://bedrock-runtime.{self.settings.region}.amazonaws.com"

    def origin(self, model: str) -> str:
        # One vendor's models refuse another's reasoning blocks.
        return f"{super().origin(model)}/{families.vendor_of(model) or 'any'}"

    def conversation(self, request: Request, model: str) -> Conversation:
        vendor = families.vendor_of(model)
        pattern = _CALL_IDS.get(vendor, self.call_id_pattern)
        conversation = prepare(request, self.origin(model), pattern)
        strict = vendor in ("meta", "mistral", "writer")
        return conversation.with_a_reply_to_each_result() if strict else conversation

    def url(self, model: str) -> str:
        return f"{self.base_url}/model/{quote(model, safe='')}/converse-stream"

    async def credentials(self, url: str, body: bytes) -> dict[str, str]:
        if self.settings.api_key:
            return await super().credentials(url, body)
        return await asyncio.to_thread(self._signer.sign, url, body)

    def body(self, request: Request, model: str) -> JsonObject:
        conversation = self.conversation(request, model)
        style = self.settings.reasoning_style or families.guess_style(model)
        extras = {}
        if request.reasoning:
            extras = families.reasoning_fields(request.reasoning, style, request.max_tokens)
        tools = request.tools
        # Converse has no "none", and refuses a history of tool use that comes without tools.
        # Claude takes its own "none"; for the others that history is told as text.
        if request.tool_choice == "none" or not tools:
            tools = (tools or _tools_used(conversation)) if self._is_claude(model) else []
            if tools:
                extras["tool_choice"] = {"type": "none"}
        specs = [_tool(tool) for tool in tools]
        takes_status = families.vendor_of(model) != "writer"
        turns = _turns(conversation, with_tools=bool(tools), with_status=takes_status)
        return given(
            system=conversation.system and [{"text": conversation.system}],
            messages=alternate(turns, "content"),
            toolConfig=specs and given(tools=specs, toolChoice=_tool_choice(request)),
            inferenceConfig=given(
                maxTokens=request.max_tokens or claude.tokens_needed(extras) or None,
                temperature=request.temperature,
                topP=request.top_p,
                stopSequences=request.stop,
            ),
            outputConfig=_output_config(request.response_schema),
            additionalModelRequestFields=extras,
        )

    @staticmethod
    def is_inline(block: JsonObject) -> bool:
        return block.keys() <= {"text", "reasoningContent", "toolUse"}

    def _is_claude(self, model: str) -> bool:
        vendor = families.vendor_of(model)
        said_so = self.settings.reasoning_style in families.CLAUDE_STYLES
        return vendor == "anthropic" or (vendor is None and said_so)


def _tools_used(conversation: Conversation) -> list[Tool]:
    turns = (turn for turn in conversation.turns if isinstance(turn, PastTurn))
    names = dict.fromkeys(portable_name(e.name) for turn in turns for e in turn.exchanges)
    return [Tool.model_construct(name=name) for name in names]


def _tool(tool: Tool) -> JsonObject:
    schema = {"json": tool.parameters}
    return {"toolSpec": given(name=tool.name, description=tool.description, inputSchema=schema)}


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
    conversation: Conversation, *, with_tools: bool, with_status: bool
) -> Iterator[tuple[str, list[JsonObject]]]:
    document_numbers = itertools.count(1)  # a document's name must be unique
    if isinstance(conversation.turns[0], PastTurn):  # a greeting, but the user must begin
        yield "user", [{"text": "(start)"}]
    beside_results = False
    for turn in conversation.turns:
        if isinstance(turn, UserMessage):
            blocks = [_part(part, document_numbers) for part in turn.parts]
            kinds = {kind for block in blocks for kind in block}
            if "document" in kinds and "text" not in kinds:  # refused without text beside it
                blocks.append({"text": "(see the document)"})
            if "document" in kinds and beside_results:  # which Claude refuses
                yield "assistant", [{"text": STOPPED}]
                beside_results = False
            yield "user", blocks
            continue
        beside_results = with_tools and bool(turn.exchanges)
        text = [{"text": turn.text}] if turn.text else []
        if with_tools or not turn.exchanges:
            yield "assistant", turn.blocks or [*text, *map(_call, turn.exchanges)]
            yield "user", [_result(e, with_status=with_status) for e in turn.exchanges]
        else:
            yield "assistant", [*text, *map(_call_as_text, turn.exchanges)]
            yield "user", [{"text": f"{e.name} returned: {e.result_text}"} for e in turn.exchanges]


def _call(e: Exchange) -> JsonObject:
    return {"toolUse": {"toolUseId": e.id, "name": portable_name(e.name), "input": e.input}}


def _call_as_text(e: Exchange) -> JsonObject:
    return {"text": f"I called {e.name} with {jsonio.dumps(e.input).decode()}"}


def _result(e: Exchange, *, with_status: bool) -> JsonObject:
    text = e.result if with_status else e.result_text
    content = [{"text": text if text.strip() else "(empty)"}]  # blank text is refused
    status = "error" if e.failed and with_status else None
    return {"toolResult": given(toolUseId=e.id, content=content, status=status)}


def _part(part: str | MediaPart, document_numbers: Iterator[int]) -> JsonObject:
    if isinstance(part, str):
        return {"text": part}
    if part.media_type not in _FORMATS:
        raise unsupported("mediaType", f"Bedrock does not read {part.media_type}")
    if part.url and not part.url.startswith("s3://"):
        raise unsupported("url", "Bedrock fetches only from s3://; send the bytes inline")
    source = {"s3Location": {"uri": part.url}} if part.url else {"bytes": part.data}
    media = {"format": _FORMATS[part.media_type], "source": source}
    if part.is_image:
        return {"image": media}
    return {"document": media | {"name": f"document {next(document_numbers)}"}}
