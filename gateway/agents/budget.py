"""What a run has used, and how many output tokens its caller's token still allows.

Nested runs that go in parallel each get a share of what is left, so that together they cannot
overspend it. Whatever one uses is also charged to every run above it.
"""

from gateway.completion.completion import SMALLEST_ANSWER
from gateway.core import jsonio
from gateway.core.events import Done, Usage
from gateway.core.ledger import total


class OutputBudget:
    def __init__(self, tokens: int | None, parent: "OutputBudget | None" = None) -> None:
        self.usage: Usage | None = None
        self.left = tokens
        self._parent = parent
        # A token's own tiny `maxTokens` still gets its first trip. A tiny remainder gets none.
        self._is_remainder = parent is not None and tokens is not None

    @property
    def is_spent(self) -> bool:
        return self.left is not None and self._is_remainder and self.left < SMALLEST_ANSWER

    def share(self, nested_runs: int) -> int | None:
        """The tokens for each of them. One share stays here, to make use of their answers."""
        return None if self.left is None else self.left // (nested_runs + 1)

    def charge(self, usage: Usage | None, tokens: int) -> None:
        self.usage = total([self.usage, usage])
        if self.left is not None and tokens:
            self.left -= tokens
            self._is_remainder = True
        if self._parent:
            self._parent.charge(usage, tokens)


def output_tokens(done: Done) -> int:
    """The provider's count, or else the size of what it wrote: no token is less than a byte."""
    if (usage := done["usage"]) and usage["output"]:
        return usage["output"]
    return len(jsonio.dumps([done["message"], done.get("invalidToolCalls")]))
