"""`JobSpec`, which is all that a stream is started from: who asks, for what, and how it is kept.

It is plain data. Every route makes one and gives it to the service, and its JSON form is enough for
another process to run the same job. It holds no credential.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from gateway.auth.browser_tokens import Grant
from gateway.auth.callers import Identity
from gateway.model.event_kinds import EventTypes
from gateway.model.events import RequestWarning
from gateway.model.request import Request, dump_request, load_request
from gateway.streams.records import FormatRecord
from gateway.util import jsonio
from gateway.util.jsonio import JsonObject


class JobOptions(NamedTuple):
    """What a route decides about a stream, beyond the request itself."""

    event_types: EventTypes | None = None
    """The events to log, in place of those that the request chose. With none, the client has seen
    no content, so any failure can still be retried."""
    resumable: bool = True
    """Whether the client can come back for it. If not, it ends as soon as its reader leaves."""
    chat_id: str | None = None
    """The client's own name for a conversation. It finds the caller's latest stream in it."""
    response_id: str | None = None
    """A second id for the stream, in the form that its client format uses."""
    request_digest: str | None = None
    """Of the request and its idempotency key, if it has one. A repeat joins the first stream."""
    capability_digest: str | None = None
    """Of a secret that lets its holder read and stop this one stream."""
    format_record: FormatRecord | None = None
    keeps_turns: bool = False
    """Whether the client may drop signed thinking, which must then be kept and put back."""
    is_private: bool = False
    """Whether the client asked that nothing be stored. None of it then reaches the disk."""
    warnings: Sequence[RequestWarning] = ()
    """What decoding had to leave out or change."""
    middleware: Mapping[str, JsonObject] = {}
    """The arguments of each registered middleware that is to run around the job, by its name."""
    request_bytes: int = 0
    trace_headers: Mapping[str, str] = {}


class JobSpec(NamedTuple):
    """One job to run: a completion, or an agent's run."""

    caller: Identity
    request: Request
    options: JobOptions = JobOptions()

    @property
    def may_come_back(self) -> bool:
        """Whether a client that has lost its connection has any way to ask for the stream again."""
        return bool(
            self.options.resumable or self.options.request_digest or self.request.background
        )

    def to_json(self) -> bytes:
        grant, options = self.caller.grant, self.options._asdict()
        if self.options.event_types is not None:
            options["event_types"] = sorted(self.options.event_types)
        if self.options.format_record:
            options["format_record"] = self.options.format_record._asdict()
        return jsonio.dumps(
            {
                "caller": self.caller._asdict() | {"grant": grant and grant._asdict()},
                "request": dump_request(self.request),
                "options": options,
            }
        )

    @classmethod
    def from_json(cls, text: bytes) -> Self:
        fields = jsonio.loads(text, 2 * jsonio.MAX_DEPTH)  # we nest what a client has sent
        caller, options = fields["caller"], fields["options"]
        if caller["grant"]:
            caller["grant"] = Grant(**caller["grant"])
        if options["event_types"] is not None:
            options["event_types"] = frozenset(options["event_types"])
        if options["format_record"]:
            options["format_record"] = FormatRecord(**options["format_record"])
        request = load_request(fields["request"])
        return cls(Identity(**caller), request, JobOptions(**options))
