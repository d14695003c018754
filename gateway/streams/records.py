"""Records, which are events encoded as SSE, and the ids that let a reader come back.

An event's id is `<stream id>.<number>`, but the ending's is `<stream id>.end`. So a reader that has
seen the ending is known from its id alone, even after the stream has expired.

The number is the record's place in the log, with a leading zero for each time that the stream had
been taken over. If an owner is lost with records that it sent but never stored, its successor
writes others in their places, and the zeros tell the two apart while the numbers go on counting.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from gateway.model.errors import invalid
from gateway.model.events import Ending, Event
from gateway.util import jsonio

RETRY = b"retry: 1000\n"

_MAX_ZEROS = 16  # after so many takeovers they begin again
_EPOCH_STEP = 10**12
_DATA = b"\ndata: "
_EVENT_ID = re.compile(r"([\w-]{1,64})\.(?:(0{0,15}?)(0|[1-9][0-9]{0,10})|end)", re.ASCII)


class Position(NamedTuple):
    """Where a client that comes back is to go on."""

    stream_id: str
    next_number: int | None
    """What a `Reader` takes as its position, or None after the ending."""


class FormatRecord(NamedTuple):
    """What a client format needs to replay a stream, kept in the log so that any replica has it.

    It is the record after `start`, and an SSE comment, which other formats' clients skip.
    """

    label: str
    value: Any

    def encode(self) -> bytes:
        return b": %b %b\n\n" % (self.label.encode(), jsonio.dumps(self.value))


def format_record_in(record: bytes) -> FormatRecord | None:
    if not record.startswith(b": "):
        return None
    label, _, value = record[2:].partition(b" ")
    return FormatRecord(label.decode(), jsonio.loads(value))


def position_after(event_id: str) -> Position:
    found = _EVENT_ID.fullmatch(event_id)
    if found is None:
        raise invalid("Last-Event-ID", "should be the `id:` of the last event received, unchanged")
    stream_id, zeros, place = found.groups()
    return Position(stream_id, len(zeros) * _EPOCH_STEP + int(place) + 1 if place else None)


def split_position(stream_id: str, next_number: int) -> tuple[int, bytes]:
    """Return the place of a reader's next record, and how the record before that must begin."""
    epoch, place = divmod(next_number, _EPOCH_STEP)
    return place, b"id: %b%d\n" % (id_prefix(stream_id, epoch), place - 1)


def id_prefix(stream_id: str, epoch: int) -> bytes:
    """Return what comes before the place in the ids of the events that an epoch logs."""
    return f"{stream_id}.{'0' * (epoch % _MAX_ZEROS)}".encode()


def encode(prefix: bytes, number: int, events: Iterable[Event]) -> list[bytes]:
    """Encode events as records, of which the first has the place `number`."""
    records = []
    for event in events:
        fields = prefix, number, event["type"].encode(), jsonio.dumps(event)
        records.append(b"id: %b%d\nevent: %b\ndata: %b\n\n" % fields)
        number += 1
    return records


def encode_ending(stream_id: bytes, event: Ending) -> bytes:
    kind = event["type"].encode()
    return b"id: %b.end\nevent: %b\ndata: %b\n\n" % (stream_id, kind, jsonio.dumps(event))


def data_of(record: bytes) -> bytes:
    start = record.index(_DATA) + len(_DATA)
    return record[start : record.index(b"\n", start)]


def decode(record: bytes) -> Event:
    event: Event = jsonio.loads(data_of(record))
    return event


def split(records: bytes) -> list[bytes]:
    """Split records that have been joined."""
    return [record + b"\n\n" for record in records.split(b"\n\n")[:-1]]
