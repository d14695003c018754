"""Decoding a Responses request to the unified one, and naming its fields in this format."""

from collections.abc import Sequence
from functools import partial

from gateway.formats import decoding
from gateway.formats.history import has_results, repaired
from gateway.formats.responses import compaction
from gateway.formats.responses.input_items import History, Located
from gateway.formats.responses.schema import ResponsesRequest, TextFormat, Thinking
from gateway.formats.responses.tools import Toolset
from gateway.model.errors import FieldPath, invalid
from gateway.util.jsonio import JsonObject

_FIELDS: dict[str, FieldPath] = {
    "system": ("instructions",),
    "providerTools": ("tools",),
    "maxTokens": ("max_output_tokens",),
    "verbosity": ("text", "verbosity"),
    "responseSchema": ("text", "format"),
    "reasoningMode": ("reasoning", "mode"),
    "reasoningContext": ("reasoning", "context"),
    **dict.fromkeys(("messages", "content", "url", "mediaType", "filename"), ("input",)),
}


def field_name(field: FieldPath) -> FieldPath:
    """Name a unified field in this format, as far as that can be done without the request."""
    return _FIELDS.get(str(field[0]), decoding.in_snake_case(field)) if field else field


class Decoder(decoding.Decoder):
    """Decodes one Responses request."""

    def __init__(
        self, body: ResponsesRequest, items: Sequence[Located], keys_left_out: Sequence[str]
    ) -> None:
        """`items` are the whole input, with nothing in it that is only referred to."""
        super().__init__()
        self._body = body
        self.tools = Toolset(body.max_tool_calls)
        self.tools.add(body.tools, ("tools",))
        self._history = History(items, self.tools, compacts=compaction.is_asked_for(body.input))
        self._choice = self.tools.choose(body.tool_choice)
        self._entries = repaired(self._history.entries(), partial(self.warn, "messages"))
        if not self._entries:
            raise invalid("input", "should be some text, or a list with at least one message")
        self.warn_left_out("tools", self.tools.left_out)
        self.warn_left_out("request", [f"`{key[:80]}`" for key in keys_left_out])
        self.warn_left_out("messages", self._history.left_out)

    def unified(self) -> JsonObject:
        body, functions = self._body, list(self.tools.functions.values())
        thinking, text_format = body.reasoning or Thinking(), body.text.format
        later = (update.reasoning for update in self._history.updates if update.reasoning)
        if any(each.experimental for each in (thinking, *later)):
            self.warn_left_out("reasoning", ["`experimental`"])
        effort = thinking.effort
        for update in self._history.updates:
            effort = (update.reasoning and update.reasoning.effort) or effort
            text_format = update.text.format if update.text else text_format
        thinks = effort or thinking.summary or thinking.generate_summary
        shared = body.shared_fields(
            has_tools=bool(functions),
            has_results=has_results(self._entries),
            has_breakpoints=self._history.has_breakpoints,
        )
        unified = shared | {
            "system": body.instructions or None,
            "messages": [entry.message for entry in self._entries],
            "tools": functions or None,
            "providerTools": list(self.tools.provider_tools.values()) or None,
            "toolChoice": self._choice,
            "reasoning": {"effort": effort} if thinks else None,
            "reasoningMode": thinking.mode,
            "reasoningContext": thinking.context,
            "maxTokens": body.max_output_tokens,
            "verbosity": body.text.verbosity,
            "responseSchema": _response_schema(text_format),
            "background": body.background or None,
            "metadata": self.labels(body.metadata),
        }
        if compaction.is_asked_for(body.input):  # The tools stay, as part of the cached prefix.
            unified |= {"toolChoice": "none", "responseSchema": None}
        return unified

    def client_field(self, field: FieldPath) -> FieldPath:
        match field:
            case ("messages", int(position), *_) if position < len(self._entries):
                return self._entries[position].place
            case ("tools", int(position), *rest) if position < len(self.tools.functions):
                return (*self.tools.fields[list(self.tools.functions)[position]], *rest)
        return field_name(field)


def _response_schema(wanted: TextFormat | None) -> JsonObject | None:
    if wanted is None or wanted.type == "text":
        return None
    if wanted.type == "json_object":
        return {"type": "object"}
    if wanted.definition is None:
        raise invalid(("text", "format", "schema"), "this field is required")
    return decoding.described(wanted.definition, wanted.description)
