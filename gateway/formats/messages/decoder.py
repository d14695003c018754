"""From a Messages request to the unified one, and to the `Passthrough` that Claude is sent."""

import re
from collections.abc import Sequence

from pydantic.alias_generators import to_snake

from gateway.formats.messages import reasoning_state, schema
from gateway.formats.messages.history import History, cache_of
from gateway.model.errors import FieldPath, invalid
from gateway.model.passthrough import Passthrough
from gateway.model.request import parse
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
_TRANSLATED = schema.MessagesRequest.model_fields.keys() - {"cache_control"}
# Fields that only Anthropic's API takes, and without which another provider's answer is wrong.
_ESSENTIAL = ("mcp_servers", "container", "compaction")
# Those without which the answer is the same, so that leaving them out needs no warning.
_INERT = {"metadata", "cache_control", "service_tier", "diagnostics"}


class Decoder:
    def __init__(self, posted: JsonObject) -> None:
        self.body = body = parse(schema.MessagesRequest, posted)
        self._posted = posted
        self._other_fields = {
            key: value
            for key, value in posted.items()
            if key not in _TRANSLATED and value is not None
        }
        self._history = History(body)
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
        return has_other_tools or has_options or not _INERT.issuperset(self._other_fields)

    @property
    def _resumes(self) -> bool:
        resumption = self._posted.get("resumption")
        return isinstance(resumption, dict) and bool(resumption.get("token"))

    @property
    def user_id(self) -> object:
        metadata = self._posted.get("metadata")
        return metadata.get("user_id") if isinstance(metadata, dict) else None

    def unified(self) -> JsonObject:
        body, choice = self.body, self.body.tool_choice
        output_format = body.output_config.format or body.output_format
        one_at_a_time = choice and choice.disable_parallel_tool_use
        return {
            "model": body.model,
            "messages": self._history.messages,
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
        }

    def passthrough(self, betas: Sequence[str]) -> Passthrough:
        posted = self._posted
        return Passthrough(
            system=_as_blocks(posted.get("system") or []),
            messages=_turns(posted["messages"]),
            tools=posted.get("tools") or [],
            tool_choice=posted.get("tool_choice"),
            thinking=posted.get("thinking"),
            output_config=posted.get("output_config") or {},
            other_fields=self._other_fields,
            betas=betas,
            resumes=self._resumes,
            essential=self.essential,
            has_extras=self.has_extras,
        )

    def client_field(self, field: FieldPath) -> FieldPath:
        match field:
            case ("passthrough", *written):
                return tuple(written)
            case ("messages", int(position), *_) if position < len(self._history.places):
                return self._history.places[position]
            case ("tools", int(position), *rest) if position < len(self._own_tools):
                keys = ["input_schema" if key == "parameters" else key for key in rest]
                return "tools", list(self._own_tools)[position], *keys
            case ("reasoning", "effort"):
                return "output_config", "effort"
            case (str(key), *_) if key in _FIELDS:
                return _FIELDS[key]
            case (str(key), *rest):
                return to_snake(key), *rest
        return field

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


def _as_blocks(content: str | list[JsonObject]) -> list[JsonObject]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _turns(messages: list[JsonObject]) -> list[JsonObject]:
    """With the assistant's neighbouring messages as one turn, as in the unified history."""
    turns: list[JsonObject] = []
    for message in messages:
        blocks = _as_blocks(message.get("content") or [])
        if message["role"] != "assistant":
            turns.append(message | {"content": blocks})
            continue
        if not turns or turns[-1]["role"] != "assistant":
            turns.append({"role": "assistant", "content": []})
        turns[-1]["content"] += reasoning_state.without_marked(blocks)
    return turns
