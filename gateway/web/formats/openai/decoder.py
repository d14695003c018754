"""From a Chat Completions request to the unified one. Messages keep their positions."""

import mimetypes
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager

from gateway.core import jsonio
from gateway.core.errors import invalid
from gateway.core.jsonio import JsonObject
from gateway.core.messages import MediaPart
from gateway.core.request import Request, StreamChunks, parse
from gateway.web.formats.decoding import media, respelled
from gateway.web.formats.openai import schema
from gateway.web.formats.openai.schema import ChatCompletionRequest

_SPELLINGS = {
    r"^toolChoice": "tool_choice",
    r"^topP": "top_p",
    r"^responseSchema": "response_format",
    r"^reasoning.*": "reasoning_effort",
    r"^providerOptions": "provider_options",
    r"^(content|url|mediaType)$": "messages",
    r"^(tools\[\d+\])\.": r"\1.function.",
    r"\.toolCalls": ".tool_calls",
    r"\.callId": ".tool_call_id",
    r"\.blocks": ".extra_content.gateway.blocks",
}
_ADVICE = {'"callId"': '"tool_call_id"', "`blocks`": "`extra_content`"}


class _ReasoningOnly(StreamChunks):
    """All that a whole answer needs besides its ending. Until it comes, a cut can be retried."""

    @property
    def event_types(self) -> frozenset[str]:
        return frozenset({"reasoning"})


def decode(body: ChatCompletionRequest) -> Request:
    effort, choice = body.reasoning_effort, body.tool_choice
    if body.tools and choice in (None, "auto", "required") and not body.parallel_tool_calls:
        why = "not every provider can honour false; leave it out, or name a tool in `tool_choice`"
        raise invalid("parallel_tool_calls", why)
    unified = {
        "model": body.model,
        "messages": [_message(m, f"messages[{at}]") for at, m in enumerate(body.messages)],
        "tools": [dict(tool.function) for tool in body.tools],
        "toolChoice": {"name": choice["function"]["name"]} if isinstance(choice, dict) else choice,
        "reasoning": effort != "none" and {"effort": effort},
        "maxTokens": getattr(body, body.limit_field),
        "temperature": body.temperature,
        "topP": body.top_p,
        "stop": body.stop,
        "responseSchema": _response_schema(body.response_format),
        "providerOptions": body.provider_options,
        "streamChunks": {"reasoning": True, "toolArgs": True},
    }
    with in_its_words(body):
        request = parse(Request, unified)
    if body.stream:
        return request
    return request.model_copy(update={"stream_chunks": _ReasoningOnly()})


def in_its_words(body: ChatCompletionRequest) -> AbstractContextManager[None]:
    """Refusals of the decoded request will name the fields of `body`."""

    def spell(field: str) -> str:
        for ours, theirs in {**_SPELLINGS, "^maxTokens": body.limit_field}.items():
            field = re.sub(ours, theirs, field)
        return field

    return respelled(spell, _ADVICE)


def _message(
    message: schema.Instruction | schema.Question | schema.Answer | schema.Result, field: str
) -> JsonObject:
    match message:
        case schema.Instruction():
            return {"role": "system", "content": _text(message.content)}
        case schema.Question():
            parts = [_part(p, f"{field}.content[{at}]") for at, p in enumerate(message.content)]
            return {"role": "user", "content": parts}
        case schema.Answer():
            return _turn(message, field)
        case schema.Result():
            text = _text(message.content)
            return {"role": "tool", "callId": message.tool_call_id, "content": text}


def _text(parts: Sequence[schema.Text | schema.RefusalText]) -> str:
    return "\n".join(part.text for part in parts)


def _part(
    part: schema.Text | schema.Image | schema.File | schema.Audio, field: str
) -> JsonObject | MediaPart:
    match part:
        case schema.Text():
            return dict(part)
        case schema.Image(image_url=image):
            # This format gives no type with an address, and some providers want one.
            guess = _guess_type(image.url.partition("?")[0])
            media_type = guess if guess.startswith("image/") else "image/jpeg"
            return media(f"{field}.image_url.url", image.url, media_type)
        case schema.File(file=file):
            return media(f"{field}.file", _data_url(file.file_data), _guess_type(file.filename))
        case schema.Audio(input_audio=audio):
            return media(f"{field}.input_audio", _data_url(audio.data), f"audio/{audio.format}")


def _guess_type(name: str) -> str:
    return mimetypes.guess_type(f"file.{name.rpartition('.')[2][:16]}", strict=False)[0] or ""


def _data_url(data: str) -> str:
    return data if data.startswith("data:") else f"data:;base64,{data}"


def _turn(message: schema.Answer, field: str) -> JsonObject:
    extras = [message.extra_content, *(call.extra_content for call in message.tool_calls)]
    calls = [_call(c, f"{field}.tool_calls[{at}]") for at, c in enumerate(message.tool_calls)]
    return {
        "role": "assistant",
        "content": _text(message.content) or message.refusal,
        "toolCalls": calls,
        "blocks": next((e.gateway.blocks for e in extras if e and e.gateway), None),
    }


def _call(call: schema.Call, field: str) -> JsonObject:
    field = f"{field}.function.arguments"
    try:
        arguments = jsonio.loads(call.function.arguments.strip() or "null")
    except ValueError as error:
        raise invalid(field, f"not valid JSON: {error}") from None
    if not isinstance(arguments, dict | None):
        raise invalid(field, "should hold a JSON object")
    return {"id": call.id, "name": call.function.name, "input": arguments}


def _response_schema(wanted: schema.ResponseFormat | None) -> JsonObject | None:
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return {"type": "object"}
    if wanted.json_schema is None:
        raise invalid("response_format.json_schema", "this field is required")
    description = wanted.json_schema.description
    return ({"description": description} if description else {}) | wanted.json_schema.definition
