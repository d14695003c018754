"""A conversation by `previous_response_id` is stored once, and pushes out nobody else's."""

from redis import Redis

from tests.formats.responses.support import post
from tests.support.servers import KEYS


def converse(gateway, turns, text, previous=None, **options):
    for turn in turns:
        response = post(gateway, input=f"<{turn}>{text}", previous_response_id=previous, **options)
        previous = response.raise_for_status().json()["id"]
    return previous


def test_each_turn_takes_the_same_space_and_none_is_lost(serve, provider, redis):
    gateway = serve(f'{provider.sections()}[streams]\nstore = "{redis.url}"')

    def stored_bytes():
        with Redis.from_url(redis.url) as database:
            return sum(map(database.strlen, database.keys("gateway:v1:shelf:*")))

    last = converse(gateway, range(20), "x" * 5000)
    first_half = stored_bytes()
    converse(gateway, range(20, 40), "x" * 5000, last)

    assert 20 * 5000 < first_half < 20 * 7000
    assert stored_bytes() < 2.05 * first_half
    asked = [m["content"][0]["text"] for m in provider.requests[-1].body["messages"][::2]]
    assert [text.rstrip("x") for text in asked] == [f"<{turn}>" for turn in range(40)]


def test_two_branches_of_a_conversation_do_not_mix(gateway, provider):
    fork = converse(gateway, "abc", "")
    left = converse(gateway, "de", "", fork)
    converse(gateway, "fg", "", fork)

    converse(gateway, "h", "", left)

    asked = [m["content"][0]["text"] for m in provider.requests[-1].body["messages"][::2]]
    assert "".join(asked) == "<a><b><c><d><e><h>"


def test_a_user_who_fills_the_store_loses_only_their_own(serve, provider):
    gateway = serve(provider.sections() + "[streams]\nmax_shelved_bytes = 100_000", **KEYS)
    anns = converse(gateway, range(3), "Hello", user="ann")

    bobs = [converse(gateway, [turn], "x" * 30_000, user="bob") for turn in range(6)]

    assert post(gateway, previous_response_id=bobs[0], user="bob").status_code == 404
    assert post(gateway, previous_response_id=anns, user="ann").status_code == 200


def test_the_key_itself_retrieves_a_users_response(serve, provider):
    no_logs = '[streams]\nstore = "memory"\nretention_seconds = 0'
    gateway = serve(provider.sections() + no_logs, **KEYS)

    anns = converse(gateway, [1], "Hello", user="ann")

    assert gateway.get(f"/v1/responses/{anns}").json()["id"] == anns
    assert gateway.get(f"/v1/responses/{anns}?user=ann").status_code == 200
    assert gateway.get(f"/v1/responses/{anns}?user=bob").status_code == 404
