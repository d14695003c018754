"""The totals that replicas share.

    gateway:v1:usage:<day>            a hash of counts; a field is [key, subject, model, count]
    gateway:v1:spent:<day or month>   a hash of nanodollars; a field is [key, subject]
    gateway:v1:reserved:<pot>         a hash of nanodollars; a field is a replica
    gateway:v1:usage-batch:<replica>  the number of the last batch that was taken from it

A replica writes all that it has reserved in a pot, never a difference, so a lost or repeated write
does no harm. Its reservations count only while its lease lasts.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import date, timedelta
from typing import Any

from gateway.billing.totals import Balance, Batch, BudgetKey, Counts, Position, Row, month_of, today
from gateway.storage.redis.connection import RedisConnection, unreachable
from gateway.storage.redis.keys import hashed_key, key
from gateway.util import jsonio

_KEPT_DAYS = 400
_DAY_SECONDS = 86_400

# Numbers travel as strings, since Lua would write a large one with an exponent.
_EXCHANGE = f"""
local last_batch = KEYS[1]
local replica, leases, number = ARGV[1], ARGV[2], ARGV[3]
local additions, pots = cjson.decode(ARGV[4]), cjson.decode(ARGV[5])

-- Spending never falls, so a total below the one that a replica was last told has been lost.
for _, pot in ipairs(pots) do
    local book, field, _, stored = unpack(pot)
    if tonumber(redis.call('HGET', book, field) or 0) < tonumber(stored) then
        redis.call('HSET', book, field, stored)
        redis.call('EXPIRE', book, {32 * _DAY_SECONDS})
    end
end

if #additions > 0 and tonumber(redis.call('GET', last_batch) or 0) < tonumber(number) then
    redis.call('SET', last_batch, number, 'EX', {32 * _DAY_SECONDS})
    for _, addition in ipairs(additions) do
        local book, seconds, amounts = unpack(addition)
        for field, amount in pairs(amounts) do redis.call('HINCRBY', book, field, amount) end
        redis.call('EXPIRE', book, seconds)
    end
end

local balances = {{}}
for _, pot in ipairs(pots) do
    local book, field, reservations, _, own = unpack(pot)
    local elsewhere, all = 0, redis.call('HGETALL', reservations)
    for at = 1, #all, 2 do
        if all[at] ~= replica and redis.call('EXISTS', leases .. all[at]) == 1 then
            elsewhere = elsewhere + all[at + 1]
        end
    end
    if own == '0' then
        redis.call('HDEL', reservations, replica)
    else
        redis.call('HSET', reservations, replica, own)
        redis.call('EXPIRE', reservations, {_DAY_SECONDS})
    end
    table.insert(balances, {{redis.call('HGET', book, field) or 0, elsewhere}})
end
return balances
"""


class RedisTotals:
    is_shared = True

    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection
        self._exchange = connection.redis.register_script(_EXCHANGE)

    async def exchange(
        self, batch: Batch, positions: Mapping[BudgetKey, Position]
    ) -> Sequence[Balance] | None:
        if not self._connection.is_up:
            return None
        budget_keys = [
            (*_place_of(budget_key), *map(str, position))
            for budget_key, position in positions.items()
        ]
        replica, leases = self._connection.replica, key("replica", "")
        arguments = replica, leases, batch.number, _json(_additions(batch)), _json(budget_keys)
        with self._connection.watching_for_outage():
            balances = await self._exchange([key("usage-batch", replica)], arguments)
            return [Balance(int(spent), elsewhere) for spent, elsewhere in balances]
        return None

    async def rows(
        self, first: date, last: date, key_name: str | None
    ) -> AsyncIterator[tuple[Row, Counts]]:
        now = today()
        for day in (now - timedelta(age) for age in range(-1, _KEPT_DAYS + 1)):
            if first <= day <= last:
                for row in await self._rows_of(day.isoformat(), key_name):
                    yield row

    async def aclose(self) -> None:
        pass  # the link is the stream store's

    async def _rows_of(self, day: str, key_name: str | None) -> list[tuple[Row, Counts]]:
        rows: defaultdict[Row, dict[str, int]] = defaultdict(dict)
        pattern = f'?"{key_name}",*' if key_name else None  # a name has none of a glob's marks
        with self._connection.watching_for_outage():
            fields: Any = self._connection.redis.hscan_iter(key("usage", day), pattern, count=1000)
            async for field, amount in fields:
                *names, count = jsonio.loads(field)
                rows[Row(day, *names)][count] = int(amount)
            return [(row, Counts(**counts)) for row, counts in rows.items()]
        raise unreachable()


def _place_of(budget_key: BudgetKey) -> tuple[str, str, str]:
    """The hash and the field of what it has spent, and the hash of its reservations."""
    return (
        key("spent", budget_key.period),
        _json(budget_key[1:]),
        hashed_key("reserved", _json(budget_key)),
    )


def _additions(batch: Batch) -> list[tuple[str, int, dict[str, str]]]:
    """For each hash: its key, its seconds to live, and what to add to its fields."""
    tracker: defaultdict[tuple[str, int], dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for row, counts in batch.rows.items():
        for count, amount in counts._asdict().items():
            tracker[key("usage", row.day), _KEPT_DAYS][_json((*row[1:], count))] += amount
        for budget_key in row.budget_keys:
            days = 32 if budget_key.period == month_of(row.day) else 2
            tracker[key("spent", budget_key.period), days][_json(budget_key[1:])] += counts.nanos
    return [
        (book, days * _DAY_SECONDS, {field: str(n) for field, n in amounts.items() if n})
        for (book, days), amounts in tracker.items()
    ]


def _json(values: Sequence[object]) -> str:
    return jsonio.dumps(list(values)).decode()
