"""Decoding a Messages request to the unified one, and to the `Passthrough` that Claude is sent."""

import re
from contextlib import suppress
from functools import partial

from gateway.formats import decoding
from gateway.formats.history import repaired
from gateway.formats.messages import schema
from gateway.formats.messages.history import History, cache_of
from gateway.model.errors import FieldPath, invalid
from gateway.model.passthrough import Passthrough, WrittenMessage, digest_of_message
from gateway.model.request import Request, parse
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

_FIELDS: dict[str, FieldPath] = {
    "stop": ("stop_sequences",),
    "reasoning": ("thinking",),
    "responseSchema": ("output_config", "format"),
    "parallelToolCalls": ("tool_choice", "disable_parallel_tool_use"),
    "cache": ("cache_control",),
    "providerTools": ("tools",),
    **dict.fromkeys(("content", "url", "mediaType"), ("messages",)),
}
_CHOICES = {"auto": "auto", "none": "none", "any": "required"}
_PROVIDER_TOOL = re.compile(r"(web_search|web_fetch|code_execution)_\d+")
_USER_WITH_SESSION = re.compile(
    r"user_(?P<device>\w{64})_account_(?P<account>[\w-]{36})?_session_.*"
)
_TRANSLATED = schema.MessagesRequest.model_fields.keys() - {"cache_control"}
# Fields that only Anthropic's API takes, and without which another provider's answer is wrong.
_ESSENTIAL = ("mcp_servers", "container", "compaction")
# Those without which the answer is the same, so that leaving them out needs no warning.
_INERT = {"metadata", "cache_control", "diagnostics"}
# The values of `service_tier`, `speed` and `inference_geo` that ask for nothing.
_DEFAULTS = ("auto", "standard_only", "standard", "global")


class Decoder(decoding.Decoder):
    """Decodes one Messages request."""

    def __init__(self, posted: JsonObject) -> None:
        super().__init__()
        self.body = body = parse(schema.MessagesRequest, posted)
        self._posted = posted
        self._other_fields = {
            key: value
            for key, value in posted.items()
            if key not in _TRANSLATED and value is not None
        }
        self._history = History(body, posted)
        self._entries = repaired(self._history.entries, partial(self.warn, "messages"))
        if body.max_tokens == 0:
            self.warn("maxTokens", "sent as 1, since providers stream no answer of 0 tokens")
        self._own_tools = {at: t for at, t in enumerate(body.tools) if t.type == "custom"}
        self._built_in = [tool for tool in body.tools if tool.type != "custom"]
        choice = body.tool_choice
        if choice and choice.type == "tool" and not choice.name:
            raise invalid(("tool_choice", "name"), "this field is required")

    @property
    def essential(self) -> FieldPath:
        """What only Anthropic's API can honour, and the request cannot do without."""
        if any(self._is_forced(t) and not _PROVIDER_TOOL.match(t.type) for t in self._built_in):
            return ("tool_choice",)
        if self._posted.get("inference_geo") not in (None, "global"):
            return ("inference_geo",)
        if self._resumes:
            return "resumption", "token"
        fields = ((name,) for name in _ESSENTIAL if self._posted.get(name))
        return next(fields, self._history.essential)

    @property
    def has_extras(self) -> bool:
        """Whether the unified request lacks a field or a tool that may affect the answer."""
        has_other_tools = any(not _PROVIDER_TOOL.match(tool.type) for tool in self._built_in)
        has_options = any(turn.clear_at or turn.output_config for turn in self.body.messages)
        asked = {key for key, value in self._other_fields.items() if value not in _DEFAULTS}
        has_other_fields = self._history.cites_text_blocks or not _INERT.issuperset(asked)
        return has_other_tools or has_options or has_other_fields

    @property
    def _resumes(self) -> bool:
        resumption = self._posted.get("resumption")
        return isinstance(resumption, dict) and bool(resumption.get("token"))

    @property
    def user_id(self) -> object:
        """The end user. Claude Code names one together with a conversation, which is left out."""
        user = self._metadata.get("user_id")
        if not isinstance(user, str):
            return user
        with suppress(ValueError):
            match jsonio.loads(user):
                case {"device_id": str(device), **others}:
                    return others.get("account_uuid") or device
        older_form = _USER_WITH_SESSION.fullmatch(user)
        return (older_form["account"] or older_form["device"]) if older_form else user

    @property
    def _metadata(self) -> JsonObject:
        metadata = self._posted.get("metadata")
        return metadata if isinstance(metadata, dict) else {}

    def unified(self) -> JsonObject:
        body, choice = self.body, self.body.tool_choice
        output_format = body.output_config.format or body.output_format
        one_at_a_time = choice and choice.disable_parallel_tool_use
        return {
            "model": body.model,
            "messages": [entry.message for entry in self._entries],
            "tools": list(map(_tool, self._own_tools.values())) or None,
            "providerTools": self._provider_tools() or None,
            "toolChoice": self._tool_choice(),
            "parallelToolCalls": False if one_at_a_time else None,
            "reasoning": _reasoning(body.thinking, body.output_config.effort),
            "maxTokens": 1 if body.max_tokens == 0 else body.max_tokens,
            "temperature": body.temperature,
            "topP": body.top_p,
            "topK": body.top_k,
            "stop": body.stop_sequences,
            "responseSchema": output_format and output_format.definition,
            "cache": cache_of(body.cache_control),
            "providerOptions": body.provider_options,
            "metadata": self.labels({k: v for k, v in self._metadata.items() if k != "user_id"}),
        }

    def passthrough(self, request: Request, betas: list[str]) -> Passthrough:
        """Gather what was written beyond `request`, which is the validated form of `unified`."""
        posted, other_fields = self._posted, dict(self._other_fields)
        # Of the metadata only the user is Anthropic's. The rest are labels for the gateway.
        other_fields["metadata"] = {k: v for k, v in self._metadata.items() if k == "user_id"}
        return Passthrough(
            messages=[
                WrittenMessage(
                    digest=digest_of_message(message),
                    written=entry.written,
                    is_essential=entry.is_essential,
                )
                for entry, message in zip(self._entries, request.messages, strict=True)
                if entry.written
            ],
            attribution=self._history.attribution,
            tools=posted.get("tools") or [],
            tool_choice=posted.get("tool_choice"),
            thinking=posted.get("thinking"),
            output_config=posted.get("output_config") or {},
            other_fields=other_fields,
            betas=betas,
            resumes=self._resumes,
            essential=self.essential,
            has_extras=self.has_extras,
        )

    def client_field(self, field: FieldPath) -> FieldPath:
        match field:
            case ("passthrough", *written):
                return tuple(written)
            case ("messages", int(position), *_) if position < len(self._entries):
                return self._entries[position].place
            case ("tools", int(position), *rest) if position < len(self._own_tools):
                keys = ["input_schema" if key == "parameters" else key for key in rest]
                return "tools", list(self._own_tools)[position], *keys
            case ("reasoning", "effort"):
                return "output_config", "effort"
            case (str(key), *_) if key in _FIELDS:
                return _FIELDS[key]
        return decoding.in_snake_case(field)

    def _is_forced(self, tool: schema.ToolDefinition) -> bool:
        match self.body.tool_choice:
            case schema.ToolChoice(type="tool", name=name):
                return name == tool.name
            case schema.ToolChoice(type="any"):
                return not self._own_tools
        return False

    def _tool_choice(self) -> str | JsonObject | None:
        choice = self.body.tool_choice
        if choice is None or any(map(self._is_forced, self._built_in)):
            return None
        return _CHOICES.get(choice.type) or {"name": choice.name}

    def _provider_tools(self) -> list[JsonObject]:
        choice = self.body.tool_choice
        return [
            {
                "type": kind[1],
                "allowedDomains": tool.allowed_domains,
                "blockedDomains": tool.blocked_domains,
                "maxUses": tool.max_uses,
                "userLocation": _location(tool.user_location),
                "optional": not self._is_forced(tool),
            }
            for tool in self._built_in
            if (kind := _PROVIDER_TOOL.match(tool.type)) and not (choice and choice.type == "none")
        ]


def _tool(tool: schema.ToolDefinition) -> JsonObject:
    return {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.input_schema,
        "strict": tool.strict,
        "cache": cache_of(tool.cache_control),
    }


def _location(location: JsonObject | None) -> JsonObject | None:
    return location and {key: value for key, value in location.items() if key != "type"}


def _reasoning(thinking: schema.ThinkingConfig | None, effort: str | None) -> JsonObject | None:
    if thinking is None:
        return {"effort": effort} if effort else None
    if thinking.type in ("disabled", "between_tools"):
        return {"effort": "none"}
    budget = thinking.budget_tokens
    return {"budgetTokens": budget} if budget else {"effort": effort}
