"""A turn's signed blocks, in the `encrypted_content` of one of its reasoning items.

Nothing is encrypted here: the field is only the one that clients know to send back untouched.
"""

import base64
from collections.abc import Iterable

from gateway.model.events import Turn
from gateway.service.kept_turns import digest_of, digest_of_text
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject

EMPTY = "gw1."
"""For an item that closes before the blocks are known. Clients drop one that has no content."""


def packed(turn: Turn) -> str:
    if "blocks" not in turn:
        return EMPTY
    state = {
        "blocks": turn["blocks"],
        "calls": digest_of(turn.get("toolCalls", ())),
        "text": digest_of_text(turn["content"]),
    }
    return EMPTY + base64.urlsafe_b64encode(jsonio.dumps(state)).decode()


def items_to_add(turn: Turn, output: Iterable[JsonObject]) -> list[JsonObject]:
    """What this output lacks, for the turn's blocks to go back with it."""
    if "blocks" not in turn or any(i.get("encrypted_content", EMPTY) != EMPTY for i in output):
        return []
    return [{"type": "reasoning", "encrypted_content": packed(turn)}]


def blocks_for(turn: Turn, contents: Iterable[str]) -> JsonObject | None:
    """Find a turn's blocks. They are sent in place of it, so an edited turn gets none.

    Content that is not ours, as in a conversation that began at OpenAI itself, is ignored.
    """
    ours = [content for content in contents if content.startswith(EMPTY) and content != EMPTY]
    if not ours:
        return None
    try:
        state = jsonio.loads(base64.urlsafe_b64decode(ours[-1].removeprefix(EMPTY)))
    except ValueError:
        return None
    match state:
        case {"blocks": dict(blocks), "calls": calls, "text": text}:
            has_its_text = not turn["content"].strip() or text == digest_of_text(turn["content"])
            if has_its_text and calls == digest_of(turn.get("toolCalls", ())):
                return blocks
    return None
