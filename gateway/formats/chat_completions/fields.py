"""The names of the unified request's fields in this format, for refusals and warnings."""

import re

from gateway.formats.chat_completions.schema import (
    LOCAL_SAMPLING,
    TEMPLATE_SWITCHES,
    ChatCompletionRequest,
)
from gateway.formats.decoding import in_snake_case
from gateway.model.errors import FieldPath, format_path
from gateway.model.events import Done, RequestWarning

_FIELDS = {
    "responseSchema": "response_format",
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
            return (body.asked_reasoning.field,)
        case ("cache", *_):
            return ("cache_control",)
        case ("providerTools", *_):
            return ("web_search_options",)
        case ("maxTokens",):
            return (body.limit_field,)
        case ("repeatPenalty",) if body.repeat_penalty is None:
            return ("repetition_penalty",)
        case (str(key), *rest) if key in _FIELDS:
            return _FIELDS[key], *rest
    return in_snake_case(field)


def warnings(done: Done, body: ChatCompletionRequest) -> list[RequestWarning]:
    """List the ending's warnings, and one for each hint that the unified request lacks."""
    found = [
        RequestWarning(
            field=format_path(client_field(_path(w["field"]), body)), message=w["message"]
        )
        for w in done.get("warnings", ())
    ]
    found += (
        RequestWarning(field=key, message=_LEFT_OUT) for key in LOCAL_SAMPLING if getattr(body, key)
    )
    if any(key not in TEMPLATE_SWITCHES for key in body.chat_template_kwargs):
        message = f"all but the switch for thinking is {_LEFT_OUT}"
        found.append(RequestWarning(field="chat_template_kwargs", message=message))
    return found


def _path(field: str) -> FieldPath:
    return tuple(key or int(position) for position, key in _STEP.findall(field))
