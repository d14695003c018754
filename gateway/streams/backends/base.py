"""The interface of a back end, which keeps streams where other processes can find them.

A running stream has one owner, the process that runs its job, and each owner has a lease that it
renews. Any process may claim a stream whose owner has lost its lease or has handed it over. A claim
raises the stream's epoch, and a batch from an earlier epoch is refused, so two processes never
write one stream.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from gateway.model.errors import Code, GatewayError
from gateway.storage.health import Health
from gateway.streams.header import Header
from gateway.streams.listing import Listed, StreamQuery

LEASE_SECONDS = 13
KEPT_FOR_READERS_SECONDS = 15
"""How long a stream is kept past its retention while a slow reader is still at it."""

MAX_RECORDS_A_BATCH = 1000

STOP = "stop"
"""The message that stops a stream. It is stored too, so that it also reaches a successor."""

Outcome = int | Literal["ended", "missing", "fenced"]
"""What became of a batch: how many records the stream now has, or why that no longer matters."""


class Update(NamedTuple):
    """What a batch changes besides the stream's records."""

    summary: bytes
    ttl_seconds: float
    checkpoints: Sequence[tuple[int, bytes]] = ()
    """Each has its number, so that a repeated one is stored once."""
    creates: bool = False
    """Whether the back end lacks the stream. Such a stream is stored without a spec."""
    ends: bool = False
    hands_over: bool = False
    size: int = 0
    """The bytes that the stream counts for once it has ended."""


class Batch(NamedTuple):
    """Records that follow directly on those that the back end has of a stream."""

    header: Header
    epoch: int
    first: int
    records: Sequence[bytes]
    update: Update | None = None

    @property
    def end(self) -> int:
        """How many records the stream has with these."""
        return self.first + len(self.records)


class Chunk(NamedTuple):
    """Records as they are read back. The first of them may be ones that the reader already has."""

    end: int
    ends: bool
    records: bytes


class StoredStream(NamedTuple):
    """What a back end has of a stream, without its records."""

    header: Header
    length: int
    has_ended: bool
    is_stopped: bool
    summary: bytes | None


class Claim(NamedTuple):
    """A stream that this process has just become the owner of."""

    id: str
    epoch: int
    crashes: int
    """How many owners it has lost, not counting handovers."""
    was_handed_over: bool
    idle_seconds: float
    """How long ago an owner last renewed it."""

    @property
    def cause(self) -> Literal["deploy", "crash"]:
        return "deploy" if self.was_handed_over else "crash"


class DuplicateRequestError(Exception):
    """Another stream has a unique lookup key of this one."""


class Backend(Protocol):
    """Streams in SQLite or Redis. Each coroutine raises `UnreachableError` if that fails."""

    replica: str
    """This process's name as an owner."""
    is_embedded: bool
    """Whether it is a file of our own. It then keeps to its limits of bytes by itself, stores only
    what a client can come back for, and is no reason to refuse a request while it is down."""
    write_interval_seconds: float
    """The least time between two appends, in which the next one's records gather."""

    @property
    def health(self) -> Health: ...

    async def connect(self) -> None:
        """Connect, at the start or after an outage."""

    def came_up(self) -> None:
        """Say that the back end has all our streams again, after an outage or a lapsed lease."""

    async def renew_lease(self) -> bool:
        """Renew this process's lease, and return whether it still had it."""

    async def maintain(self) -> None:
        """Do the upkeep that is due, such as deleting what has expired."""

    async def aclose(self) -> None:
        """Give up the lease, and disconnect."""

    # Writing.

    async def create(self, start: Batch, spec: bytes | None) -> None:
        """Store a new stream, unless a unique key of it is taken or its caller is at the limit."""

    async def append(self, batches: Sequence[Batch]) -> list[Outcome]:
        """Store batches of different streams, each with its update or not at all.

        An ending deletes the stream's spec and checkpoints. So does a batch which shows that the
        back end has lost earlier ones, since a successor could then run a tool again.
        """

    async def sync(self) -> None:
        """Make what has been stored outlast a loss of power, as far as that is up to us."""

    async def forbid_takeover(self, stream_id: str, epoch: int) -> bool:
        """Make sure, even while writes fail, that no successor will run this stream's job.

        It returns False if that cannot be done.
        """

    async def delete(self, stream_ids: Sequence[str]) -> None: ...

    # Taking over.

    async def claim(
        self, limit: int, running_here: Collection[str] | None, *, trusts_leases: bool
    ) -> list[Claim]:
        """Become the owner of up to `limit` streams that have none.

        A missing lease counts only with `trusts_leases`, while a handover always does.
        With `running_here`, any other stream that is in our own name counts as having none. An
        earlier claim may have been made although its answer was lost.
        """

    async def load_job(self, stream_id: str) -> tuple[bytes | None, list[bytes]]:
        """Return a running stream's spec and its checkpoints."""

    # Reading.

    async def look(self, stream_id: str) -> StoredStream | None: ...

    async def resolve(self, digests: Sequence[str]) -> str | None:
        """Return the id of the latest stream with the first of these lookup keys that any has."""

    async def read(self, stream_id: str, start: int) -> list[Chunk]:
        """Return the next few chunks, from the one with the record numbered `start`."""

    async def follow(
        self, starts: Mapping[str, int], wait_seconds: float
    ) -> tuple[dict[str, list[Chunk]], list[tuple[str, str]]]:
        """Wait for chunks of these streams, or for messages about ours, each with a stream's id."""

    async def send(self, messages: Mapping[str, str]) -> None:
        """Send a message to each stream's owner, and end this process's wait in `follow`."""

    async def keep(self, stream_ids: Sequence[str], slow_ids: Sequence[str]) -> list[str]:
        """Keep the streams of `slow_ids` for their readers. Return those of all that are gone."""

    async def list_streams(self, query: StreamQuery) -> list[Listed]: ...


def too_many_open(max_open: int) -> GatewayError:
    message = f"you have {max_open} streams open, which is the limit; wait for one or stop it"
    return GatewayError(Code.RATE_LIMITED, message)
