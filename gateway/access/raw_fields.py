"""Fields that an API key passes to a provider as they are, and that could undo the key's terms.

`providerOptions`, and on Anthropic's format any unknown field, go into the provider's request
unread. A `model` among them would be neither granted nor priced, and a limit not reserved for.
"""

from collections.abc import Iterator

from gateway.config.keys import KeySettings
from gateway.core.errors import Code, refused
from gateway.core.jsonio import JsonObject
from gateway.core.request import Request


def _folded(name: str) -> str:
    """Google takes both `maxOutputTokens` and `max_output_tokens`."""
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
    if "*" in key.models and not key.has_budget:
        return
    bodies = [("providerOptions", options.body) for options in request.provider_options.values()]
    if verbatim := request.verbatim:
        bodies.append(("model", verbatim.other_fields | {"tools": verbatim.tools}))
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
