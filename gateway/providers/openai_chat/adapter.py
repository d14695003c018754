"""Requests to Chat Completions, at OpenAI or any compatible server."""

from collections.abc import Iterator

from gateway.core import jsonio
from gateway.core.errors import unsupported
from gateway.core.jsonio import JsonObject
from gateway.core.messages import MediaPart, UserMessage
from gateway.core.request import NamedTool, Request
from gateway.providers.adapter import given, refuse_budget
from gateway.providers.history import Conversation, Exchange, PastTurn
from gateway.providers.openai import OpenAIAdapter, inline_file, schema_format
from gateway.providers.openai_chat.dialects import DIALECTS, dialect_of
from gateway.providers.openai_chat.parser import ChatParser
from gateway.providers.openai_chat.settings import ChatSettings


class ChatAdapter(OpenAIAdapter[ChatSettings]):
    settings_type = ChatSettings
    parser = ChatParser
    blocks_hold_calls = False

    def __init__(self, name: str, settings: ChatSettings) -> None:
        super().__init__(name, settings)
        self._dialect = DIALECTS[settings.dialect] if settings.dialect else dialect_of(self.host)
        self.call_id_pattern = self._dialect.call_id_pattern

    def url(self, model: str) -> str:
        return f"{self.base_url}/chat/completions"

    def body(self, request: Request, model: str) -> JsonObject:
        dialect = self._dialect
        body = given(
            model=model,
            stream=True,
            stream_options={"include_usage": True} if dialect.takes_stream_options else None,
            messages=list(self._messages(self.conversation(request, model))),
            tools=[{"type": "function", "function": tool.declaration} for tool in request.tools],
            temperature=request.temperature,
            top_p=request.top_p,
            stop=request.stop,
            **{self.settings.max_tokens_field or dialect.max_tokens_field: request.max_tokens},
        )
        if request.tools and (choice := request.tool_choice):
            body["tool_choice"] = _named(choice) if isinstance(choice, NamedTool) else choice
        if request.reasoning:
            if not dialect.takes_budget:
                refuse_budget(request.reasoning)
            body |= dialect.reasoning_fields(request.reasoning)
        if request.response_schema is not None:
            body["response_format"] = self._response_format(request.response_schema)
        return body

    @staticmethod
    def is_inline(block: JsonObject) -> bool:
        match block:
            case {"type": "detail", "detail": {"type": "reasoning.text" | "reasoning.summary"}}:
                return True
            case {"type": "detail", "detail": {"type": "reasoning.encrypted", "data": str(data)}}:
                return bool(data)
        return block.get("type") in ("reasoning_content", "reasoning", "thinking", "call")

    def _response_format(self, schema: JsonObject) -> JsonObject:
        if self._dialect.takes_schema:
            return {"type": "json_schema", "json_schema": schema_format(schema)}
        if schema == {"type": "object"}:
            return {"type": "json_object"}
        raise unsupported("responseSchema", "this provider cannot follow one; use a tool")

    def _messages(self, conversation: Conversation) -> Iterator[JsonObject]:
        if self._dialect.needs_reply_to_results:
            conversation = conversation.with_a_reply_to_each_result()
        if conversation.system:
            yield {"role": "system", "content": conversation.system}
        for turn in conversation.turns:
            if isinstance(turn, UserMessage):  # some chat templates take only a string
                yield {
                    "role": "user",
                    "content": turn.plain_text or list(map(self._part, turn.parts)),
                }
                continue
            yield self._assistant(turn)
            for e in turn.exchanges:
                yield {"role": "tool", "tool_call_id": e.id, "content": e.result_text}

    def _assistant(self, turn: PastTurn) -> JsonObject:
        message: JsonObject = {"role": "assistant", "content": turn.text or None}
        if self._dialect.needs_reasoning_back:
            message["reasoning_content"] = ""
        call_extras = {e.id: e.metadata.get("extras") for e in turn.exchanges}
        for block in turn.blocks:
            match block:
                case {"type": "reasoning_content" | "reasoning" as field, "text": str(text)}:
                    message[field] = text
                case {"type": "detail", "detail": detail}:
                    message.setdefault("reasoning_details", []).append(detail)
                case {"type": "thinking", "text": str(text)}:
                    thought = given(type="thinking", signature=block.get("signature"))
                    message["content"] = [thought | {"thinking": [_text(text)]}]
                    message["content"] += [_text(turn.text)] if turn.text else []
                case {"type": "call", "id": str(call_id), "extras": extras}:
                    call_extras[call_id] = extras
        if turn.exchanges:
            message["tool_calls"] = [_call(e, call_extras[e.id]) for e in turn.exchanges]
        return message

    def _part(self, part: str | MediaPart) -> JsonObject:
        if isinstance(part, str):
            return _text(part)
        if part.is_image:
            return {"type": "image_url", "image_url": {"url": part.as_url}}
        if part.media_type.startswith("audio/"):
            return _audio(part)
        if not self._dialect.takes_files:
            raise unsupported("content", "this provider takes no files; send text or an image")
        if part.url and not self._dialect.takes_file_urls:
            raise unsupported("url", "this provider does not fetch files; send the bytes inline")
        return {"type": "file", "file": inline_file(part)}


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}


def _audio(part: MediaPart) -> JsonObject:
    if part.data is None:
        raise unsupported("url", "this provider does not fetch audio; send the bytes inline")
    subtype = part.media_type.removeprefix("audio/").removeprefix("x-")
    audio = {"data": part.data, "format": "mp3" if subtype == "mpeg" else subtype}
    return {"type": "input_audio", "input_audio": audio}


def _named(choice: NamedTool) -> JsonObject:
    return {"type": "function", "function": {"name": choice.name}}


def _call(exchange: Exchange, extras: object) -> JsonObject:
    function = {"name": exchange.name, "arguments": jsonio.dumps(exchange.input).decode()}
    call = {"id": exchange.id, "type": "function", "function": function}
    return extras | call if isinstance(extras, dict) else call
