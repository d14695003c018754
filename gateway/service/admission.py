"""Which limits a request is under: those in `[limits]`, and its key's own."""

from collections.abc import Iterator

from gateway.auth.callers import Caller
from gateway.model.limits import Limits


def rates_of(caller: Caller, user: Caller, limits: Limits) -> Iterator[tuple[str, int]]:
    """Each count that a request adds to, with its most in a minute.

    A subject's comes first, so that a user who is being refused does not use up the key's.
    """
    for_each, for_key = limits.requests_per_minute, caller.key.requests_per_minute
    if for_each and (user.grant or user.subject):
        yield user.id, for_each
    if for_key:
        yield f"keys/{caller.key_name}", for_key
    elif for_each and not caller.grant:
        yield caller.id, for_each


def limits_of(caller: Caller, limits: Limits) -> Limits:
    own = caller.key.concurrent_streams
    return limits.model_copy(update={"concurrent_streams": own}) if own else limits
