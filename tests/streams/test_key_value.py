"""The shelf, on both stores."""

import asyncio
from contextlib import aclosing

import pytest

from gateway.storage.key_value import MemoryKeyValueStore
from gateway.storage.redis.connection import RedisConnection
from gateway.storage.redis.key_value import RedisKeyValueStore

BUDGET = 50_000
FIFTH = b"x" * 9_000  # five fit in the budget, with what each costs to keep


@pytest.fixture(params=["memory", "redis"])
def on_shelf(request):
    """Runs a coroutine function with an empty shelf."""

    async def run(scenario):
        if request.param == "memory":
            return await scenario(MemoryKeyValueStore(BUDGET))
        link = RedisConnection(request.getfixturevalue("redis").url)
        async with aclosing(link.redis):
            return await scenario(RedisKeyValueStore(link, BUDGET))

    return lambda scenario: asyncio.run(run(scenario))


async def held(shelf, caller, names):
    return "".join([name for name in names if await shelf.get(caller, name)])


async def until_gone(shelf, caller, name):
    async with asyncio.timeout(10):
        while await shelf.get(caller, name):  # noqa: ASYNC110 - expiry has no event
            await asyncio.sleep(0.01)


def test_a_name_belongs_to_its_caller(on_shelf):
    async def scenario(shelf):
        await shelf.put("ada", "a", b"\xff\x00", 60)
        assert await shelf.get("bob", "a") is None
        assert not await shelf.replace("bob", "a", b"\xff\x00", b"new")
        assert await shelf.get("ada", "a") == b"\xff\x00"

    on_shelf(scenario)


def test_one_of_many_racing_replacements_succeeds(on_shelf):
    async def scenario(shelf):
        await shelf.put("ada", "a", b"open", 60)
        won = await asyncio.gather(
            *(shelf.replace("ada", "a", b"open", b"%d" % n) for n in range(9))
        )
        assert won.count(True) == 1
        assert await shelf.get("ada", "a") == b"%d" % won.index(True)

    on_shelf(scenario)


def test_a_put_sets_a_new_expiry_and_a_replacement_keeps_the_old(on_shelf):
    async def scenario(shelf):
        await shelf.put("ada", "b", b"brief", 0.01)
        await shelf.put("ada", "b", b"lasting", 60)
        await shelf.put("ada", "a", b"open", 0.5)
        assert await shelf.replace("ada", "a", b"open", b"done")
        await until_gone(shelf, "ada", "a")
        assert not await shelf.replace("ada", "a", b"done", b"again")
        assert await shelf.get("ada", "b") == b"lasting"

    on_shelf(scenario)


def test_whoever_holds_most_loses_their_oldest(on_shelf):
    async def scenario(shelf):
        await shelf.put("ada", "a", FIFTH, 60)
        for name in "abcdefgh":
            await shelf.put("bob", name, FIFTH, 60)
        assert (await held(shelf, "ada", "a"), await held(shelf, "bob", "abcdefgh")) == (
            "a",
            "efgh",
        )
        await shelf.put("ada", "b", FIFTH, 60)
        assert (await held(shelf, "ada", "ab"), await held(shelf, "bob", "efgh")) == ("ab", "fgh")

    on_shelf(scenario)


def test_a_value_that_expired_or_was_overwritten_takes_no_room(on_shelf):
    async def scenario(shelf):
        await shelf.put("ada", "a", FIFTH, 60)
        await shelf.put("bob", "z", FIFTH, 0.01)
        await until_gone(shelf, "bob", "z")
        for name in "bbbcde":
            await shelf.put("ada", name, FIFTH, 60)
        assert await held(shelf, "ada", "abcde") == "abcde"

    on_shelf(scenario)


def test_a_value_larger_than_the_budget_costs_other_callers_nothing(on_shelf):
    async def scenario(shelf):
        await shelf.put("ada", "a", FIFTH, 60)
        await shelf.put("bob", "a", FIFTH * 6, 60)
        assert (await held(shelf, "ada", "a"), await held(shelf, "bob", "a")) == ("a", "")

    on_shelf(scenario)
