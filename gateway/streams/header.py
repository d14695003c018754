"""A stream's header: all that is fixed when it starts, in the form that the stores keep."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from gateway.model.events import Ending
from gateway.model.owner import DEFAULT_KEY, Owner
from gateway.streams.log import Log, Retention
from gateway.util import jsonio

_FIRST_RELEASES_RETENTION_SECONDS = 300


class LookupKey(NamedTuple):
    """A second key that finds a stream, such as a chat's id. A later stream takes it over."""

    text: str
    is_unique: bool = False
    """Whether a later stream with this key is refused instead, as for an idempotency key."""


class Header(NamedTuple):
    """What any process needs to find, list, guard and end a stream."""

    id: str
    owner: Owner
    ending_if_lost: Ending
    retention: Retention
    started_at: float = 0
    lookup_keys: Sequence[LookupKey] = ()
    """Each holds a digest of its text."""
    max_open: int | None = None
    """Its caller's `concurrent_streams`, if it counts towards one."""
    subject: str | None = None
    model: str | None = None  # or the agent
    grace_seconds: float = 0
    has_records: bool = True
    """Whether its records are stored. If not, only the process that runs it can serve it."""

    @property
    def cursor(self) -> str:
        """Its place in the list of streams. A later stream's sorts after it."""
        return f"{round(self.started_at * 1e6):016}-{self.id}"

    def new_log(self, epoch: int = 0) -> Log:
        return Log(self.id, self.owner, self.ending_if_lost, self.retention, epoch)

    def encode(self) -> bytes:
        return jsonio.dumps(
            {
                "caller": self.owner.caller_id,
                "token": self.owner.token_id,
                "capability": self.owner.capability_digest,
                "key": self.owner.key_name,
                "endingIfLost": self.ending_if_lost,
                "retentionSeconds": self.retention.retention_seconds,
                "background": self.retention.is_background,
                "startedAt": self.started_at,
                "lookupKeys": [list(key) for key in self.lookup_keys],
                "maxOpen": self.max_open,
                "subject": self.subject,
                "model": self.model,
                "graceSeconds": self.grace_seconds,
                "hasRecords": self.has_records,
            }
        )

    @classmethod
    def decode(cls, stream_id: str, data: bytes) -> Self:
        """Read a header. One that an earlier release stored has fewer fields."""
        fields = jsonio.loads(data)
        key_name = fields.get("key", DEFAULT_KEY)
        seconds = fields.get("retentionSeconds", _FIRST_RELEASES_RETENTION_SECONDS)
        return cls(
            stream_id,
            Owner(fields["caller"], fields["token"], fields["capability"], key_name),
            fields["endingIfLost"],
            Retention(seconds, fields.get("background", False)),
            fields.get("startedAt", 0),
            [LookupKey(*key) for key in fields.get("lookupKeys", ())],
            fields.get("maxOpen"),
            fields.get("subject"),
            fields.get("model"),
            fields.get("graceSeconds", 0),
            fields.get("hasRecords", True),
        )
