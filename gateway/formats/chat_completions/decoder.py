"""Decoding a Chat Completions request to the unified one."""

from collections.abc import Sequence
from functools import partial

from gateway.formats import decoding
from gateway.formats.chat_completions import fields, schema
from gateway.formats.chat_completions.schema import ChatCompletionRequest
from gateway.formats.decoding import as_data_url, media
from gateway.formats.history import Entry, UnreadableFile, has_results, repaired
from gateway.model.errors import FieldPath, invalid
from gateway.model.messages import MediaPart
from gateway.model.request import parse
from gateway.util.jsonio import JsonObject


class Decoder(decoding.Decoder):
    """Decodes one Chat Completions request."""

    def __init__(self, posted: JsonObject) -> None:
        super().__init__()
        self.body = parse(ChatCompletionRequest, posted)
        self._places: list[FieldPath] = []

    def unified(self) -> JsonObject:
        body, choice = self.body, self.body.tool_choice
        entries = repaired(
            [_entry(message, ("messages", at)) for at, message in enumerate(body.messages)],
            partial(self.warn, "messages"),
        )
        self._places = [entry.place for entry in entries]
        if any(isinstance(m, schema.Instruction) and m.name for m in body.messages):
            self.warn("messages", "the `name` of a system message was left out")
        if body.web_search_options and body.web_search_options.search_context_size != "medium":
            self.warn("providerTools", "`search_context_size` was left out")
        shared = body.shared_fields(
            has_tools=bool(body.tools),
            has_results=has_results(entries),
            has_breakpoints=any(
                p.prompt_cache_breakpoint for m in body.messages for p in m.content
            ),
        )
        return shared | {
            "messages": [entry.message for entry in entries],
            "tools": [_tool(tool) for tool in body.tools],
            "providerTools": _search(body.web_search_options),
            "toolChoice": {"name": choice["function"]["name"]}
            if isinstance(choice, dict)
            else choice,
            "reasoning": body.asked_reasoning.reasoning,
            "maxTokens": getattr(body, body.limit_field),
            # Many clients always send these four, with the value that turns them off.
            "topK": None if body.top_k in (0, -1) else body.top_k,
            "frequencyPenalty": body.frequency_penalty or None,
            "presencePenalty": body.presence_penalty or None,
            "logitBias": body.logit_bias or None,
            "repeatPenalty": body.repeat_penalty or body.repetition_penalty,
            "seed": body.seed,
            "verbosity": body.verbosity,
            "stop": body.stop,
            "responseSchema": _response_schema(body.response_format),
            "cache": body.cache_control and body.cache_control.unified,
            "metadata": self.labels(body.metadata),
        }

    def client_field(self, field: FieldPath) -> FieldPath:
        match field:
            case ("messages", int(position), *rest) if position < len(self._places):
                field = *self._places[position], *rest
        return fields.client_field(field, self.body)


def _entry(
    message: schema.Instruction | schema.Question | schema.Answer | schema.Result, field: FieldPath
) -> Entry:
    tool_name = message.name if isinstance(message, schema.Result) else ""
    return Entry(field, _message(message, field), tool_name)


def _cache(*marked: schema.Markable) -> JsonObject | None:
    """The first marker on any of these."""
    markers = (each.cache_control or each.prompt_cache_breakpoint for each in marked)
    return next((marker.unified for marker in markers if marker), None)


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
            return {"role": "user", "content": _parts(message, field), "name": message.name}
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
    """Decode a message's parts. A marker on the message stands for one on its last part."""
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
            detail = None if image.detail == "auto" else image.detail
            return decoding.image(
                (*field, "image_url", "url"), image.url, cache=cache, detail=detail
            )
        case schema.File(file=file) if not file.file_data:
            return UnreadableFile(invalid((*field, "file", "file_data"), "this field is required"))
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
        "name": message.name,
        "content": "\n".join(filter(None, (_text(message.content), message.refusal))),
        "reasoning": reasoning if isinstance(reasoning, str) else None,
        "toolCalls": [_call(call) for call in message.tool_calls],
        "blocks": next((e.gateway.blocks for e in extras if e and e.gateway), None),
        "cache": _cache(message, *message.content, *message.tool_calls),
    }


def _call(call: schema.Call) -> JsonObject:
    if custom := call.custom:
        return {"id": call.id, "name": custom.name or "unnamed", "input": {"input": custom.input}}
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
