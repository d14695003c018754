"""How a stream is laid out in Redis: as entries that each hold a batch of records.

A batch's entry id is `<records so far>-<1 if the stream has ended, else 0>`. It has the field
`frames`, and the first one also has `header`. A batch is appended only if it follows directly on
what Redis holds, so a repeated write adds nothing and a stream can end only once.
"""

from gateway.streams.log import Log
from gateway.util import jsonio


def header_of(log: Log, replica: str) -> bytes:
    return jsonio.dumps(
        {
            "replica": replica,
            "caller": log.owner.caller_id,
            "token": log.owner.token_id,
            "capability": log.owner.capability_digest,
            "key": log.owner.key_name,
            "endingIfLost": log.ending_if_lost,
            "retentionSeconds": log.retention.retention_seconds,
        }
    )


def read_entry_id(entry_id: bytes) -> tuple[int, bool]:
    """How many records the stream has with this batch, and whether it has ended."""
    count, ended = entry_id.split(b"-")
    return int(count), ended == b"1"
