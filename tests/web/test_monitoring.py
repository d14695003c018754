"""An operator lists streams, watches one, and suspends its caller, from any process."""

import pytest

from tests.support.client import text_of
from tests.support.provider import Held, Raw
from tests.support.servers import KEYS, eventually
from tests.support.wires import Answer

SECRETS = KEYS | {"RED": "red-key", "BLUE": "blue-key"}
TEAMS = """
[models.smart]
targets = ["p/first", "p/second"]
skip_after_failures = 1
[keys.red]
key_env = "RED"
[keys.blue]
key_env = "BLUE"
"""
ASK = {"model": "p/m", "prompt": "Hi"}


@pytest.fixture(params=["sqlite", "redis"])
def start(request, serve, provider, tmp_path):
    """`start()` runs one more gateway on the same store, and gives its admin's client."""
    store = request.getfixturevalue("redis").url if request.param == "redis" else "sqlite"
    toml = f'{provider.section("anthropic", "p")}{TEAMS}[streams]\nstore = "{store}"\n'
    return lambda more="": serve(toml + more, **SECRETS, GATEWAY_DATA_DIR=str(tmp_path))


@pytest.fixture
def admin(serve, provider):
    return serve(provider.section("anthropic", "p") + TEAMS, **SECRETS)


def listed(client, **query):
    return client.get("/v1/streams", params=query).raise_for_status().json()


def ids_in(client, **query):
    return [summary["id"] for summary in listed(client, **query)["data"]]


def completed(client, **request):
    return client.post("/v1/complete", json=ASK | request).raise_for_status().headers["x-stream-id"]


def test_the_list_has_every_processs_streams_and_no_content(start, holding, provider):
    here, there = start(), start()
    provider.script(Answer("Private answer."), Held(Answer("Private answer."), "Private"))
    ended = completed(holding(here, "blue-key"), prompt="Private question")

    with holding(here, "red-key").start(model="smart", user="ann", metadata={"page": "7"}) as open_:
        open_.until("delta")
        eventually(lambda: ids_in(there, state="ended") == [ended])
        page = there.get("/v1/streams")

        newest, oldest = page.json()["data"]
        labels = {"key": "red", "subject": "ann", "model": "smart", "metadata": {"page": "7"}}
        assert newest.items() >= {"id": open_.id, "state": "running", **labels}.items()
        assert (oldest["id"], oldest["outcome"], oldest["usage"]["output"]) == (ended, "stop", 7)
        assert "Private" not in page.text
        for query in {"state": "running"}, {"key": "red"}, {"subject": "ann"}, {"model": "smart"}:
            assert ids_in(there, **query) == [open_.id]


def test_a_running_stream_shows_its_tokens_and_cost_before_the_provider_counts(serve, provider):
    prices = '[prices."p/m"]\ninput = 1\noutput = 1_000_000\n'
    admin = serve(provider.section("openai-chat", "p") + prices)
    provider.script(Held(Answer("word " * 50 + "last one"), "last"))

    with admin.start(model="p/m") as stream:
        while "last" not in text_of(stream.events):
            stream.until("delta")
        usage = listed(admin)["data"][0]["usage"]

    assert usage["estimated"]
    assert 40 < usage["output"] < 80
    assert round(usage["costUsd"]) == usage["output"]


def test_the_list_comes_in_pages(admin):
    ids = [completed(admin) for _ in range(3)]

    first = listed(admin, limit=2)
    second = listed(admin, limit=2, after=first["next"])

    assert [summary["id"] for summary in first["data"] + second["data"]] == ids[::-1]
    assert second["next"] is None


@pytest.mark.parametrize("query", ["state=open", "limit=0", "limit=1e3", "after=x", "subjet=ann"])
def test_a_bad_query_is_refused_by_name(admin, query):
    response = admin.get(f"/v1/streams?{query}")

    assert response.status_code == 400
    assert query.partition("=")[0] in response.json()["error"]["message"]


def test_a_timeline_explains_a_fallback_and_the_target_is_shown_as_skipped(admin, provider):
    provider.script(Raw({"error": {"message": "down"}}, 500), Answer("Hello."))

    stream_id = completed(admin, model="smart")

    entries = admin.get(f"/v1/streams/{stream_id}/timeline").json()["timeline"]
    assert [(e["type"], e.get("model")) for e in entries if "reader" not in e["type"]] == [
        ("attempt", "first"),
        ("attempt_failed", "first"),
        ("attempt", "second"),
        ("first_token", None),
        ("ended", None),
    ]
    first, second = admin.get("/v1/targets").json()["data"]
    assert (first["skippedBecause"], first["lastFailure"]) == ("failures", "provider_error")
    assert second["skippedBecause"] is None
    assert second["firstTokenSeconds"] > 0


def test_watching_is_logged_and_keeps_no_stream_alive(spawn, provider, holding):
    streams = "[streams]\ndisconnect_grace_seconds = 0.2\n"
    admin = spawn(provider.section("anthropic", "p") + streams + TEAMS, **SECRETS)
    provider.script(Held(Answer("One two"), "One"))

    with holding(admin, "red-key").start(model="p/m") as stream:
        stream.until("delta")
        with admin.open("GET", f"/v1/streams/{stream.id}?watch=true") as watched:
            watched.until("delta")
            stream.close()
            events = watched.finish()

    assert (text_of(events), events[-1]["code"]) == ("One", "abandoned")
    (line,) = admin.log_lines("stream watched")
    assert (line["id"], line["key"], line["by"]) == (stream.id, "red", "default")


def test_a_suspension_stops_a_user_and_holds_in_every_process(start, holding, provider):
    here, there = start(), start()
    red = holding(here, "red-key")
    held = provider.script(Held(Answer("One two"), "One"))
    token = red.post("/v1/tokens", json={"models": ["p/m"], "subject": "ann"}).json()["token"]

    with red.start(model="p/m", user="ann") as anns, red.start(model="p/m", user="bob") as bobs:
        anns.until("delta")
        there.put("/v1/suspensions/red?subject=ann").raise_for_status()

        assert anns.finish()[-1]["finishReason"] == "cancelled"
        held.resume(times=2)
        assert text_of(bobs.finish()) == "One two"

    provider.script(Answer("Hello."))
    for gateway in here, start():
        assert holding(gateway, "red-key").refusal(model="p/m", user="ann")[:2] == (
            403,
            "forbidden",
        )
        assert holding(gateway, token).refusal(model="p/m")[0] == 403
        assert completed(holding(gateway, "red-key"), user="bob")
        assert completed(holding(gateway, "blue-key"), user="ann")
    (suspension,) = here.get("/v1/suspensions").json()["data"]
    assert (suspension["key"], suspension["subject"]) == ("red", "ann")

    there.delete("/v1/suspensions/red?subject=ann").raise_for_status()
    assert completed(red, user="ann")


def test_a_suspended_key_takes_its_users_and_its_minting_with_it(admin, holding):
    red = holding(admin, "red-key")

    admin.put("/v1/suspensions/red").raise_for_status()

    assert red.refusal(model="p/m")[0] == red.refusal(model="p/m", user="ann")[0] == 403
    assert red.post("/v1/tokens", json={"models": ["p/m"]}).status_code == 403


def test_a_misspelt_suspension_suspends_nobody(admin):
    paths = "reed", "red?subjet=ann", "red?subject="

    statuses = [admin.put(f"/v1/suspensions/{path}").status_code for path in paths]

    assert statuses == [404, 400, 400]
    assert admin.get("/v1/suspensions").json() == {"data": []}


def test_each_route_shows_a_caller_only_what_it_may_see(admin, holding):
    red, blue = holding(admin, "red-key"), holding(admin, "blue-key")
    grant = {"models": ["p/m"], "subject": "ann"}
    tokens = [
        holding(admin, k.post("/v1/tokens", json=grant).json()["token"]) for k in (red, admin)
    ]
    anns, bobs = completed(red, user="ann"), completed(red, user="bob")
    blues = completed(blue, user="ann")
    statuses = {  # for the admin, the owner, another key, and a token of the owner and of the admin
        ("GET", "/v1/streams"): [200, 200, 200, 403, 403],
        ("GET", "/v1/streams?key=red"): [200, 200, 403, 403, 403],
        ("GET", "/v1/streams?user=ann&subject=bob"): [403, 403, 403, 403, 403],
        ("GET", f"/v1/streams/{bobs}/timeline"): [200, 200, 403, 403, 403],
        ("GET", f"/v1/streams/{bobs}/timeline?user=ann"): [403, 403, 403, 403, 403],
        ("GET", f"/v1/streams/{bobs}?watch=true"): [200, 200, 403, 403, 403],
        ("GET", "/v1/targets"): [200, 403, 403, 403, 403],
        ("GET", "/v1/suspensions"): [200, 403, 403, 403, 403],
        ("GET", "/v1/suspensions?user=ann"): [403, 403, 403, 403, 403],
        ("PUT", "/v1/suspensions/red?subject=cy"): [204, 403, 403, 403, 403],
        ("DELETE", "/v1/suspensions/red?subject=cy"): [204, 403, 403, 403, 403],
    }

    for route, expected in statuses.items():
        callers = admin, red, blue, *tokens
        assert [caller.request(*route).status_code for caller in callers] == expected, route
        assert holding(admin).request(*route).status_code == 401
    assert ids_in(admin) == [blues, bobs, anns]
    assert (ids_in(red), ids_in(blue, subject="ann")) == ([bobs, anns], [blues])
    assert ids_in(red, user="ann") == [anns]


def test_a_caller_can_ask_who_it_is(admin, holding):
    red = holding(admin, "red-key")
    token = red.post("/v1/tokens", json={"models": ["p/m"], "subject": "ann"}).json()["token"]

    key, named = red.get("/v1/caller").json(), red.get("/v1/caller?user=ann").json()

    assert (key["key"], key["subject"], key["admin"]) == ("red", None, False)
    assert named == holding(admin, token).get("/v1/caller").json()
    assert (named["subject"], named["id"] == key["id"]) == ("ann", False)
    assert admin.get("/v1/caller").json()["admin"]
