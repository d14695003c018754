"""The owner of a stream, which access rules check and the stores record."""

from typing import NamedTuple

DEFAULT_KEY = "default"
"""The name of the keys in `GATEWAY_API_KEYS`, which own whatever names no key."""


class Owner(NamedTuple):
    """Who started a stream, which decides who may read and stop it."""

    caller_id: str
    token_id: str | None = None
    capability_digest: str | None = None
    key_name: str = DEFAULT_KEY
