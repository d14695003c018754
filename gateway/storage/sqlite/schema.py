"""The tables of the embedded store. A later release must open them, or migrate them.

A new record goes to the end of `journal`, so that one write for many streams touches a page or two.
Twice a second the journal's records are moved to `chunks`, where each stream's are together.

Finished streams and values each belong to a pool that has a limit of bytes. Triggers keep count of
what every key and user holds in each pool, for fair eviction.
"""

VERSION = 1

EXPIRING_TABLES = ("streams", "key_values", "requests")

_TABLES = """
CREATE TABLE IF NOT EXISTS streams (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    epoch INTEGER NOT NULL,
    final_count INTEGER,  -- of its records, once it has ended
    replica TEXT NOT NULL,  -- its owner, or '' after a handover
    crashes INTEGER NOT NULL DEFAULT 0,
    is_stopped INTEGER NOT NULL DEFAULT 0,
    written_at REAL NOT NULL,
    expires_at REAL NOT NULL,
    pool TEXT,
    size INTEGER,
    key_name TEXT NOT NULL,
    user TEXT NOT NULL,
    cursor TEXT NOT NULL,  -- its place in the list of streams
    subject TEXT,
    model TEXT,
    header BLOB NOT NULL,
    summary BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS streams_in_order ON streams (cursor);
CREATE INDEX IF NOT EXISTS running_by_replica ON streams (replica) WHERE final_count IS NULL;
CREATE INDEX IF NOT EXISTS running_by_user ON streams (user) WHERE final_count IS NULL;

CREATE TABLE IF NOT EXISTS journal (
    stream INTEGER NOT NULL,
    count INTEGER NOT NULL,  -- of the stream's records, with these
    records BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS chunks (
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    count INTEGER NOT NULL,
    records BLOB NOT NULL,
    PRIMARY KEY (stream, count)
);
CREATE TABLE IF NOT EXISTS specs (
    stream INTEGER PRIMARY KEY REFERENCES streams ON DELETE CASCADE,
    spec BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS checkpoints (
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    number INTEGER NOT NULL,
    entry BLOB NOT NULL,
    PRIMARY KEY (stream, number)
);
CREATE TABLE IF NOT EXISTS lookup_keys (
    name TEXT PRIMARY KEY,
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    started_at REAL NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS lookup_keys_by_stream ON lookup_keys (stream);
CREATE TABLE IF NOT EXISTS inbox (
    stream INTEGER NOT NULL REFERENCES streams ON DELETE CASCADE,
    message TEXT NOT NULL
);

CREATE TABLE IF NOT EXISTS key_values (
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    expires_at REAL NOT NULL,
    pool TEXT NOT NULL,
    size INTEGER NOT NULL,
    key_name TEXT NOT NULL,
    user TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (namespace, name)
);
CREATE TABLE IF NOT EXISTS requests (
    name TEXT NOT NULL,
    number INTEGER NOT NULL,
    expires_at REAL NOT NULL,
    PRIMARY KEY (name, number)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS bytes_by_key (
    pool TEXT, key_name TEXT, bytes INTEGER, PRIMARY KEY (pool, key_name)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS bytes_by_user (
    pool TEXT, key_name TEXT, user TEXT, bytes INTEGER, PRIMARY KEY (pool, key_name, user)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS users_by_bytes ON bytes_by_user (pool, key_name, bytes);
"""

_EXPIRY = "CREATE INDEX IF NOT EXISTS {table}_by_expiry ON {table} (expires_at);"

_COUNTING = """
CREATE INDEX IF NOT EXISTS {table}_by_user ON {table} (pool, key_name, user, expires_at)
    WHERE pool IS NOT NULL;
CREATE TRIGGER IF NOT EXISTS {table}_added AFTER {joining_a_pool} ON {table} BEGIN
    INSERT INTO bytes_by_key VALUES (new.pool, new.key_name, new.size)
        ON CONFLICT (pool, key_name) DO UPDATE SET bytes = bytes + new.size;
    INSERT INTO bytes_by_user VALUES (new.pool, new.key_name, new.user, new.size)
        ON CONFLICT (pool, key_name, user) DO UPDATE SET bytes = bytes + new.size;
END;
CREATE TRIGGER IF NOT EXISTS {table}_removed AFTER DELETE ON {table} BEGIN
    UPDATE bytes_by_key SET bytes = bytes - old.size
        WHERE pool = old.pool AND key_name = old.key_name;
    UPDATE bytes_by_user SET bytes = bytes - old.size
        WHERE pool = old.pool AND key_name = old.key_name AND user = old.user;
    DELETE FROM bytes_by_user WHERE pool = old.pool AND key_name = old.key_name AND bytes = 0;
END;
"""

SCHEMA = "".join(
    [
        _TABLES,
        *(_EXPIRY.format(table=table) for table in EXPIRING_TABLES),
        _COUNTING.format(table="streams", joining_a_pool="UPDATE OF pool"),
        _COUNTING.format(table="key_values", joining_a_pool="INSERT"),
        f"PRAGMA user_version = {VERSION};",
    ]
)
