"""Admission: every check that stands between a request and a running stream, in one order."""

from collections.abc import Iterator
from contextlib import ExitStack

from gateway.auth.callers import Caller
from gateway.auth.rate_limits import RateLimit
from gateway.billing.billing import Billing
from gateway.model.job import Host, Job
from gateway.model.limits import Limits
from gateway.service.job_builder import JobBuilder, JobEnvironment
from gateway.service.job_spec import JobSpec
from gateway.service.load_shedding import LoadShedder
from gateway.service.runtime import Runtime
from gateway.streams.store import Store


class Admission:
    """Decides whether a job may run, and reserves what it needs."""

    def __init__(
        self, builder: JobBuilder, shedder: LoadShedder, store: Store, billing: Billing
    ) -> None:
        self._builder = builder
        self._shedder = shedder
        self._store = store
        self._rates = RateLimit(store.shared_counters())
        self._billing = billing

    async def admit(
        self, spec: JobSpec, caller: Caller, runtime: Runtime, resources: ExitStack
    ) -> tuple[Job, int]:
        """Return the job, ready to run, and the bytes that its request takes; or refuse it.

        The checks that cost the caller nothing come first: load, then permissions and whether any
        target can serve the request. Only then is it counted against the rate limits and the
        budgets. What is reserved is added to `resources`. The limit on concurrent streams is
        left to the store, which counts a stream in the step in which it records it.
        """
        limits, size = runtime.config.limits, spec.options.request_bytes
        self._shedder.check(limits, size)
        account = self._billing.account(caller, runtime.prices)
        with self._store.memory_limiter.holding(size):
            job, estimate, size = await self._builder.build(
                spec, JobEnvironment(caller, runtime, account, Host())
            )
            for counter, per_minute in _rate_limits_of(caller, limits):
                await self._rates.spend(counter, per_minute)
            if account and estimate:
                await account.open(estimate)
                resources.callback(account.close)
        self._shedder.check(limits, size)  # the waits above may have outlasted the room
        return job, size


def _rate_limits_of(caller: Caller, limits: Limits) -> Iterator[tuple[str, int]]:
    """Yield each counter that a request adds to, with its limit for a minute.

    A subject's comes first, so that a user who is being refused does not use up the key's.
    """
    for_each, for_key = limits.requests_per_minute, caller.key.requests_per_minute
    if for_each and caller.is_end_user:
        yield caller.id, for_each
    if for_key:
        yield f"keys/{caller.key_name}", for_key
    elif for_each and not caller.grant:
        yield caller.credential_id, for_each
