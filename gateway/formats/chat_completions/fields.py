"""The unified request's fields under this format's names, for refusals and warnings."""

import re

from gateway.formats.chat_completions.schema import ChatCompletionRequest
from gateway.formats.chat_completions.thinking import TEMPLATE_SWITCHES, wish_in
from gateway.model.errors import FieldPath, format_path
from gateway.model.events import Done, RequestWarning

_FIELDS = {
    "toolChoice": "tool_choice",
    "parallelToolCalls": "parallel_tool_calls",
    "topP": "top_p",
    "topK": "top_k",
    "frequencyPenalty": "frequency_penalty",
    "presencePenalty": "presence_penalty",
    "responseSchema": "response_format",
    "providerOptions": "provider_options",
    "cache": "cache_control",
    **dict.fromkeys(("system", "content", "url", "mediaType", "filename"), "messages"),
}
_MESSAGE_FIELDS = {
    "toolCalls": ("tool_calls",),
    "callId": ("tool_call_id",),
    "blocks": ("extra_content", "gateway", "blocks"),
    "reasoning": ("reasoning_content",),
}
_STEP = re.compile(r"\[(\d+)\]|([^.\[]+)")
_LEFT_OUT = "left out; send it to a provider that takes it in `provider_options`"


def client_field(field: FieldPath, body: ChatCompletionRequest) -> FieldPath:
    match field:
        case ("messages" | "tools" as key, position, *_, "cache"):
            return key, position, "cache_control"
        case ("messages", position, str(key), *rest) if key in _MESSAGE_FIELDS:
            return "messages", position, *_MESSAGE_FIELDS[key], *rest
        case ("tools", position, *rest) if rest:
            return "tools", position, "function", *rest
        case ("reasoning", *_):
            return (wish_in(body).field,)
        case ("cache", *_):
            return ("cache_control",)
        case ("providerTools", *_):
            return ("web_search_options",)
        case ("maxTokens",):
            return (body.limit_field,)
        case (str(key), *rest):
            return _FIELDS.get(key, key), *rest
    return field


def warnings(done: Done, body: ChatCompletionRequest) -> list[RequestWarning]:
    """The ending's, and one for each hint that the unified request has no place for."""
    found = [
        RequestWarning(
            field=format_path(client_field(_path(w["field"]), body)), message=w["message"]
        )
        for w in done.get("warnings", ())
    ]
    if body.min_p:
        found.append(RequestWarning(field="min_p", message=_LEFT_OUT))
    if any(key not in TEMPLATE_SWITCHES for key in body.chat_template_kwargs):
        message = f"all but the switch for thinking is {_LEFT_OUT}"
        found.append(RequestWarning(field="chat_template_kwargs", message=message))
    return found


def _path(field: str) -> FieldPath:
    return tuple(key or int(position) for position, key in _STEP.findall(field))
