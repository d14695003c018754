"""What is kept in Redis. Released replicas read the same keys, so nothing here may change meaning.

Every key starts with the format's version, and every key expires:

    gateway:v1:stream:<id>        a Redis stream of batches of records
    gateway:v1:replica:<id>       a lease, which a replica renews for as long as it lives
    gateway:v1:inbox:<replica>    a Redis stream of Stop requests and reports of readers
    gateway:v1:open:<caller>      a set of "<replica> <stream>", for the concurrency limit
    gateway:v1:name:<name>        the id of the latest stream with that name
    gateway:v1:name:<name>:since  when that stream began, for a name that streams take over
    gateway:v1:shelf:<name>       a value on the shelf; `shelved:` and `shelf-books:` account for it
    gateway:v1:rate:...           the request counts of the `limits` library

The keys of the usage totals are in `gateway/usage/redis.py`.

A batch's entry id is `<records so far>-<1 if the stream has ended, else 0>`. It has the field
`frames`, and the first one also has `header`. A batch is appended only if it follows directly on
what Redis holds, so a repeated write adds nothing and a stream can end only once.
"""

import hashlib

from gateway.core import jsonio
from gateway.streams.log import Log

PREFIX = "gateway:v1"


def key(kind: str, name: str) -> str:
    return f"{PREFIX}:{kind}:{name}"


def hashed_key(kind: str, text: str) -> str:
    """A key of bounded length, for text that a client chose, such as a subject or a chat id."""
    return key(kind, digest(text))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def header_of(log: Log, replica: str) -> bytes:
    return jsonio.dumps(
        {
            "replica": replica,
            "caller": log.owner.caller_id,
            "token": log.owner.token_id,
            "capability": log.owner.capability_digest,
            "key": log.owner.key_name,
            "endingIfLost": log.ending_if_lost,
            "retentionSeconds": log.keeping.retention_seconds,
        }
    )


def read_entry_id(entry_id: bytes) -> tuple[int, bool]:
    """How many records the stream has with this batch, and whether it has ended."""
    count, ended = entry_id.split(b"-")
    return int(count), ended == b"1"
