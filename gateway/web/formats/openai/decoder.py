"""From a Chat Completions request to the unified one. Messages keep their positions."""

import mimetypes
from collections.abc import Sequence

from gateway.core import jsonio
from gateway.core.errors import FieldPath, invalid
from gateway.core.jsonio import JsonObject
from gateway.core.messages import MediaPart
from gateway.web.formats.decoding import media
from gateway.web.formats.openai import schema
from gateway.web.formats.openai.schema import ChatCompletionRequest

_FIELDS = {
    "toolChoice": "tool_choice",
    "topP": "top_p",
    "responseSchema": "response_format",
    "providerOptions": "provider_options",
    **dict.fromkeys(("content", "url", "mediaType"), "messages"),
}
_MESSAGE_FIELDS = {
    "toolCalls": ("tool_calls",),
    "callId": ("tool_call_id",),
    "blocks": ("extra_content", "gateway", "blocks"),
}


def decode(body: ChatCompletionRequest) -> JsonObject:
    effort, choice = body.reasoning_effort, body.tool_choice
    if body.tools and choice in (None, "auto", "required") and not body.parallel_tool_calls:
        why = "not every provider can honour false; leave it out, or name a tool in `tool_choice`"
        raise invalid("parallel_tool_calls", why)
    return {
        "model": body.model,
        "messages": [_message(m, ("messages", at)) for at, m in enumerate(body.messages)],
        "tools": [dict(tool.function) for tool in body.tools],
        "toolChoice": {"name": choice["function"]["name"]} if isinstance(choice, dict) else choice,
        "reasoning": effort != "none" and {"effort": effort},
        "maxTokens": getattr(body, body.limit_field),
        "temperature": body.temperature,
        "topP": body.top_p,
        "stop": body.stop,
        "responseSchema": _response_schema(body.response_format),
        "providerOptions": body.provider_options,
    }


def spell(field: FieldPath, body: ChatCompletionRequest) -> FieldPath:
    match field:
        case ("messages", position, str(key), *rest) if key in _MESSAGE_FIELDS:
            return "messages", position, *_MESSAGE_FIELDS[key], *rest
        case ("tools", position, *rest) if rest:
            return "tools", position, "function", *rest
        case ("reasoning", *_):
            return ("reasoning_effort",)
        case ("maxTokens",):
            return (body.limit_field,)
        case (str(key), *rest):
            return _FIELDS.get(key, key), *rest
    return field


def _message(
    message: schema.Instruction | schema.Question | schema.Answer | schema.Result, field: FieldPath
) -> JsonObject:
    match message:
        case schema.Instruction():
            return {"role": "system", "content": _text(message.content)}
        case schema.Question():
            parts = [_part(p, (*field, "content", at)) for at, p in enumerate(message.content)]
            return {"role": "user", "content": parts}
        case schema.Answer():
            return _turn(message, field)
        case schema.Result():
            text = _text(message.content)
            return {"role": "tool", "callId": message.tool_call_id, "content": text}


def _text(parts: Sequence[schema.Text | schema.RefusalText]) -> str:
    return "\n".join(part.text for part in parts)


def _part(
    part: schema.Text | schema.Image | schema.File | schema.Audio, field: FieldPath
) -> JsonObject | MediaPart:
    match part:
        case schema.Text():
            return dict(part)
        case schema.Image(image_url=image):
            # This format gives no type with an address, and some providers want one.
            guess = _guess_type(image.url.partition("?")[0])
            media_type = guess if guess.startswith("image/") else "image/jpeg"
            return media((*field, "image_url", "url"), image.url, media_type)
        case schema.File(file=file):
            return media((*field, "file"), _data_url(file.file_data), _guess_type(file.filename))
        case schema.Audio(input_audio=audio):
            return media((*field, "input_audio"), _data_url(audio.data), f"audio/{audio.format}")


def _guess_type(name: str) -> str:
    return mimetypes.guess_type(f"file.{name.rpartition('.')[2][:16]}", strict=False)[0] or ""


def _data_url(data: str) -> str:
    return data if data.startswith("data:") else f"data:;base64,{data}"


def _turn(message: schema.Answer, field: FieldPath) -> JsonObject:
    extras = [message.extra_content, *(call.extra_content for call in message.tool_calls)]
    calls = [_call(c, (*field, "tool_calls", at)) for at, c in enumerate(message.tool_calls)]
    return {
        "role": "assistant",
        "content": _text(message.content) or message.refusal,
        "toolCalls": calls,
        "blocks": next((e.gateway.blocks for e in extras if e and e.gateway), None),
    }


def _call(call: schema.Call, field: FieldPath) -> JsonObject:
    field = (*field, "function", "arguments")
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
        raise invalid(("response_format", "json_schema"), "this field is required")
    description = wanted.json_schema.description
    return ({"description": description} if description else {}) | wanted.json_schema.definition
