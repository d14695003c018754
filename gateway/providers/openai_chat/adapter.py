"""The adapter for Chat Completions, at OpenAI or any compatible server."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from gateway.model.errors import unsupported
from gateway.model.messages import MediaPart
from gateway.model.request import NamedTool, Tool
from gateway.providers.adapt.caching import SYSTEM, TOOLS, Lifetime, with_markers
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.history import CALL_EXTRAS, Conversation, Exchange, PastTurn, UserTurn
from gateway.providers.adapt.provider_tools import Offers
from gateway.providers.adapt.schemas import is_any_object
from gateway.providers.base import drop_empty
from gateway.providers.openai_chat.dialects import THINKING_FORMS
from gateway.providers.openai_chat.parser import ChatParser
from gateway.providers.openai_chat.provider_tools import OwnTools, own_tools_of
from gateway.providers.openai_chat.settings import ChatSettings
from gateway.providers.openai_common import (
    OpenAIAdapter,
    inline_file,
    schema_format,
    shared_options,
)
from gateway.providers.profiles.profile import Profile
from gateway.util import jsonio
from gateway.util.json_shapes import shape
from gateway.util.jsonio import JsonObject

_INLINE_BLOCKS = ("reasoning_content", "reasoning", "reasoning_text", "thinking", "call")


class ChatAdapter(OpenAIAdapter[ChatSettings]):
    """Writes Chat Completions requests, in the dialect of the provider's host."""

    settings_type = ChatSettings
    parser = ChatParser
    blocks_hold_calls = False
    block_fields = shape(
        "type id text signature opaque inTags",
        detail=shape("type id index format text summary data signature"),
        extras=CALL_EXTRAS,
    )

    def __init__(self, name: str, settings: ChatSettings) -> None:
        super().__init__(name, settings)
        self._dialect = settings.spoken_dialect

    def url(self, model: str) -> str:
        return f"{self.base_url}/chat/completions"

    def profile(self, model: str) -> Profile:
        profile = super().profile(model)
        has_prefill = self.base_url.endswith(self._dialect.prefill_path)
        return profile if has_prefill else replace(profile, prefill=None)

    def check_media(self, part: MediaPart) -> None:
        self._part(part)

    def offers(self, draft: Draft) -> Offers:
        own = self._own_tools(draft)
        return own.offers if own else {}

    def body(self, draft: Draft) -> JsonObject:
        request, profile, dialect = draft.request, draft.profile, self._dialect
        conversation = self.conversation(draft)
        refused = profile.unknown_fields
        limit = "max_completion_tokens" if "max_tokens" in refused else dialect.max_tokens_field
        tools = list(map(_tool, request.tools))
        body = drop_empty(
            model=draft.model,
            stream=True,
            stream_options=None if "stream_options" in refused else {"include_usage": True},
            messages=list(self._messages(conversation, profile)),
            tools=with_markers(tools, conversation.markers.get(TOOLS)),
            top_k=request.top_k,
            frequency_penalty=request.frequency_penalty,
            presence_penalty=request.presence_penalty,
            verbosity=request.verbosity,
            stop=request.stop,
            logit_bias=request.logit_bias,
            response_format=_response_format(request.response_schema),
            **shared_options(request),
            **{
                dialect.repeat_penalty_field: request.repeat_penalty,
                dialect.seed_field: request.seed,
                self.settings.max_tokens_field or limit: draft.output_limit,
            },
        )
        if request.tools and (choice := request.tool_choice):
            body["tool_choice"] = _named(choice) if isinstance(choice, NamedTool) else choice
        asks = request.provider_tools and request.tool_choice != "none"
        if asks and (own := self._own_tools(draft)):
            fields = own.fields(request.provider_tools)
            body |= fields | drop_empty(tools=[*body.get("tools", ()), *fields.get("tools", ())])
        if request.reasoning:
            body |= THINKING_FORMS[profile.thinking](request.reasoning)
        if draft.prefill:
            body["messages"][-1] |= dialect.prefill_message_fields
            body |= dialect.prefill_fields
        return body

    @staticmethod
    def is_inline(block: JsonObject) -> bool:
        match block:
            case {"type": "detail", "detail": {"type": "reasoning.text" | "reasoning.summary"}}:
                return True
            case {"type": "detail", "detail": {"type": "reasoning.encrypted", "data": str(data)}}:
                return bool(data)
        return block.get("type") in _INLINE_BLOCKS

    def _own_tools(self, draft: Draft) -> OwnTools | None:
        return own_tools_of(self.known_as(draft.model), self._dialect.tools)

    def _messages(self, conversation: Conversation, profile: Profile) -> Iterator[JsonObject]:
        return _alternating(self._each_message(conversation, profile))

    def _each_message(self, conversation: Conversation, profile: Profile) -> Iterator[JsonObject]:
        if markers := conversation.markers.get(SYSTEM):
            parts = list(map(_text, conversation.system_parts))
            yield {"role": "system", "content": with_markers(parts, markers)}
        elif conversation.system_parts:
            yield {"role": "system", "content": conversation.system}
        for position, turn in enumerate(conversation.turns):
            markers = conversation.markers.get(position)
            if isinstance(turn, UserTurn):
                text = None if markers else turn.plain_text  # some templates take only a string
                content = text or with_markers(list(map(self._part, turn.parts)), markers)
                yield {"role": turn.role, "content": content} | drop_empty(name=turn.name)
                continue
            yield _marked(self._assistant(turn, profile), markers, 0)
            for part, e in enumerate(turn.exchanges, 1):
                result = {"role": "tool", "tool_call_id": e.id, "content": e.result_text}
                yield _marked(result, markers, part)

    def _assistant(self, turn: PastTurn, profile: Profile) -> JsonObject:
        message: JsonObject = {"role": "assistant", "content": turn.text or None}
        if turn.name:
            message["name"] = turn.name
        if profile.needs_reasoning_back:
            message["reasoning_content"] = ""
        if turn.reasoning and not turn.blocks and self._dialect.reasoning_field:
            message[self._dialect.reasoning_field] = turn.reasoning
        call_extras = {e.id: e.metadata.get("extras") for e in turn.exchanges}
        for block in turn.blocks:
            match block:
                case {"type": "reasoning", "inTags": True, "text": str(text)}:
                    message["content"] = f"<think>{text}</think>{turn.text}"
                case {"type": "reasoning_content" | "reasoning" as field, "text": str(text)}:
                    message[field] = text
                case {"type": "reasoning_text", "text": str(text)}:
                    message |= drop_empty(reasoning_text=text, reasoning_opaque=block.get("opaque"))
                case {"type": "detail", "detail": detail}:
                    message.setdefault("reasoning_details", []).append(detail)
                case {"type": "thinking", "text": str(text)}:
                    thought = drop_empty(type="thinking", signature=block.get("signature"))
                    message["content"] = [thought | {"thinking": [_text(text)]}]
                    message["content"] += [_text(turn.text)] if turn.text else []
                case {"type": "call", "id": str(call_id), "extras": extras}:
                    call_extras[call_id] = extras
        if turn.exchanges:
            message["tool_calls"] = [_call(e, call_extras[e.id]) for e in turn.exchanges]
        elif message["content"] is None:  # stopped while it thought
            message["content"] = ""
        if "reasoning_content" in profile.unknown_fields:
            message.pop("reasoning_content", None)
        return message

    def _part(self, part: str | MediaPart) -> JsonObject:
        if isinstance(part, str):
            return _text(part)
        if part.is_image:
            return {
                "type": "image_url",
                "image_url": drop_empty(url=part.as_url, detail=part.detail),
            }
        if part.media_type.startswith("audio/"):
            return _audio(part, self._dialect.audio_formats)
        if self._dialect.files is None:
            raise unsupported("content", "this provider takes no files; send text or an image")
        if part.url and not self._dialect.takes_file_urls:
            raise unsupported("url", "this provider does not fetch files; send the bytes inline")
        if self._dialect.files == "document_url":
            return {"type": "document_url", "document_url": part.as_url}
        return {"type": "file", "file": inline_file(part)}


def _alternating(messages: Iterator[JsonObject]) -> Iterator[JsonObject]:
    """Join neighbouring messages of one assistant, which some chat templates reject."""
    for (role, _), run in groupby(messages, lambda message: (message["role"], message.get("name"))):
        neighbours = list(run)
        yield from _as_one(neighbours) if role == "assistant" and neighbours[1:] else neighbours


def _as_one(turns: list[JsonObject]) -> list[JsonObject]:
    """Join turns, of which only the last can have calls. Signed thinking must stay as it is."""
    texts = [turn["content"] or "" for turn in turns]
    if not all(isinstance(text, str) for text in texts):
        return turns
    return [turns[-1] | {"content": "\n\n".join(filter(None, texts))}]


def _marked(message: JsonObject, markers: dict[int, Lifetime] | None, part: int) -> JsonObject:
    if markers and part in markers and isinstance(text := message["content"], str) and text:
        message["content"] = with_markers([_text(text)], markers, part)
    return message


def _tool(tool: Tool) -> JsonObject:
    return {
        "type": "function",
        "function": tool.declaration | drop_empty(strict=tool.strict or None),
    }


def _response_format(schema: JsonObject | None) -> JsonObject | None:
    if schema is None:
        return None
    if is_any_object(schema):
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": schema_format(schema)}


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _audio(part: MediaPart, formats: tuple[str, ...] | None) -> JsonObject:
    if part.data is None:
        raise unsupported("url", "this provider does not fetch audio; send the bytes inline")
    subtype = part.media_type.removeprefix("audio/").removeprefix("x-")
    audio = {"data": part.data, "format": "mp3" if subtype == "mpeg" else subtype}
    if formats is not None and audio["format"] not in formats:
        raise unsupported("mediaType", f"this provider does not read {part.media_type}")
    return {"type": "input_audio", "input_audio": audio}


def _named(choice: NamedTool) -> JsonObject:
    return {"type": "function", "function": {"name": choice.name}}


def _call(exchange: Exchange, extras: object) -> JsonObject:
    function = {"name": exchange.name, "arguments": jsonio.dumps(exchange.input).decode()}
    call = {"id": exchange.id, "type": "function", "function": function}
    return extras | call if isinstance(extras, dict) else call
