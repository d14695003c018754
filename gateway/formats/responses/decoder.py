"""From a Responses request to the unified one, and from its fields back to this format's."""

from collections.abc import Sequence

from gateway.formats import decoding
from gateway.formats.responses.history import History, Located
from gateway.formats.responses.schema import ResponsesRequest, TextFormat, Thinking
from gateway.formats.responses.tools import Toolset
from gateway.model.errors import FieldPath, invalid
from gateway.model.events import RequestWarning
from gateway.util.jsonio import JsonObject

_MAX_NAMED = 10
_FIELDS: dict[str, FieldPath] = {
    "system": ("instructions",),
    "toolChoice": ("tool_choice",),
    "parallelToolCalls": ("parallel_tool_calls",),
    "providerTools": ("tools",),
    "maxTokens": ("max_output_tokens",),
    "topP": ("top_p",),
    "verbosity": ("text", "verbosity"),
    "responseSchema": ("text", "format"),
    "providerOptions": ("provider_options",),
    **dict.fromkeys(("messages", "content", "url", "mediaType", "filename"), ("input",)),
}


def spelled(field: FieldPath) -> FieldPath:
    """As far as that can be said without the request."""
    return _FIELDS.get(str(field[0]), field) if field else field


class Decoder:
    def __init__(self, body: ResponsesRequest, items: Sequence[Located]) -> None:
        """`items` are the whole input, with nothing in it that is only referred to."""
        self._body = body
        self.tools = Toolset(body.max_tool_calls)
        self.tools.add(body.tools, ("tools",))
        self._history = History(items, self.tools)
        self._choice = self.tools.choose(body.tool_choice)
        if not self._history.fields:
            raise invalid("input", "should be some text, or a list with at least one message")

    def unified(self) -> JsonObject:
        body, functions = self._body, list(self.tools.functions.values())
        return {
            "model": body.model,
            "system": body.instructions or None,
            "messages": self._history.messages(),
            "tools": functions or None,
            "providerTools": list(self.tools.provider_tools.values()) or None,
            "toolChoice": self._choice,
            "parallelToolCalls": body.parallel_tool_calls if functions else None,
            "reasoning": _reasoning(body.reasoning),
            "maxTokens": body.max_output_tokens,
            "temperature": body.temperature,
            "topP": body.top_p,
            "verbosity": body.text.verbosity,
            "responseSchema": _response_schema(body.text.format),
            "background": body.background or None,
            "providerOptions": body.provider_options,
        }

    def warnings(self, keys_left_out: Sequence[str]) -> list[RequestWarning]:
        """`field` labels a metric, so a key that the client chose goes in the message."""
        left_out = {
            "tools": self.tools.left_out,
            "request": [f"`{key[:80]}`" for key in keys_left_out],
        }
        return [
            RequestWarning(field=field, message=f"left out: {', '.join(what[:_MAX_NAMED])}")
            for field, what in left_out.items()
            if what
        ]

    def client_field(self, field: FieldPath) -> FieldPath:
        match field:
            case ("messages", int(position), "callId"):
                return (*self._history.fields[position], "call_id")
            case ("messages", int(position), *_) if position < len(self._history.fields):
                return self._history.fields[position]
            case ("tools", int(position), *rest) if position < len(self.tools.functions):
                return (*self.tools.fields[list(self.tools.functions)[position]], *rest)
        return spelled(field)


def _reasoning(wanted: Thinking | None) -> JsonObject | None:
    return {"effort": wanted.effort} if wanted and (wanted.effort or wanted.summary) else None


def _response_schema(wanted: TextFormat | None) -> JsonObject | None:
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return {"type": "object"}
    if wanted.definition is None:
        raise invalid(("text", "format", "schema"), "this field is required")
    return decoding.described(wanted.definition, wanted.description)
