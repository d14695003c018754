"""A request as its client wrote it in Anthropic's format, for a provider that speaks that too.

The unified request still says what is asked. A written message is only the exact form of one
unified message, and is found by that message's digest. So a message that the gateway changes or
adds has no written form, and Claude is sent the change.
"""

import hashlib

from pydantic import Field

from gateway.model.errors import FieldPath
from gateway.model.messages import Message
from gateway.model.validation import Model
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


def digest_of_message(message: Message) -> str:
    fields = message.model_dump(exclude_defaults=True)
    return hashlib.sha256(jsonio.dumps(fields)).hexdigest()[:32]


class WrittenMessage(Model):
    """One message of the unified request, in Anthropic's form."""

    digest: str
    written: JsonObject
    """Its `role`, its `content` as a list of blocks, and any other keys that it had."""
    is_essential: bool = False
    """Whether it has a block that the unified message cannot stand for, such as a stored file."""


class Passthrough(Model):
    """What a Messages request holds beyond the unified one.

    It has all the power of `providerOptions`, so only an API key's request may carry one.
    """

    messages: list[WrittenMessage]
    attribution: str = ""
    """The line with which Claude Code opens its system prompt. It changes with every request."""
    tools: list[JsonObject]
    tool_choice: JsonObject | None = None
    thinking: JsonObject | None = None
    output_config: JsonObject
    other_fields: JsonObject
    """The fields that the unified request has no place for."""
    betas: list[str]
    resumes: bool
    """Whether it has Claude's token for going on with the last turn, which is then no prefill."""
    essential: FieldPath = Field(strict=False)
    """Where the client asked for something that no other provider can do without, if it did."""
    has_extras: bool
    """Whether another provider would be spared a field or a tool that may affect the answer."""

    @property
    def holds_credential(self) -> bool:
        """Whether it has an MCP server's token, which must not be stored."""
        servers = self.other_fields.get("mcp_servers")
        return bool(servers) and b'"authorization_token"' in jsonio.dumps(servers)

    def may_cause(self, status: int | None) -> bool:
        """Whether a rejection with this status may be due to what only this request asked for.

        A stored file that is gone gives a 404, and a beta that the account lacks a 403.
        """
        if status == 404:
            return bool(self.essential)
        return status != 500 and bool(self.essential or self.has_extras or self.betas)
