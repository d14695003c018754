"""The one fact that access rules and stored streams share."""

from typing import NamedTuple


class Owner(NamedTuple):
    """Who started a stream, which decides who may read and stop it."""

    caller_id: str
    token_id: str | None = None
    capability_digest: str | None = None
