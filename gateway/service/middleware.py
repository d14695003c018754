"""Jobs that are put around another, to change what its log will hold."""

from collections.abc import Sequence

from gateway.model.errors import GatewayError
from gateway.model.events import Emit, Ending, RequestWarning
from gateway.model.job import Job, JobSummary


class JobMiddleware:
    """Passes everything through, and each kind of ending through `_changed`."""

    def __init__(self, job: Job) -> None:
        self._job = job

    async def run(self, emit: Emit) -> Ending:
        return self._changed(await self._job.run(emit))

    def stopped(self) -> Ending:
        return self._changed(self._job.stopped())

    def failed(self, error: GatewayError) -> Ending:
        return self._changed(self._job.failed(error))

    def summary(self) -> JobSummary:
        return self._job.summary()

    def _changed(self, ending: Ending) -> Ending:
        return ending


class WithWarnings(JobMiddleware):
    """Adds the warnings that were known before the job began."""

    def __init__(self, warnings: Sequence[RequestWarning], job: Job) -> None:
        super().__init__(job)
        self._warnings = warnings

    def _changed(self, ending: Ending) -> Ending:
        ending["warnings"] = [*self._warnings, *ending.get("warnings", ())]
        return ending
