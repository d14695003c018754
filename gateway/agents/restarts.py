"""`restart` for a trip whose output a token's `maxTokens` caps.

A `Completion` would send each attempt the same limit, and so spend the cap once for each. Here the
trip starts a new completion instead, with what the discarded answer has left of the cap.
"""

from collections import Counter
from collections.abc import Sequence

from gateway.completion.routing import Target
from gateway.core.errors import GatewayError
from gateway.core.events import CompletionEvent


class Restarts:
    def __init__(self, targets: Sequence[Target]) -> None:
        self.targets = list(targets)
        self.written_bytes = 0
        """Of the content that the client would have to discard."""
        self._failures: Counter[str] = Counter()

    def count(self, events: Sequence[CompletionEvent]) -> None:
        for event in events:
            self.written_bytes += len(str(event.get("content", event.get("delta", ""))).encode())

    def can_follow(self, error: GatewayError, failed: str) -> bool:
        """Moves on to the target to ask next: `failed` again while it has retries left."""
        if not (self.written_bytes and error.retryable):
            return False
        self.written_bytes = 0
        self._failures[failed] += 1
        del self.targets[: [str(target) for target in self.targets].index(failed)]
        if self._failures[failed] > self.targets[0].provider.settings.retries:
            del self.targets[0]
        return bool(self.targets)
