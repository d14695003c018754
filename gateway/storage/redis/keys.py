"""The names of the keys in Redis. Earlier releases wrote some of them, so none may change meaning.

Every key starts with `gateway:v1:`, and every key expires:

    stream:<id>         a Redis stream of batches of records
    state:<id>          a hash of the stream's owner, epoch, crashes, Stop and summary
    job:<id>            a hash of a running stream's spec and checkpoints
    replica:<id>        a lease, which a replica renews for as long as it lives
    running:<replica>   the set of streams that it runs; `running:` has those handed over
    index:owners        the set of replicas that have such a set
    index:all, index:running, index:expiries    sorted sets for the list of streams
    inbox:<replica>     a Redis stream of Stop requests and reports of readers
    open:<caller>       the set of a caller's running streams, for the concurrency limit
    name:<digest>       the id of the latest stream with that lookup key; `:since` is its start
    shelf:<digest>      a value of the key-value store; `values:...` are its indexes
    rate:<digest>       the times of a caller's latest requests

The keys of the usage totals are in `gateway/billing/redis_totals.py`.
"""

from gateway.util.digests import digest

PREFIX = "gateway:v1"


def key(kind: str, name: str) -> str:
    return f"{PREFIX}:{kind}:{name}"


def hashed_key(kind: str, text: str) -> str:
    """Name a key after text that a client chose, such as a subject or a chat's id."""
    return key(kind, digest(text))
