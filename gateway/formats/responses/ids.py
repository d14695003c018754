"""The ids of responses and of their items. An item's id holds its response's."""

import re
import secrets

_RESPONSE = re.compile(r"resp_[0-9a-f]{32}")
_ITEM = re.compile(r"[a-z]+_([0-9a-f]{32})_[0-9]+")


def new_response_id() -> str:
    return f"resp_{secrets.token_hex(16)}"


def is_response_id(text: str) -> bool:
    return bool(_RESPONSE.fullmatch(text))


def item_id(prefix: str, response_id: str, index: int) -> str:
    return f"{prefix}_{response_id.removeprefix('resp_')}_{index}"


def response_of(item_id: object) -> str | None:
    """Return the id of an item's response, or None for an id that the gateway did not make."""
    found = _ITEM.fullmatch(item_id) if isinstance(item_id, str) else None
    return f"resp_{found[1]}" if found else None
