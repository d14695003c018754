"""No field of the vendors' request types is dropped without a word.

The types of the installed SDKs are walked, and each field is sent with sample values. It must
change what the vendor's own provider is sent, give a warning, be refused by name, or be listed.
"""

import collections.abc
import typing
from fnmatch import fnmatchcase
from functools import cache
from itertools import islice
from types import NoneType, UnionType
from typing import Literal, NamedTuple, Required, get_args, get_origin

import pytest
from anthropic.types.beta.message_create_params import MessageCreateParamsBase
from openai.types.beta.response_create_params import ResponseCreateParamsBase as BetaResponseParams
from openai.types.chat.completion_create_params import CompletionCreateParamsBase
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from typing_extensions import get_type_hints, is_typeddict

pytestmark = pytest.mark.slow

DEPTH = 3  # An object that is nested deeper is tried only as a whole.
USER = {"role": "user", "content": "Hi"}
CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
STRINGS = {
    "*url": ["https://example.com/a.png", "https://example.com/b.png"],
    "*data": ["YQ==", "Yg=="],
    "filename": ["a.pdf", "b.pdf"],
    "arguments": ['{"a":1}', '{"b":2}'],
    "name": ["a", "f"],
    "country": ["PT", "NO"],
    "*": ["a", "b"],
}
# Without these a file is unreadable, and so none of its other fields has an effect.
FILE_SOURCES = {"file_data", "filename", "image_url", "audio_url"}
# These are for the gateway itself, and have tests of their own. The last two are only headers.
NOT_FOR_A_PROVIDER = {
    *("model", "user", "safety_identifier", "metadata", "background", "betas"),
    *("user_profile_id", "workspace_id"),
}
CHAT_WITHOUT_EFFECT = [
    "prediction",  # It only makes the same answer come sooner.
    *("store", "stream_options"),  # These are about what the client gets, and not the provider.
]
RESPONSES_WITHOUT_EFFECT = [
    *("store", "stream_options", "include"),  # These are about what the client gets.
    "prompt_cache_options.comparison_response_id",  # It asks for diagnostics.
    "max_tool_calls",  # It limits the provider's own tools, of which this request has none.
    "*.defer_loading",  # Every tool is offered at once.
    # What OpenAI's server says about an item, and shows to no model.
    *("input(*).id", "input(*).status", "input(*).agent", "input(*).caller", "input(*).execution"),
    *("input(*).annotations", "input(*).logprobs", "input(program).fingerprint"),
    *("input(mcp_list_tools).*", "input(mcp_approval_*).*", "input(reasoning_deadline).*"),
    *("input(*).async", "input(*).acknowledged_safety_checks", "input(*).max_output_length"),
    # These repeat what a result's call, or a data URL, already says.
    *("input(*_output).namespace", "input(*_output).action", "*(input_audio).format"),
    "*(computer_screenshot).file_id",  # Beside an address, it only names the same picture.
    # These belong to a search for tools that OpenAI runs, which is not needed here.
    *("input(tool_search_call).arguments", "*tools(tool_search).*"),
    # A schema is always sent as strict if it can be, under one name.
    *("text.format(json_schema).strict", "text.format(json_schema).name"),
    "input(video_read_call_output).output.*",  # A video is left out whole, with a warning.
    "*(input_audio).file_id",  # So is a sound that OpenAI stores, whichever id it has.
    # These go back in the turn's blocks, to the provider that made them.
    *("input(reasoning).*", "input(web_search_call).*", "input(file_search_call).*"),
    *("input(code_interpreter_call).*", "input(image_generation_call).*"),
]
MESSAGES_WITHOUT_EFFECT = []


class Format(NamedTuple):
    path: str
    request: dict
    """The request that each field is tried in. A sample is added to the end of its lists."""
    without_effect: list[str]


CHAT = Format(
    "/v1/chat/completions",
    {
        "model": "openai/m",
        "messages": [USER, {"role": "assistant", "tool_calls": [CALL]}],
        "tools": [{"type": "function", "function": {"name": "f"}}],
    },
    CHAT_WITHOUT_EFFECT,
)
RESPONSES = Format(
    "/v1/responses",
    {
        "model": "openai-responses/gpt-5.6",
        "input": [USER, {"type": "function_call", "call_id": "a", "name": "f"}],
        "tools": [{"type": "function", "name": "f"}],
    },
    RESPONSES_WITHOUT_EFFECT,
)
MESSAGES = Format(
    "/v1/messages",
    {
        "model": "anthropic/m",
        "max_tokens": 8000,
        "messages": [
            USER,
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "f"}]},
            USER,
        ],
        "tools": [{"name": "f"}],
    },
    MESSAGES_WITHOUT_EFFECT,
)


class Outcome(NamedTuple):
    sent: bytes | None
    warnings: object
    refusal: str | None


def samples(annotation, name):
    """Yield values of a type, each as (its TypedDict or None, the value, how to wrap another)."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (typing.Union, UnionType):
        for member in arguments:
            yield from samples(member, name)
    elif is_typeddict(annotation):
        for value in least_objects(annotation):
            yield annotation, value, lambda same: same
    elif origin in (list, collections.abc.Iterable, collections.abc.Sequence) or "Sequence" in str(
        origin
    ):
        for kind, value, wrap in samples(arguments[0], name):
            yield kind, value, lambda item, wrap=wrap: [wrap(item)]
    else:
        for value in scalars(annotation, name):
            yield None, value, lambda same: same


def scalars(annotation, name):
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    if annotation is str:
        return next(values for pattern, values in STRINGS.items() if fnmatchcase(name, pattern))
    if get_origin(annotation) is dict or annotation is object:
        return [{"name": "a"}, {"name": "f"}]
    if annotation is int:
        return [2000, 3000]
    # What is left are the SDK's classes for answers and for files, which JSON cannot tell apart.
    return {float: [0.5, 0.25], bool: [False, True], NoneType: []}.get(annotation, [])


@cache
def least_objects(kind):
    """Make small objects of a type: for each role, two that differ in every field if they can."""
    hints, marked = get_type_hints(kind), get_type_hints(kind, include_extras=True)
    names = [name for name in hints if get_origin(marked[name]) is Required]
    if "role" in hints:
        names += hints.keys() & {"type", "content"}
    names += sorted(hints.keys() & FILE_SOURCES)
    extra = [name for name in hints if name != "type"][:1] if set(names) <= {"type"} else []

    def made(names, at):
        choices = {name: list(islice(samples(hints[name], name), 2)) for name in names}
        return {name: each[at][2](each[at][1]) for name, each in choices.items() if each}

    roles = [{"role": role} for role in get_args(hints.get("role"))] or [{}]
    return [each | role for role in roles for each in (made(names, 0), made(names + extra, -1))]


class Walk:
    """Tries the fields of a type and of the types in it, and notes which have an effect."""

    def __init__(self, outcome_of, listed):
        self.outcome_of, self.listed = outcome_of, listed
        self.fields, self.with_effect, self.visited = set(), set(), set()

    def visit(self, kind, least, path, request_with):
        """Try each field of `kind` in `least`, which `request_with` puts in its place."""
        before = self.outcome_of(request_with(least))
        for name, annotation in get_type_hints(kind).items():
            field = f"{path}.{name}".lstrip(".")
            is_fixed = (
                name in least and get_origin(annotation) is Literal and not get_args(annotation)[1:]
            )
            if name == "type" or is_fixed or field in NOT_FOR_A_PROVIDER:
                continue
            self.fields.add(field)
            if any(fnmatchcase(field, pattern) for pattern in self.listed):
                continue
            for inner, value, wrap in samples(annotation, name):
                self.try_value(
                    field,
                    inner,
                    value,
                    lambda v, name=name, wrap=wrap: request_with(least | {name: wrap(v)}),
                    before,
                )

    def try_value(self, field, kind, value, request_with, before):
        depth = field.count(".") + 1
        has_more = kind and (kind, depth) not in self.visited and depth < DEPTH
        if field in self.with_effect and not has_more:
            return
        after = self.outcome_of(request_with(value))
        if after.refusal:
            if any(step.partition("(")[0] in after.refusal for step in field.split(".")):
                self.with_effect.add(field)
            return
        if after != before or f"`{field.rpartition('.')[2]}`" in str(after.warnings):
            self.with_effect.add(field)
        if has_more:
            self.visited.add((kind, depth))
            tag = value.get("type") or value.get("role")
            is_warned_of = after.warnings != before.warnings and (
                after.sent == before.sent or f"'{tag}'" in str(after.warnings)
            )
            if not is_warned_of:
                self.visit(kind, value, f"{field}({tag})" if tag else field, request_with)

    @property
    def without_effect(self):
        """The fields that did nothing, and have no field inside them that did."""
        return sorted(
            field
            for field in self.fields - self.with_effect
            if not any(other.startswith((f"{field}.", f"{field}(")) for other in self.with_effect)
        )


@pytest.mark.parametrize(
    ("client_format", "types"),
    [
        pytest.param(CHAT, [CompletionCreateParamsBase], id="chat"),
        pytest.param(RESPONSES, [ResponseCreateParamsBase, BetaResponseParams], id="responses"),
        pytest.param(MESSAGES, [MessageCreateParamsBase], id="messages"),
    ],
)
def test_every_field_is_passed_on_warned_of_refused_or_listed(
    serve, provider, client_format, types
):
    providers = provider.sections() + provider.section("openai-chat", "openai", dialect="openai")
    gateway = serve(f'{providers}[streams]\nstore = "memory"')
    path, request, listed = client_format

    def outcome_of(fields):
        body = request | fields
        for name, value in fields.items():
            if isinstance(value, list) and name in request:
                body[name] = request[name] + value
        provider.requests.clear()
        answer = gateway.post(path, json=body).json()
        if not provider.requests:
            return Outcome(None, None, str(answer["error"]))
        return Outcome(provider.requests[0].raw, answer.get("warnings"), None)

    walk = Walk(outcome_of, listed)
    for kind in types:
        walk.visit(kind, {}, "", lambda fields: fields)

    silent = walk.without_effect
    assert len(walk.with_effect) > 50
    assert [f for f in silent if not any(fnmatchcase(f, pattern) for pattern in listed)] == []
    assert [pattern for pattern in listed if not any(fnmatchcase(f, pattern) for f in silent)] == []
