"""Middleware: steps that change a request before it runs, or what its job writes to the log."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from gateway.auth.callers import Caller
from gateway.model.errors import FieldPath, GatewayError
from gateway.model.events import Emit, Ending, Event, RequestWarning
from gateway.model.job import Host, Job, JobSummary
from gateway.model.messages import Message
from gateway.model.request import Request
from gateway.service.conversation_store import ConversationStore
from gateway.service.job_spec import JobOptions


class RequestContext:
    """A request while its job is being built, with the warnings and middleware gathered so far."""

    def __init__(
        self, request: Request, caller: Caller, warnings: Sequence[RequestWarning]
    ) -> None:
        self.request = request
        self.caller = caller
        self.warnings = list(warnings)
        self.middleware: list[Callable[[Job], Job]] = []
        """To put around the job, innermost first."""
        self._original_positions: Sequence[int] = range(len(request.messages))
        self._named_a_model = request.model is not None

    def warn(self, field: str, message: str) -> None:
        self.warnings.append(RequestWarning(field=field, message=message))

    def replace_messages(self, replacements: Mapping[int, Sequence[Message]]) -> None:
        """Replace the message at each of these positions with any number of others."""
        if not replacements:
            return
        messages: list[Message] = []
        positions: list[int] = []
        for position, message in enumerate(self.request.messages):
            replacement = replacements.get(position, [message])
            messages += replacement
            positions += [self._original_positions[position]] * len(replacement)
        self.request = self.request.model_copy(update={"messages": messages})
        self._original_positions = positions

    def original_path(self, field: FieldPath) -> FieldPath:
        """Say where a field of the present request stood in the `JobSpec`'s."""
        match field:
            case ("messages", int(position), *rest) if position < len(self._original_positions):
                return "messages", self._original_positions[position], *rest
            case ("agent",) if self._named_a_model:
                return ("model",)
        return field


class MiddlewareContext(NamedTuple):
    """What a client format's middleware is built from, besides the job that it wraps."""

    options: JobOptions
    conversations: ConversationStore
    host: Host
    logged_events: Sequence[Event]
    """What earlier owners of the stream have logged, which the job will not emit again."""


MiddlewareFactory = Callable[[Job, MiddlewareContext], Job]


class JobMiddleware:
    """A job around another. It passes everything through, and each ending through `_changed`."""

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
