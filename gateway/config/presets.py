"""The options that an alias or an agent sets for its requests, and locks against tokens.

They are the fields of `Request`, which also validates them. So a new field of a request can be set
and locked with no change here.
"""

from collections.abc import Iterator
from typing import Any, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from pydantic.alias_generators import to_camel, to_snake

from gateway.model.errors import Code, FieldError, FieldPath, refused
from gateway.model.messages import SystemMessage, ToolMessage
from gateway.model.request import ProviderOptions, Request, StreamChunks
from gateway.model.validation import Model, explain, unknown
from gateway.util.jsonio import JsonObject, deep_merge

_NOT_OPTIONS = {
    "model",
    "agent",
    "messages",
    "prompt",
    "approvals",
    "passthrough",
    "user",
    "metadata",
    "context",
    "stream_chunks",
}
OPTIONS = tuple(name for name in Request.model_fields if name not in _NOT_OPTIONS)


class ChunkSettings(StreamChunks):
    """`streamChunks`, under the configuration's names."""

    model_config = ConfigDict(alias_generator=to_snake)


class Preset(Model):
    """The part of an alias's or an agent's section that sets and locks request options."""

    options: dict[str, Any] = {}
    """Gathered from the section's own keys. By field name, as a parsed request holds them."""
    filters: list[str] = []
    """The names of the filters that apply to every request for this alias or agent."""
    lock: list[str] = []
    """The options that a browser token may not change, or `true` for all that the section sets."""
    stream_chunks: ChunkSettings = Field(True, validate_default=True)
    """The kinds of event that a stream may have, of which a request can only turn more off."""

    def over(self, base: "Preset") -> Self:
        """Combine two presets: `base`'s options where this has none, and the limits of both."""
        chunks = {name: on and getattr(base.stream_chunks, name) for name, on in self.stream_chunks}
        changes = {
            "options": _layered(base.options, self.options),
            "lock": [*base.lock, *self.lock],
            "filters": [*self.filters, *base.filters],
            "stream_chunks": self.stream_chunks.model_copy(update=chunks),
        }
        return self.model_copy(update=changes)

    def check_locks(self, request: Request) -> None:
        """Refuse a token's request that would change a locked option."""
        given = _given_in(request)
        for name in self.lock:
            value = self.options.get(name, Request.model_fields[name].get_default())
            if given.get(name, value) != value:
                raise refused(Code.FORBIDDEN, to_camel(name), "locked against tokens; leave it out")
        if "cache" in self.lock and request.has_cache_markers:
            raise refused(Code.FORBIDDEN, "cache", "locked against tokens; leave the markers out")
        for position, message in enumerate(request.messages if "system" in self.lock else ()):
            if isinstance(message, SystemMessage):
                reason = "the system prompt is locked against tokens; leave this message out"
                raise refused(Code.FORBIDDEN, ("messages", position), reason)

    def applied_to(self, request: Request) -> Request:
        """Return `request` with these options where it gives none of its own."""
        if request.auto_cache and "cache" in self.lock:
            request = request.model_copy(update={"auto_cache": False})
        if not self.options:
            return request
        options, history = dict(self.options), request.history
        if isinstance(history[0], SystemMessage):  # how other clients' formats give `system`
            options.pop("system", None)
        if isinstance(history[-1], ToolMessage) and options.get("tool_choice") != "none":
            options.pop("tool_choice", None)  # a loop whose every round is forced would never end
        return request.model_copy(update=_layered(options, _given_in(request)))

    @model_validator(mode="before")
    @classmethod
    def _gather_options(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        own_keys = cls.model_fields.keys() - {"options"}
        options = {key: value for key, value in data.items() if key not in own_keys}
        for key in options:
            if key not in OPTIONS:
                is_split_name = key[:1].isdigit()  # [models.gpt-4.1]
                advice = "; a name with a dot in it needs quotes" if is_split_name else ""
                raise ValueError(unknown("key", key, {*own_keys, *OPTIONS}) + advice)
        section = {key: data[key] for key in own_keys if key in data}
        if section.get("lock") is True:
            section["lock"] = list(options)
        return section | {"options": _parsed(options)}

    @field_validator("lock", mode="before")
    @classmethod
    def _names_options(cls, lock: Any) -> Any:
        if lock is False:
            return []
        if not isinstance(lock, list):
            raise ValueError('should be true, or a list of options such as ["max_tokens"]')
        for name in lock:
            if name == "stream_chunks":
                raise ValueError("stream_chunks needs no lock, since no request can turn events on")
            if name not in OPTIONS:
                raise ValueError(unknown("option", str(name), OPTIONS))
        return lock

    @field_validator("stream_chunks", mode="before")
    @classmethod
    def _chunks_switch(cls, value: Any) -> Any:
        switches = StreamChunks.model_fields
        if not isinstance(value, bool | dict):
            raise ValueError(f"should be true, false or a table of {', '.join(switches)}")
        return dict.fromkeys(switches, value) if isinstance(value, bool) else value


def _given_in(request: Request) -> JsonObject:
    """The fields that a client chose. An empty list is no choice: many always send `stop: []`."""
    values = {name: getattr(request, name) for name in request.model_fields_set}
    return {name: value for name, value in values.items() if value != []}


def _layered(lower: JsonObject, upper: JsonObject) -> JsonObject:
    """Merge two sets of options. An upper one wins whole, but providers' bodies merge by key."""
    options = lower | upper
    if (below := lower.get("provider_options")) and "provider_options" in upper:
        options["provider_options"] = merged = below | upper["provider_options"]
        for wire in below:
            merged[wire] = ProviderOptions(body=deep_merge(below[wire].body, merged[wire].body))
    return options


def _parsed(options: JsonObject) -> JsonObject:
    if not options:
        return {}
    # With `agent`, a `toolChoice` may name a tool that only the final request will have.
    data = {"agent": "any", "prompt": "any"} | _in_camel_case(options, Request, ())
    try:
        request = Request.model_validate(data)
    except ValidationError as error:
        wrong = explain(error, data)
        path = tuple(to_snake(s) if isinstance(s, str) and "-" not in s else s for s in wrong.field)
        raise FieldError(path, wrong.reason) from None
    return {name: getattr(request, name) for name in options}


def _in_camel_case(value: Any, annotation: Any, path: FieldPath) -> Any:
    """Rename our own keys. Those of a JSON Schema or of a provider's body stay as written."""
    if isinstance(value, list):
        return [_in_camel_case(item, annotation, (*path, at)) for at, item in enumerate(value)]
    fields = {name: f for model in _models_in(annotation) for name, f in model.model_fields.items()}
    if not (fields and isinstance(value, dict)):
        return value
    for key in value:
        if key not in fields:
            raise FieldError(path, unknown("key", key, fields))
    return {
        to_camel(key): _in_camel_case(item, fields[key].annotation, (*path, key))
        for key, item in value.items()
    }


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    elif get_origin(annotation) is not dict:
        for member in get_args(annotation):
            yield from _models_in(member)
