"""A tool that is a Python function of the application in which the gateway is mounted."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any, NamedTuple, TypeVar, get_type_hints, overload

import pydantic
import pydantic_core
from pydantic.json_schema import GenerateJsonSchema

from gateway.agents.tools.base import Invocation, ToolError
from gateway.model.errors import ConfigError
from gateway.model.validation import explain
from gateway.telemetry.logs import logger
from gateway.util import jsonio
from gateway.util.callbacks import call_application
from gateway.util.jsonio import JsonObject, drop_none

Function = Callable[..., Any]
_F = TypeVar("_F", bound=Function)

_SETTINGS = "__gateway_tool__"


class ToolContext(NamedTuple):
    """Whose call it is. A function gets this in a parameter of this type, unseen by the model."""

    subject: str | None
    """The end user, if the request has one."""
    call_id: str
    run_id: str
    """With `call_id`, it names one call, also when an idempotent tool runs again."""


@overload
def tool(function: _F, /) -> _F: ...
@overload
def tool(
    *,
    name: str | None = None,
    idempotent: bool | None = None,
    needs_approval: bool | None = None,
    timeout_seconds: float | None = None,
) -> Callable[[_F], _F]: ...
def tool(function: Function | None = None, /, **settings: object) -> Function:
    """Mark a function, sync or async, as a tool to pass to `create_app`.

    Its annotations give the schema of its input, and its docstring the description. The model gets
    a returned string as it is, and any other value as JSON. It also gets the message of a
    `ToolError`, but of any other exception only the type. The keywords are the defaults of those in
    a `[tools.<name>]` section.
    """

    def mark(function: _F) -> _F:
        setattr(function, _SETTINGS, drop_none(settings))
        return function

    return mark(function) if function else mark


def tool_sections(functions: Iterable[Function]) -> JsonObject:
    """Make the `[tools.<name>]` section of each function."""
    sections: JsonObject = {}
    for function in functions:
        settings = dict(getattr(function, _SETTINGS, {}))
        if not inspect.isroutine(function):
            kind = type(function).__name__
            raise ConfigError(f"tools: each should be a function or a method, but one is a {kind}")
        name = settings.pop("name", function.__name__)
        if name in sections:
            raise ConfigError(f"tools: two functions are named {name}; use `@tool(name=...)`")
        try:
            performer = _FunctionTool(name, function)
            schema = performer.schema()
        except (NameError, TypeError, pydantic.PydanticUserError) as error:
            raise ConfigError(f"tools.{name}: its parameters make no schema: {error}") from error
        description = inspect.getdoc(function) or ""
        sections[name] = {"function": performer, "description": description, "parameters": schema}
        sections[name] |= settings
    return sections


class _FunctionTool:
    """Turns a call's input into a function's arguments, and what it returns into a result."""

    def __init__(self, name: str, function: Function) -> None:
        self._name = name
        self._function = function
        self._context_names = []
        hints = get_type_hints(function, include_extras=True)
        fields: dict[str, Any] = {}
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"{parameter.name} should be one that can be given by its name")
            if (hint := hints.get(parameter.name, Any)) in (ToolContext, ToolContext | None):
                self._context_names.append(parameter.name)
                continue
            # A parameter may have a name that pydantic keeps for itself, such as `schema`.
            aliased = Annotated[hint, pydantic.Field(alias=parameter.name)]  # type: ignore[valid-type]
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"p_{parameter.name}"] = aliased, default
        self._input = pydantic.create_model(name, **fields)

    def schema(self) -> JsonObject:
        schema: JsonObject = self._input.model_json_schema(schema_generator=_WithoutTitles)
        del schema["title"]
        return schema

    async def __call__(self, invocation: Invocation) -> str:
        context = ToolContext(invocation.subject, invocation.call_id, invocation.run_id)
        try:
            arguments = self._arguments(invocation) | dict.fromkeys(self._context_names, context)
            result = await call_application(self._function, **arguments)
            text = result if isinstance(result, str) else pydantic_core.to_json(result).decode()
        except ToolError:
            raise
        except Exception as error:  # its message may hold a query, an address or a secret
            logger.exception("tool raised", tool=self._name)
            raise ToolError(f"the tool failed ({type(error).__name__})", "exception") from error
        return jsonio.whole_characters(text)

    def _arguments(self, invocation: Invocation) -> dict[str, object]:
        try:
            parsed = self._input.model_validate_json(jsonio.dumps(invocation.input))
        except pydantic.ValidationError as error:
            reason = f"the input does not fit the tool's schema: {explain(error, invocation.input)}"
            raise ToolError(reason, "bad_input") from None
        return {name.removeprefix("p_"): value for name, value in parsed}


class _WithoutTitles(GenerateJsonSchema):
    """Leaves out the titles that only repeat a field's name, since each costs tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False
