"""One suite for the key-value store, on every back end."""

import asyncio

import pytest

from gateway.model.errors import GatewayError
from gateway.storage.eviction import Scope

ADA, BOB = Scope("ada", "team"), Scope("bob", "team")
FIFTH = b"x" * 9_000  # five fit in the store, with what each costs to keep

pytestmark = pytest.mark.anyio


@pytest.fixture
async def values(site):
    return (await site.start(max_shelved_bytes=50_000)).store.key_values


@pytest.fixture
def fill(site, values):
    """`fill(scope, names)` writes a large value under each letter, a moment apart."""

    async def write(scope, names, **options):
        for name in names:
            await values.put(scope, {name: FIFTH}, 60, **options)
            site.advance(0.1)

    return write


async def held(values, scope, names):
    found = await values.get_many(scope, names)
    return "".join(name for name, value in zip(names, found, strict=True) if value)


async def test_a_name_belongs_to_its_namespace(values):
    await values.put(ADA, {"a": b"\xff\x00"}, 60)

    assert await values.get(BOB, "a") is None
    assert not await values.replace(BOB, "a", b"\xff\x00", b"new")
    await values.delete(BOB, "a")
    assert await values.get(Scope("ada", "renamed"), "a") == b"\xff\x00"
    await values.delete(ADA, "a")
    assert await values.get(ADA, "a") is None


async def test_one_of_many_racing_replacements_succeeds(values):
    await values.put(ADA, {"a": b"open"}, 60)

    won = await asyncio.gather(*(values.replace(ADA, "a", b"open", b"%d" % n) for n in range(9)))

    assert won.count(True) == 1
    assert await values.get(ADA, "a") == b"%d" % won.index(True)


async def test_a_put_sets_a_new_expiry_and_a_replacement_keeps_the_old(site, values):
    await values.put(ADA, {"a": b"open", "b": b"brief"}, 60)
    await values.put(ADA, {"b": b"lasting"}, 600)
    site.advance(40)
    assert await values.replace(ADA, "a", b"open", b"done")

    site.advance(21)

    assert await values.get_many(ADA, ["a", "b"]) == [None, b"lasting"]
    assert not await values.replace(ADA, "a", b"done", b"again")


async def test_a_long_chain_is_read_and_renewed_in_one_call(site):
    values = (await site.start()).store.key_values
    chain = {f"turn-{number}": b"%d" % number for number in range(2000)}
    await values.put(ADA, chain | {"unread": b"x"}, 60)
    site.advance(40)

    found = await values.get_many(ADA, [*chain, "unknown"], renew_seconds=60)
    site.advance(40)

    assert found == [*chain.values(), None]
    assert await values.get_many(ADA, [*chain, "unread"]) == found
    site.advance(21)
    assert await values.get(ADA, "turn-0") is None


async def test_the_user_who_holds_most_loses_their_oldest(site, values, fill):
    await fill(ADA, "a")
    await fill(BOB, "abcdefgh")
    assert (await held(values, ADA, "a"), await held(values, BOB, "abcdefgh")) == ("a", "efgh")

    await fill(ADA, "b")

    assert (await held(values, ADA, "ab"), await held(values, BOB, "efgh")) == ("ab", "fgh")
    assert site.evictions == {"value": 5}


async def test_users_who_share_a_namespace_are_told_apart_by_their_holder(values, fill):
    await fill(Scope("all", "team", "ada"), "a")
    await fill(Scope("all", "team", "bob"), "bcdefgh")

    assert await held(values, Scope("all"), "abcdefgh") == "aefgh"


async def test_a_key_gains_nothing_by_naming_many_users(values, fill):
    await fill(ADA, "ab")

    for user in "stuvwxyz":
        await fill(Scope(user, "greedy"), "a")

    assert await held(values, ADA, "ab") == "ab"


async def test_a_value_that_expired_or_was_overwritten_takes_no_room(site, values, fill):
    await fill(ADA, "a")
    await values.put(BOB, {"z": FIFTH}, 1)
    site.advance(2)

    await fill(ADA, "bbbcde")

    assert await held(values, ADA, "abcde") == "abcde"
    assert site.evictions == {}


async def test_a_value_larger_than_the_store_costs_no_other_value_its_place(site, values, fill):
    await fill(ADA, "a")
    await fill(BOB, "a")

    await values.put(BOB, {"b": FIFTH * 6}, 60)

    assert (await held(values, ADA, "a"), await held(values, BOB, "ab")) == ("a", "a")
    assert site.evictions == {"value": 1}


async def test_a_pinned_value_stays_until_it_is_replaced_by_one_that_is_not(values, fill):
    await fill(ADA, "ab", pinned=True)
    await fill(ADA, "cdefgh")
    assert await held(values, ADA, "abcdefgh") == "abfgh"

    assert await values.replace(ADA, "a", FIFTH, FIFTH)
    await fill(ADA, "ijkl")

    assert await held(values, ADA, "ab") == "b"


async def test_pinning_is_refused_while_there_is_still_room_for_others(site, values, fill):
    await fill(ADA, "ab", pinned=True)

    with pytest.raises(GatewayError, match="max_shelved_bytes"):
        await fill(ADA, "c", pinned=True)

    await fill(BOB, "a", pinned=True)
    assert (await held(values, ADA, "abc"), await held(values, BOB, "a")) == ("ab", "a")
    site.advance(61)
    await fill(ADA, "c", pinned=True)


async def test_a_scopes_pinned_values_are_listed_until_they_expire_or_are_deleted(site, values):
    await values.put(ADA, {"a": b"1", "b": b"2"}, 60, pinned=True)
    await values.put(ADA, {"brief": b"3"}, 1, pinned=True)
    await values.put(ADA, {"unpinned": b"4"}, 60)
    await values.put(BOB, {"a": b"5"}, 60, pinned=True)
    assert sorted(await values.list_pinned(ADA)) == [b"1", b"2", b"3"]

    await values.delete(ADA, "b")
    site.advance(2)

    assert await values.list_pinned(ADA) == [b"1"]
