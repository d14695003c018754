"""The totals in Redis, which replicas share. Every key starts with `gateway:v1:`, and expires.

    usage-summary:<day>         a hash of counts for all subjects; a field is [key, model, count]
    usage-subjects:<day>:<key>  a sorted set of "<subject> <model> <counts> <model> <counts>..."
    spent:<period>              a hash of nanodollars; a field is [key, subject]
    spenders:all                a hash of each spender's last update number
    usage-batch:<process>       the last update number of any process
    reserved:<process>          a hash of "<nanodollars> <overdrafts>"; a field is a budget
    unsettled:<process>         a hash of additions; a field is a row
    given-up:<process>          set while a process's unsettled additions stand charged

A subject's models share one member, since a member's overhead is twice the size of its text.

The first release kept `usage:<day>`, a hash with a field for each [key, subject, model, count].
`migrate` moves those into the first two, where they last as long as they would have.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from datetime import date, timedelta
from typing import Any, TypeVar

from gateway.billing.totals import (
    Balance,
    BudgetKey,
    Counts,
    Reply,
    Row,
    Update,
    periods_of,
    today,
)
from gateway.storage.health import UnreachableError
from gateway.storage.redis.connection import RedisConnection
from gateway.storage.redis.keys import key
from gateway.util import jsonio
from gateway.util.clock import Clock
from gateway.util.jsonio import JsonObject

_DAY_SECONDS = 86_400
_SUMMARY_DAYS = 400
_PROCESS_SECONDS = 32 * _DAY_SECONDS
_MIGRATED_PER_STEP = 500

# An addition is what `_addition` makes. Numbers travel as strings, since Lua would write a large
# one with an exponent.
_ADD = """
-- A hash lasts from its first write, or a month's totals would take room for two months.
local function increment(hash, field, amount, seconds)
    if amount ~= 0 then
        redis.call('HINCRBY', hash, field, string.format('%.0f', amount))
        if redis.call('TTL', hash) == -1 then redis.call('EXPIRE', hash, seconds) end
    end
end

local function add(addition, sign)
    local prefix, counts, others, old_counts = addition.prefix, {}, '', ''
    local old = redis.call(
        'ZRANGEBYLEX', addition.subjects, '[' .. prefix, '(' .. prefix .. '\\255', 'LIMIT', 0, 1)[1]
    for model, its_counts in string.gmatch(string.sub(old or '', #prefix + 1), '(%Z*)%z(%Z*)%z') do
        if model == addition.model then old_counts = its_counts
        else others = others .. model .. '\\0' .. its_counts .. '\\0' end
    end
    local next_old = string.gmatch(old_counts, '%S+')
    for at, amount in ipairs(addition.counts) do
        increment(addition.summary, addition.fields[at], sign * amount, addition.summary_seconds)
        counts[at] = string.format('%.0f', (next_old() or 0) + sign * amount)
    end
    local new = prefix .. addition.model .. '\\0' .. table.concat(counts, ' ') .. '\\0' .. others
    redis.call('ZADD', addition.subjects, 0, new)
    if old and old ~= new then redis.call('ZREM', addition.subjects, old) end
    if redis.call('TTL', addition.subjects) < addition.subject_seconds then
        redis.call('EXPIRE', addition.subjects, addition.subject_seconds)
    end
    for _, total in ipairs(addition.spent) do
        increment(total[1], total[2], sign * addition.counts[5], total[3])
    end
end
"""

_EXCHANGE = f"""{_ADD}
local update = cjson.decode(ARGV[1])
local process, spenders = update.process, KEYS[1]
local function own(kind, name) return update.key_prefix .. kind .. ':' .. (name or process) end

local function charge_unsettled(name, sign)
    for _, addition in ipairs(redis.call('HVALS', own('unsettled', name))) do
        add(cjson.decode(addition), sign)
    end
end

local function replace(hash, field, value)
    if value == '' then return redis.call('HDEL', hash, field) end
    redis.call('HSET', hash, field, value)
end

-- A full Redis refuses a script only at its first write, so that one must be of a kind it refuses.
local last_number = tonumber(redis.call('GET', own('usage-batch')) or 0)
if last_number > update.number then return redis.error_reply('an update arrived out of order') end
redis.call('SET', own('usage-batch'), last_number, 'EX', {_PROCESS_SECONDS})
if redis.call('DEL', own('given-up')) == 1 then charge_unsettled(process, -1) end
if last_number < update.confirmed then
    redis.call('DEL', own('reserved'), own('unsettled'))
    return false
end

redis.call('SET', own('usage-batch'), update.number, 'EX', {_PROCESS_SECONDS})
replace(spenders, process, update.is_spender and update.number or '')
for _, floor in ipairs(update.floors) do
    local hash, field, seconds, nanos = unpack(floor)
    increment(hash, field, math.max(0, nanos - (redis.call('HGET', hash, field) or 0)), seconds)
end
if last_number < update.number then
    for _, addition in ipairs(update.charges) do add(addition, 1) end
end
for field, addition in pairs(update.unsettled) do replace(own('unsettled'), field, addition) end
for name, number in pairs(update.silent) do
    if tonumber(redis.call('HGET', spenders, name)) == number then
        redis.call('HDEL', spenders, name)
        redis.call('SET', own('given-up', name), '', 'EX', {_PROCESS_SECONDS})
        charge_unsettled(name, 1)
    end
end

local all, balances = redis.call('HGETALL', spenders), {{}}
for _, budget in ipairs(update.reserved) do
    local hash, field, held = unpack(budget)
    local name, nanos, overdrafts = hash .. field, 0, 0
    replace(own('reserved'), name, held)
    for at = 1, #all, 2 do
        local other = all[at] ~= process and redis.call('HGET', own('reserved', all[at]), name)
        if other then
            local its_nanos, its_overdrafts = string.match(other, '(%S+) (%S+)')
            nanos, overdrafts = nanos + its_nanos, overdrafts + its_overdrafts
        end
    end
    table.insert(balances, {{redis.call('HGET', hash, field) or 0, nanos, overdrafts}})
end
for _, name in ipairs({{spenders, own('reserved'), own('unsettled')}}) do
    redis.call('EXPIRE', name, {_PROCESS_SECONDS})
end
return {{balances, all}}
"""

# The amount is read in the step that deletes it, so several replicas can migrate at once.
_MIGRATE = f"""{_ADD}
for _, move in ipairs(cjson.decode(ARGV[1])) do
    local field, position, addition = unpack(move)
    local amount = redis.call('HGET', KEYS[1], field)
    if amount then
        local seconds = math.max(1, redis.call('TTL', KEYS[1]))
        addition.counts[position] = amount
        addition.summary_seconds, addition.subject_seconds = seconds, seconds
        add(addition, 1)
        redis.call('HDEL', KEYS[1], field)
    end
end
"""

_T = TypeVar("_T")


class RedisTotals:
    """The `Totals` in Redis. Rows for subjects take most of the room, and last `subject_days`."""

    def __init__(
        self, connection: RedisConnection, subject_days: Callable[[], int], clock: Clock
    ) -> None:
        self._connection = connection
        self._redis: Any = connection.redis
        self._subject_days = subject_days
        self._clock = clock
        self._exchange = self._redis.register_script(_EXCHANGE)
        self._migrate = self._redis.register_script(_MIGRATE)

    async def exchange(self, update: Update) -> Reply:
        encoded = update._asdict() | {
            "key_prefix": key("", "").removesuffix(":"),
            "floors": [(*_spent_total(budget), str(n)) for budget, n in update.floors.items()],
            "charges": [self._addition(*charge) for charge in update.charges.items()],
            "reserved": [
                (*_spent_total(budget)[:2], f"{held.nanos} {held.overdrafts}" if any(held) else "")
                for budget, held in update.reserved.items()
            ],
            "unsettled": {
                _json(list(row)): _json(self._addition(row, counts)) if any(counts) else ""
                for row, counts in update.unsettled.items()
            },
        }
        reply = await self._ask(self._exchange([key("spenders", "all")], [_json(encoded)]))
        if reply is None:
            return Reply(has_lost_writes=True)
        balances, numbers = reply
        spenders = dict(zip(map(bytes.decode, numbers[::2]), map(int, numbers[1::2]), strict=True))
        spenders.pop(update.process, None)
        return Reply([Balance(*map(int, balance)) for balance in balances], spenders)

    async def spent(self, budget_keys: Sequence[BudgetKey]) -> Sequence[int]:
        reads = (self._redis.hget(*_spent_total(budget)[:2]) for budget in budget_keys)
        return [int(nanos or 0) for nanos in await self._ask(asyncio.gather(*reads))]

    async def migrate(self) -> None:
        days = self._kept_days(date.min, date.max)
        if not await self._ask(self._redis.exists(*(key("usage", day) for day in days))):
            return
        for day in days:
            cursor = None
            while cursor != 0:
                scan = self._redis.hscan(key("usage", day), cursor or 0, count=_MIGRATED_PER_STEP)
                cursor, fields = await self._ask(scan)
                if moves := [self._move(day, field.decode()) for field in fields]:
                    await self._ask(self._migrate([key("usage", day)], [_json(moves)]))

    async def summary_rows(self, first: date, last: date) -> list[tuple[Row, Counts]]:
        days = self._kept_days(first, last)
        reads = (self._redis.hgetall(key("usage-summary", day)) for day in days)
        rows: dict[Row, dict[str, int]] = {}
        for day, fields in zip(days, await self._ask(asyncio.gather(*reads)), strict=True):
            for field, amount in fields.items():
                key_name, model, count = jsonio.loads(field)
                rows.setdefault(Row(day, key_name, "", model), {})[count] = int(amount)
        return [(row, Counts(**counts)) for row, counts in rows.items()]

    async def subject_rows(self, after: Row, limit: int) -> list[tuple[Row, Counts]]:
        # The first member may have only rows that were read before.
        start = f"[{_prefix(after)}"
        read = self._redis.zrangebylex(_subjects_key(after), start, "+", 0, limit + 1)
        rows = (pair for member in await self._ask(read) for pair in _rows_in(member, after))
        return [(row, counts) for row, counts in rows if row > after]

    async def aclose(self) -> None:
        pass  # the connection is the stream store's

    async def _ask(self, reply: Awaitable[_T]) -> _T:
        with self._connection.watching_for_outage():
            return await reply
        raise UnreachableError

    def _kept_days(self, first: date, last: date) -> list[str]:
        """List the days of a range that Redis can still hold, newest first."""
        days = (today(self._clock) - timedelta(age) for age in range(-1, _SUMMARY_DAYS + 1))
        return [day.isoformat() for day in days if first <= day <= last]

    def _addition(self, row: Row, counts: Counts) -> JsonObject:
        """Describe every key and field that a charge adds to."""
        return {
            "counts": [str(count) for count in counts],
            "summary": key("usage-summary", row.day),
            "summary_seconds": _SUMMARY_DAYS * _DAY_SECONDS,
            "fields": [_json([row.key, row.model, count]) for count in Counts._fields],
            "subjects": _subjects_key(row),
            "subject_seconds": self._subject_days() * _DAY_SECONDS,
            "prefix": _prefix(row),
            "model": _escaped(row.model),
            "spent": [_spent_total(budget_key) for budget_key in row.budget_keys],
        }

    def _move(self, day: str, field: str) -> tuple[str, int, JsonObject]:
        """Describe the migration of one field. The first release kept no totals for weeks."""
        *names, count = jsonio.loads(field)
        row, this_week = Row(day, *names), periods_of(today(self._clock).isoformat())["week"]
        weeks = [_spent_total(budget) for budget in row.budget_keys if budget.period == this_week]
        addition = self._addition(row, Counts()) | {"spent": weeks}
        return field, Counts._fields.index(count) + 1, addition


def _spent_total(budget_key: BudgetKey) -> tuple[str, str, int]:
    """Return the hash and the field of what a budget has spent, and the hash's seconds to live."""
    period, *names = budget_key
    days = 8 if "W" in period else 2 if period.count("-") == 2 else 32
    return key("spent", period), _json(names), days * _DAY_SECONDS


def _subjects_key(row: Row) -> str:
    return key("usage-subjects", f"{row.day}:{row.key}")


def _prefix(row: Row) -> str:
    return f"{_escaped(row.subject)}\0"


def _rows_in(member: bytes, like: Row) -> list[tuple[Row, Counts]]:
    """Read one subject's rows, for the day and key of `like`, in the order of models."""
    subject, *fields, _ = member.decode().split("\0")
    start = like.day, like.key, _unescaped(subject)
    return sorted(
        (Row(*start, _unescaped(model)), Counts(*map(int, counts.split())))
        for model, counts in zip(fields[::2], fields[1::2], strict=True)
    )


def _escaped(name: str) -> str:
    """Take the separator out of a name, in a way that keeps the order of names."""
    return name.replace("\1", "\1\2").replace("\0", "\1\1")


def _unescaped(name: str) -> str:
    return name.replace("\1\1", "\0").replace("\1\2", "\1")


def _json(value: object) -> str:
    return jsonio.dumps(value).decode()
