"""What a model takes. Each provider has a table of these by family, which `fitting.py` applies."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

from gateway.model.request import Effort

SAMPLING = frozenset({"temperature", "top_p", "top_k"})
PENALTIES = frozenset({"frequency_penalty", "presence_penalty"})
TOOL_SWITCHES = frozenset({"parallel_tool_calls", "strict"})
LOW_TO_HIGH: tuple[Effort, ...] = ("low", "medium", "high")


@dataclass(frozen=True, kw_only=True)
class Profile:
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
    """By their names in `Request`, and `strict` for a tool's."""
    not_while_thinking: frozenset[str] = frozenset()
    takes_temperature_with_top_p: bool = True
    max_temperature: float = 2
    min_output_tokens: int = 1
    max_output_tokens: int | None = None
    takes_stop: bool = True
    cache: Literal["markers", "automatic"] | None = None
    caches_for_an_hour: bool = False

    forced_tool: Literal["always", "without thinking", "never"] = "always"
    takes_tools_while_thinking: bool = True
    streams_with_tools: bool = True
    tool_names: re.Pattern[str] = re.compile(r"[A-Za-z0-9_-]{1,64}")
    takes_references: bool = True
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
    takes_blocks: bool = True
    takes_prefill: bool = True
    trims_prefill: bool = False
    binds_thinking_to_prefix: bool = False
    needs_reply_to_results: bool = False
    needs_reasoning_back: bool = False

    unknown_fields: frozenset[str] = frozenset()
    """Fields that the gateway would add of its own accord, and that the host has refused."""

    def without(self, *hints: str) -> Self:
        return replace(self, hints=self.hints.difference(hints))


Families = Mapping[str, Profile]
"""By a pattern to search a model's id for. The first that fits counts, and the last is `ANY`."""

ANY = ""
"""An id that tells nothing is asked in the newest form, and nothing is held back from it."""


def family_of(model: str, families: Families) -> str:
    model = model.lower()
    return next(pattern for pattern in families if re.search(pattern, model))
