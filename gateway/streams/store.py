"""Where logs are kept: the interface that the memory store and the Redis store share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gateway.model.errors import Code, GatewayError
from gateway.storage.key_value import KeyValueStore
from gateway.streams.log import Log
from gateway.streams.memory_limiter import MemoryLimiter

if TYPE_CHECKING:
    from limits.aio.storage import Storage

    from gateway.storage.redis.connection import RedisConnection

UNREAD_SECONDS = 30
"""How long a stream waits for its first reader, whatever the grace period and retention."""


class LookupKey(NamedTuple):
    """A second key for a stream. A later stream takes it over, unless it is for use `once`."""

    text: str
    once: bool = False


class DuplicateRequestError(Exception):
    pass


class Store(Protocol):
    key_values: KeyValueStore
    private_values: KeyValueStore
    memory_limiter: MemoryLimiter

    @property
    def is_ready(self) -> bool:
        """Whether streams can cross between replicas, if there are any others."""

    @property
    def has_readers(self) -> bool:
        """Whether any stream that this replica started is being read here."""

    async def start(self) -> None: ...

    def new_id(self) -> str: ...

    async def add(self, log: Log, names: Sequence[LookupKey], max_open: int | None) -> None:
        """Keep a new log, unless its owner has `max_open` streams running, or a name is taken."""

    async def find(self, stream_id: str) -> Log | None:
        """Raises `unavailable` if it cannot tell just now."""

    async def resolve(self, names: Sequence[str]) -> str | None:
        """The id of the latest stream with the first of these names that any has."""

    async def ending_of(self, log: Log) -> bytes | None:
        """Its last record if it has ended, without reading the others."""

    async def stop(self, log: Log) -> None:
        """Stop its generation, wherever that runs."""

    def shared_counters(self) -> "Storage | None":
        """Where replicas count requests together, if anywhere."""

    def shared_connection(self) -> "RedisConnection | None":
        """The connections to the Redis that replicas share, if there is one."""

    async def leave(self) -> None:
        """This replica's own streams have ended, and it is about to exit."""

    async def aclose(self) -> None: ...


def too_many_open(max_open: int) -> GatewayError:
    message = f"you have {max_open} streams open, which is the limit; wait for one or stop it"
    return GatewayError(Code.RATE_LIMITED, message)
