"""Compacting a conversation for a client that asks with a `compaction_trigger` item.

OpenAI answers with an encrypted summary that only it can read. Here the request's own model writes
the summary, which the client keeps in a `compaction` item. So any model can go on from it.
"""

from gateway.util.jsonio import JsonObject

REQUEST_FOR_SUMMARY = (
    "This conversation is about to be replaced by a summary, from which you will go on. Write that "
    "summary now, and call no tool. Give the user's goals and constraints, what has been done and "
    "decided, what remains to do, and the names, paths and data that the rest of the work needs."
)

_PREFIX = "gateway-summary:"
_HEADING = "The conversation so far was replaced by this summary. Go on from where it ends."


def is_asked_for(items: list[JsonObject]) -> bool:
    """Whether a request's own input ends in a trigger."""
    return bool(items) and items[-1].get("type") == "compaction_trigger"


def item_fields(summary: str) -> JsonObject:
    """Put a summary in an item. It stays plain text, so that filters can read it."""
    return {"type": "compaction", "encrypted_content": _PREFIX + summary}


def summary_in(item: JsonObject) -> str | None:
    """Give what a model is told of a `compaction` item, or None if the item is OpenAI's own."""
    content = item.get("encrypted_content")
    if isinstance(content, str) and content.startswith(_PREFIX):
        return f"{_HEADING}\n\n{content.removeprefix(_PREFIX)}"
    return None
