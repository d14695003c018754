"""What a Redis URL may say. redis-py takes options that would break the store, or ignores them."""

import re
from typing import Any
from urllib.parse import urlsplit

_LONGEST_READ_SECONDS = 1  # the follower's blocked XREAD


def check_redis_url(url: str) -> None:
    """Raise `ValueError` for a URL that would not work, in words that quote no password."""
    from redis.asyncio.connection import Connection, parse_url  # the `redis` extra
    from redis.exceptions import RedisError

    try:
        options = dict(parse_url(url))
    except ValueError:
        raise ValueError("not a valid Redis URL; percent-encode any password") from None
    parts = urlsplit(url)
    if parts.scheme != "unix" and not re.fullmatch(r"(/[0-9]*/?)?", parts.path):
        raise ValueError("the path should be a database's number, such as /0")
    if str(options.get("protocol", 2)) != "2":
        raise ValueError("the gateway speaks Redis's protocol 2; leave `protocol` out")
    if options.get("decode_responses"):
        raise ValueError("the gateway reads bytes; leave `decode_responses` out")
    if options.get("socket_timeout", 2) <= _LONGEST_READ_SECONDS:  # type: ignore[operator]
        raise ValueError(
            "`socket_timeout` would cut off reads that wait for a second; leave it out"
        )
    if "max_connections" in options:
        raise ValueError("the gateway sizes its own pool; leave `max_connections` out")
    connection_class: Any = options.pop("connection_class", Connection)
    for name in options.keys() - {"timeout"}:
        try:
            connection_class(**{name: options[name]})
        except (TypeError, ValueError, RedisError):
            raise ValueError(
                f"the option {name[:80]!r} is not one that Redis's client takes"
            ) from None
