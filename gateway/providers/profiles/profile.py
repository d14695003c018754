"""What a model takes. Each provider has a table of these by family, which `adapt/` applies."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

from gateway.model.request import Effort

SAMPLING = frozenset({"temperature", "top_p", "top_k"})
PENALTIES = frozenset({"frequency_penalty", "presence_penalty"})
TOOL_SWITCHES = frozenset({"parallel_tool_calls", "strict"})
OPENAI_HINTS = frozenset(
    {"service_tier", "prompt_cache_key", "prompt_cache_retention", "prompt_cache_options", "detail"}
)
REASONING_HINTS = frozenset({"reasoning_mode", "reasoning_context"})
LOW_TO_HIGH: tuple[Effort, ...] = ("low", "medium", "high")


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The options, tools and history that one family of models takes, on one wire."""

    thinking: str | None = None
    """The form in which the wire asks for thinking, or None if the model cannot be asked."""
    other_thinking: str | None = None
    """The form to try when the model refuses that one."""
    efforts: tuple[Effort, ...] = ()
    """With "none", if thinking can be turned off."""
    default_effort: Effort | None = None
    """For `reasoning: true`, where the model needs an effort to think at all."""
    budgets: range | None = None
    budget_is_below_limit: bool = False
    thinks_by_default: bool = False

    hints: frozenset[str] = frozenset({"temperature", "top_p"})
    """The hints that it takes, by their names in `Request`, `Tool`, a message or a part."""
    not_while_thinking: frozenset[str] = frozenset()
    takes_temperature_with_top_p: bool = True
    max_temperature: float = 2
    min_output_tokens: int = 1
    max_output_tokens: int | None = None
    takes_stop: bool = True
    service_tiers: tuple[str, ...] = ()
    """The tiers that the wire has, if it does not take any of OpenAI's."""
    cache: Literal["markers", "automatic"] | None = None
    caches_for_an_hour: bool = False
    also_caches_unasked: bool = False
    """Whether a model that takes markers needs none for a conversation's prefix."""

    forced_tool: Literal["always", "without thinking", "never"] = "always"
    takes_tools_while_thinking: bool = True
    streams_with_tools: bool = True
    tool_names: re.Pattern[str] = re.compile(r"[A-Za-z0-9_-]{1,64}")
    takes_references: bool = True
    patterns: Literal["any", "portable", "none"] = "any"
    """The regular expressions that a schema may hold. A portable one is valid in Python too."""
    takes_choice_at_root: bool = False
    schema_subset: Literal["claude", "openai"] | None = None
    """The part of JSON Schema that the model can be held to, if not all of it."""
    takes_schema: bool = True
    has_json_mode: bool = True
    takes_format_with_tools: bool = True

    call_ids: re.Pattern[str] = re.compile(r"[A-Za-z0-9_-]{1,64}")
    text_files: frozenset[str] = frozenset()
    """The media types of text that go as files. Other text goes into the message."""
    takes_images_in_results: bool = False
    takes_made_images: bool = True
    takes_earlier_images: bool = True
    takes_earlier_files: bool = True
    """These two are turned off for a request that fails with what its history holds."""
    takes_later_system: bool = False
    """Whether a system message may stand among the others. If not, it is said in a user's turn."""
    takes_system_options: bool = True
    """Whether Claude takes a later system message with options, such as an effort of its own."""
    takes_blocks: bool = True
    takes_prefill: bool = True
    prefill: Literal["continues", "echoes", "unsure"] | None = None
    """How it goes on from the start of its answer, if it can. One that echoes repeats that start
    first. Where it is unsure, that depends on the model's chat template."""
    trims_prefill: bool = False
    needs_reply_to_results: bool = False
    needs_reasoning_back: bool = False

    unknown_fields: frozenset[str] = frozenset()
    """Fields that the gateway would add of its own accord, and that the host has rejected."""

    def with_hints(self, *hints: str) -> Self:
        return replace(self, hints=self.hints.union(hints))

    def without(self, *hints: str) -> Self:
        return replace(self, hints=self.hints.difference(hints))


Families = Mapping[str, Profile]
"""Profiles by a pattern to search a model's id for. The first match counts, and `ANY` is last.

The pattern of a family's newest model also matches later versions, so that they inherit from it.
"""

ANY = ""
"""An id that tells nothing is asked in the newest form, and nothing is held back from it."""


def family_of(model: str, families: Families) -> str:
    model = model.lower()
    return next(pattern for pattern in families if re.search(pattern, model))
