"""A request as its client wrote it in Anthropic's format, for a provider that speaks that too."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.model.errors import FieldPath
from gateway.util.jsonio import JsonObject


@dataclass(frozen=True)
class Passthrough:
    """It has all the power of `providerOptions`, so only an API key's request may carry one."""

    system: list[JsonObject]
    messages: list[JsonObject]
    """Each with a list of blocks. No two of the assistant's are neighbours."""
    tools: list[JsonObject]
    tool_choice: JsonObject | None
    thinking: JsonObject | None
    output_config: JsonObject
    other_fields: JsonObject
    """Those that the unified request has no place for."""
    betas: Sequence[str]
    resumes: bool
    """Whether it has Claude's token for going on with the last turn, which is then no prefill."""
    essential: FieldPath
    """Where the client asked for something that no other provider can do without, if it did."""
    has_extras: bool
    """Whether another provider would be spared a field or a tool that may affect the answer."""

    def may_cause(self, status: int | None) -> bool:
        """A stored file that is gone gives a 404, and a beta that the account lacks a 403."""
        if status == 404:
            return bool(self.essential)
        return status != 500 and bool(self.essential or self.has_extras or self.betas)
