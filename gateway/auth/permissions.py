"""Permissions: what a key or a token may ask for, and what a key may put in a new token."""

from collections.abc import Iterator

from gateway.auth.browser_tokens import Grant, TokenRequest, check_subject
from gateway.auth.callers import Caller
from gateway.config.keys import KeySettings
from gateway.config.schema import Config
from gateway.model.errors import Code, GatewayError, invalid, refused
from gateway.model.messages import MediaPart, ToolMessage, UserMessage
from gateway.model.request import Request
from gateway.util.jsonio import JsonObject


def _folded(name: str) -> str:
    """Normalise a name, since Google takes both `maxOutputTokens` and `max_output_tokens`."""
    return name.replace("_", "").lower()


def _any_of(*names: str) -> frozenset[str]:
    return frozenset(map(_folded, names))


# OpenRouter takes `models` and `preset`, Anthropic `fallbacks`, and its advisor tool a `model`.
_CHOOSE_A_MODEL = _any_of("model", "models", "preset", "fallbacks")
_SET_THE_OUTPUT = _any_of(
    "max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict", "n", "candidateCount"
)
# Where the wires keep such settings. Other objects, such as a schema, may use any name.
_GROUPS = _any_of(
    "generationConfig", "inferenceConfig", "additionalModelRequestFields", "options", "tools"
)


def check_raw_fields(request: Request, key: KeySettings) -> None:
    """Refuse fields that would reach a provider unread, and could undo the key's restrictions.

    Those are `providerOptions`, and on Anthropic's format any unknown field. A `model` among them
    would be neither granted nor priced, and an output limit would not be reserved for.
    """
    if "*" in key.models and not key.has_budget:
        return
    bodies = [("providerOptions", options.body) for options in request.provider_options.values()]
    if passthrough := request.passthrough:
        bodies.append(("model", passthrough.other_fields | {"tools": passthrough.tools}))
    for field, body in bodies:
        for name in _names_in(body):
            if name in _CHOOSE_A_MODEL:
                reason = f"this key cannot choose another model with `{name}`; leave it out"
                raise refused(Code.FORBIDDEN, field, reason)
            if name in _SET_THE_OUTPUT and key.has_budget:
                reason = "under a budget these cannot set an answer's length; leave that out"
                raise refused(Code.FORBIDDEN, field, reason)


def _names_in(settings: JsonObject) -> Iterator[str]:
    for written, value in settings.items():
        yield (name := _folded(written))
        if name in _GROUPS:
            for group in value if isinstance(value, list) else [value]:
                if isinstance(group, dict):
                    yield from _names_in(group)


_NEEDS_SUBJECT = "this key has a budget for each subject, so its tokens must name one"


def is_agent(name: str | None, config: Config) -> bool:
    """Whether a name given as `model` stands for an agent. An alias of that name comes first."""
    return name in config.agents and name not in config.models


def end_user(caller: Caller, user: str | None) -> Caller:
    """Return the caller as the end user whom its request names, if it names one."""
    if not user or user == caller.subject:
        return caller
    if caller.grant:
        raise refused(Code.FORBIDDEN, "user", "a token's user is its subject; leave this out")
    if caller.subject:
        raise refused(Code.FORBIDDEN, "user", "the request already names another user")
    try:
        return caller._replace(subject=check_subject(user))
    except ValueError as error:
        raise invalid("user", str(error)) from None


def check_usable(name: str, caller: Caller, config: Config, if_not_granted: Code) -> None:
    """Check that the caller may use this model or agent, and that it exists.

    Permission comes first, because the error for a typo lists other models.
    """
    names_an_agent = is_agent(name, config)
    if not (caller.may_run(name) if names_an_agent else caller.may_use(name)):
        raise refused(if_not_granted, "model", "not granted to this key or token")
    if not names_an_agent and (reason := config.why_no_model(name)):
        raise refused(Code.NOT_FOUND, "model", reason)


def check_granted(request: Request, size_bytes: int, caller: Caller, config: Config) -> None:
    """Refuse a request that asks for more than its key and its token grant."""
    key, grant = caller.key, caller.grant
    if request.model is not None and not caller.may_use(request.model):
        raise _not_granted("model", key.may_use(request.model), key.models, grant and grant.models)
    if request.agent is not None and not caller.may_run(request.agent):
        raise _not_granted("agent", key.may_run(request.agent), key.agents, grant and grant.agents)
    if grant:
        if key.subject_budget and caller.subject is None:  # minted before the budget was set
            raise GatewayError(Code.FORBIDDEN, f"{_NEEDS_SUBJECT}; get a new one")
        _check_size(size_bytes, grant)
        _check_options(request, grant)
        _check_messages(request, config.auth.tokens_may_use_urls)
    check_raw_fields(request, key)
    if request.context and request.agent is None:
        raise invalid("context", "only an agent takes this; with a model, put it in `system`")


def check_mintable(request: TokenRequest, caller: Caller, config: Config) -> None:
    """Refuse a token that would grant more than its key has, or that names nothing real."""
    key = caller.key
    for field, names, granted, is_granted, why_unknown in (
        ("models", request.models, key.models, key.may_use, config.why_no_model),
        ("agents", request.agents, key.agents, key.may_run, config.why_no_agent),
    ):
        for name in names:
            if not is_granted(name):
                raise refused(Code.FORBIDDEN, field, f"this key grants only {granted}")
            if reason := why_unknown(name):
                raise refused(Code.NOT_FOUND, field, reason)
    if key.subject_budget and request.subject is None:
        raise refused(Code.FORBIDDEN, "subject", _NEEDS_SUBJECT)


def _not_granted(
    field: str, key_grants_it: bool, of_key: list[str], of_token: list[str] | None
) -> GatewayError:
    if of_token is None:
        return refused(Code.FORBIDDEN, field, f"this key grants only {of_key}")
    if key_grants_it:
        return refused(Code.FORBIDDEN, field, f"this token grants only {of_token}")
    return refused(Code.FORBIDDEN, field, "the key that minted this token does not grant this")


def _check_size(size_bytes: int, grant: Grant) -> None:
    if grant.max_input_bytes and size_bytes > grant.max_input_bytes:
        message = f"the request is over this token's {grant.max_input_bytes} bytes (maxInputBytes)"
        raise GatewayError(Code.TOO_LARGE, f"{message}; send less")


def _check_options(request: Request, grant: Grant) -> None:
    if request.provider_options:
        raise refused(Code.FORBIDDEN, "providerOptions", "a token cannot use these; leave them out")
    if request.context:
        raise refused(Code.FORBIDDEN, "context", "a token gets this when minted; leave it out")
    for field, is_dearer in (
        ("serviceTier", request.service_tier not in (None, "auto", "default", "flex")),
        ("reasoningMode", request.reasoning_mode == "pro"),
    ):
        if is_dearer:
            reason = "a token cannot raise its answer's price; leave this out"
            raise refused(Code.FORBIDDEN, field, reason)
    for switch in "restart", "background":  # each can cost more than the page waits for
        if getattr(request, switch) and not getattr(grant, switch):
            raise refused(
                Code.FORBIDDEN, switch, f"mint the token with `{switch}: true` to use this"
            )
    for position, tool in enumerate(request.provider_tools):
        if not grant.may_ask_for(tool.type):
            reason = "mint the token with this tool in `providerTools` to use it"
            raise refused(Code.FORBIDDEN, ("providerTools", position), reason)


def _check_messages(request: Request, may_use_urls: bool) -> None:
    for position, message in enumerate(request.messages):
        if isinstance(message, UserMessage | ToolMessage):
            _check_media(message, position, may_use_urls)


def _check_media(message: UserMessage | ToolMessage, position: int, may_use_urls: bool) -> None:
    # A provider reads other schemes, such as s3:// and gs://, with the operator's own rights.
    allowed = ("http://", "https://") if may_use_urls else ()
    for part in [] if isinstance(message.content, str) else message.content:
        if isinstance(part, MediaPart) and part.url and not part.url.startswith(allowed):
            reason = "a token cannot use this URL; send the bytes inline"
            raise refused(Code.FORBIDDEN, ("messages", position), reason)
