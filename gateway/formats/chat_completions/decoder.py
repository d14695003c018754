"""From a Chat Completions request to the unified one. Messages keep their positions."""

from collections.abc import Sequence

from gateway.formats import decoding
from gateway.formats.chat_completions import schema
from gateway.formats.chat_completions.schema import ChatCompletionRequest
from gateway.formats.chat_completions.thinking import wish_in
from gateway.formats.decoding import as_data_url, media
from gateway.model.errors import FieldPath, invalid
from gateway.model.messages import MediaPart
from gateway.util.jsonio import JsonObject

_TTL_SECONDS = {"5m": 300, "1h": 3600}


def decode(body: ChatCompletionRequest) -> JsonObject:
    choice = body.tool_choice
    return {
        "model": body.model,
        "messages": [_message(m, ("messages", at)) for at, m in enumerate(body.messages)],
        "tools": [_tool(tool) for tool in body.tools],
        "providerTools": _search(body.web_search_options),
        "toolChoice": {"name": choice["function"]["name"]} if isinstance(choice, dict) else choice,
        "parallelToolCalls": body.parallel_tool_calls if body.tools else None,
        "reasoning": wish_in(body).reasoning,
        "maxTokens": getattr(body, body.limit_field),
        "temperature": body.temperature,
        "topP": body.top_p,
        # Many clients always send these three, with the value that turns them off.
        "topK": None if body.top_k in (0, -1) else body.top_k,
        "frequencyPenalty": body.frequency_penalty or None,
        "presencePenalty": body.presence_penalty or None,
        "seed": body.seed,
        "verbosity": body.verbosity,
        "stop": body.stop,
        "responseSchema": _response_schema(body.response_format),
        "cache": _cache(body),
        "providerOptions": body.provider_options,
    }


def _cache(*marked: schema.Markable | ChatCompletionRequest) -> JsonObject | None:
    """The first marker on any of these."""
    marker = next((each.cache_control for each in marked if each.cache_control), None)
    if marker is None:
        return None
    return {"ttlSeconds": _TTL_SECONDS[marker.ttl]} if marker.ttl else {}


def _search(options: schema.WebSearchOptions | None) -> list[JsonObject] | None:
    if options is None:
        return None
    location = options.user_location and options.user_location.approximate
    return [{"type": "web_search", "userLocation": location and dict(location)}]


def _tool(tool: schema.FunctionTool) -> JsonObject:
    function = tool.function
    return {
        "name": function.name,
        "description": function.description,
        "parameters": function.parameters,
        "strict": function.strict,
        "cache": _cache(tool, function),
    }


def _message(
    message: schema.Instruction | schema.Question | schema.Answer | schema.Result, field: FieldPath
) -> JsonObject:
    match message:
        case schema.Instruction():
            cache = _cache(message, *message.content)
            return {"role": "system", "content": _text(message.content), "cache": cache}
        case schema.Question():
            return {"role": "user", "content": _parts(message, field)}
        case schema.Answer():
            return _turn(message)
        case schema.Result():
            result = {"role": "tool", "callId": message.tool_call_id}
            texts = [part for part in message.content if isinstance(part, schema.Text)]
            if len(texts) < len(message.content):
                return result | {"content": _parts(message, field)}
            return result | {"content": _text(texts), "cache": _cache(message, *texts)}


def _text(parts: Sequence[schema.Text | schema.RefusalText]) -> str:
    return "\n".join(part.text for part in parts)


def _parts(
    message: schema.Question | schema.Result, field: FieldPath
) -> list[JsonObject | MediaPart]:
    """A marker on the message stands for one on its last part."""
    last = len(message.content) - 1
    return [
        _part(part, (*field, "content", at), _cache(part, message) if at == last else _cache(part))
        for at, part in enumerate(message.content)
    ]


def _part(part: schema.Part, field: FieldPath, cache: JsonObject | None) -> JsonObject | MediaPart:
    match part:
        case schema.Text():
            return {"type": "text", "text": part.text, "cache": cache}
        case schema.Image(image_url=image):
            return decoding.image((*field, "image_url", "url"), image.url, cache=cache)
        case schema.File(file=file):
            url = as_data_url(file.file_data)
            return decoding.file((*field, "file"), url, file.filename, cache=cache)
        case schema.Audio(input_audio=audio):
            url = as_data_url(audio.data)
            return media((*field, "input_audio"), url, f"audio/{audio.format}", cache=cache)


def _turn(message: schema.Answer) -> JsonObject:
    extras = [message.extra_content, *(call.extra_content for call in message.tool_calls)]
    reasoning = message.reasoning_content or message.reasoning
    return {
        "role": "assistant",
        "content": _text(message.content) or message.refusal,
        "reasoning": reasoning if isinstance(reasoning, str) else None,
        "toolCalls": [_call(call) for call in message.tool_calls],
        "blocks": next((e.gateway.blocks for e in extras if e and e.gateway), None),
        "cache": _cache(message, *message.content, *message.tool_calls),
    }


def _call(call: schema.Call) -> JsonObject:
    function = call.function
    return {
        "id": call.id,
        "name": function.name or "unnamed",
        "input": decoding.call_input(function.arguments),
    }


def _response_schema(wanted: schema.ResponseFormat | None) -> JsonObject | None:
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return {"type": "object"}
    if wanted.json_schema is None:
        raise invalid(("response_format", "json_schema"), "this field is required")
    return decoding.described(wanted.json_schema.definition, wanted.json_schema.description)
