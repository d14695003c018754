"""Load balancing: dividing an alias's conversations among its targets by weight.

Each target draws a number from its own name and the conversation's, and the best draw wins. This is
rendezvous hashing: it needs no shared state for all replicas to agree, and when a target is added,
dropped or failing, only the conversations that were on that target move.
"""

import hashlib
import math

from gateway.model.messages import UserMessage
from gateway.model.request import Request

_OPENING_LENGTH = 2000


def conversation_of(caller_id: str, request: Request) -> str:
    """A key that stays the same from turn to turn: who is asking, and how they began."""
    opening = next((m for m in request.history if isinstance(m, UserMessage)), None)
    texts = (part for part in opening.parts if isinstance(part, str)) if opening else ()
    return "\n".join([caller_id, request.user or "", *(text[:_OPENING_LENGTH] for text in texts)])


def rank(conversation: str, target: str, weight: float) -> float:
    """A target's sort key. It is the lowest for the target's share of all conversations."""
    if not weight:
        return math.inf
    digest = hashlib.blake2b(f"{target}\n{conversation}".encode(), digest_size=6).digest()
    return -math.log((int.from_bytes(digest) + 1) / 2**48) / weight
