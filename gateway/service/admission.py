"""Admission: every check that stands between a request and a running stream, in one order."""

from collections.abc import Iterator
from contextlib import ExitStack

from gateway.auth.callers import Caller
from gateway.auth.rate_limits import RateLimit
from gateway.billing.billing import Billing
from gateway.model.errors import GatewayError
from gateway.model.job import Host, Job
from gateway.model.limits import Limits
from gateway.service.job_builder import JobBuilder, JobEnvironment
from gateway.service.job_spec import JobSpec
from gateway.service.load_shedding import LoadShedder
from gateway.service.runtime import Runtime
from gateway.service.suspensions import Suspensions
from gateway.streams.manager import Orphan
from gateway.streams.store import Store


class Admission:
    """Decides whether a job may run, and reserves what it needs."""

    def __init__(
        self,
        builder: JobBuilder,
        shedder: LoadShedder,
        store: Store,
        billing: Billing,
        suspensions: Suspensions,
    ) -> None:
        self._builder = builder
        self._shedder = shedder
        self._store = store
        self._rates = RateLimit(store.shared_counters())
        self._billing = billing
        self._suspensions = suspensions

    async def admit(
        self, spec: JobSpec, caller: Caller, runtime: Runtime, host: Host, resources: ExitStack
    ) -> tuple[Job, int]:
        """Return the job, ready to run, and the bytes that its request takes; or refuse it.

        The checks that cost the caller nothing come first: load, suspensions, permissions, and
        whether any target can serve the request. Only then is it counted against the rate limits
        and the budgets. What is reserved is added to `resources`. The limit on concurrent streams
        is left to the store, which counts a stream in the step in which it records it.
        """
        limits, size = runtime.config.limits, spec.options.request_bytes
        self._shedder.check(limits, size)
        await self._suspensions.check(caller)
        account = self._billing.account(caller, runtime.prices)
        with self._store.memory_limiter.holding(size):
            job, estimate, size = await self._builder.build(
                spec, JobEnvironment(caller, runtime, account, host)
            )
            for counter, per_minute in _rate_limits_of(caller, limits):
                await self._rates.spend(counter, per_minute)
            if account and estimate:
                await account.open(estimate)
                resources.callback(account.close)
        # Either of these may have changed during the waits above.
        await self._suspensions.check(caller)
        self._shedder.check(limits, size)
        return job, size

    async def readmit(
        self, spec: JobSpec, caller: Caller, runtime: Runtime, orphan: Orphan
    ) -> tuple[Job, int, GatewayError | None]:
        """Return an orphan's job and its request's bytes, and the reason if it must not go on.

        It has been counted against the rate limits already. Its next attempt reserves its own cost,
        and can wait for that longer than a new request could.
        """
        account = self._billing.account(caller, runtime.prices)
        environment = JobEnvironment(caller, runtime, account, orphan.host, orphan.recovery)
        job, _, size = await self._builder.build(spec, environment)
        try:
            await self._suspensions.check(caller)
        except GatewayError as refusal:
            return job, size, refusal
        return job, size, None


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
