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

The keys of the usage totals are in `gateway/billing/redis_totals.py`.
"""

import hashlib

PREFIX = "gateway:v1"


def key(kind: str, name: str) -> str:
    return f"{PREFIX}:{kind}:{name}"


def hashed_key(kind: str, text: str) -> str:
    """A key of bounded length, for text that a client chose, such as a subject or a chat id."""
    return key(kind, digest(text))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
