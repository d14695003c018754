"""Budgets hold, on both stores, however requests come."""

import time
from datetime import UTC, datetime

import httpx
import pytest

from gateway.config.loading import load_config
from gateway.model.errors import ConfigError
from tests.billing.support import (
    ASK,
    ONLY_SQLITE,
    SECRETS,
    TEAMS,
    TEN_CENTS,
    at_once,
    budgets,
    costing,
    status,
    usage,
)
from tests.support.provider import Held, Paced, Raw
from tests.support.servers import eventually
from tests.support.wires import Answer, Call

PDF = "https://example.com/report.pdf"


@pytest.mark.parametrize("max_tokens", [100, None])
def test_forty_one_cent_requests_at_once_on_ten_cents(replicas, provider, max_tokens):
    gateways = replicas(TEN_CENTS)
    provider.script(Paced(costing(1), 0.01))

    statuses = at_once(gateways, 40, maxTokens=max_tokens)

    answers = statuses.count(200)
    assert 10 <= answers <= 11
    assert statuses.count(402) == 40 - answers
    assert len(provider.requests) == answers
    eventually(lambda: usage(gateways[1])[0]["costUsd"] == answers / 100)


def test_answers_as_long_as_they_may_be_pass_it_by_at_most_one(replicas, provider):
    gateways = replicas(TEN_CENTS)
    provider.script(lambda r: Paced(costing(min(4, r.body["max_tokens"] // 100)), 0.01))

    answers = at_once(gateways, 40).count(200)

    eventually(lambda: usage(gateways[0])[0]["requests"] == answers)
    assert 0.10 <= usage(gateways[0])[0]["costUsd"] <= 0.14


def test_a_request_without_a_limit_leaves_room_for_others(replicas, provider, holding):
    here, there = (holding(gateway, "red-key") for gateway in replicas(TEN_CENTS))
    held = provider.script(Held(costing(1), "One"), costing(1))

    with here.start(model="anthropic/m") as first:
        first.until("delta")
        second = there.ending(model="anthropic/m")
        held.resume()
        assert "warnings" not in first.finish()[-1]

    assert [warning["field"] for warning in second["warnings"]] == ["maxTokens"]
    assert [request.body["max_tokens"] for request in provider.requests] == [32_000, 100]


@ONLY_SQLITE
def test_a_spent_budget_is_a_402_in_every_format_and_only_for_its_key(replicas, provider, holding):
    admin, _ = replicas(TEN_CENTS)
    red = holding(admin, "red-key")
    token = red.post("/v1/tokens", json={"models": ["anthropic/m"]}).json()["token"]
    provider.script(costing(10))
    chat = {"model": "anthropic/m", "messages": [{"role": "user", "content": "Hi"}]}

    assert status(holding(admin, token)) == 200

    for path in "/v1/stream", "/v1/chat/completions":
        refusal = red.post(path, json=chat)
        assert (refusal.status_code, refusal.json()["error"]["code"]) == (402, "budget_exceeded")
    assert red.post("/v1/messages", json=chat | {"max_tokens": 10}).status_code == 402
    assert status(holding(admin, "blue-key")) == 200
    gauges = "gateway_budget_spent_usd", "gateway_budget_usd"
    assert [admin.metric(gauge, key="red") for gauge in gauges] == [0.1, 0.1]
    assert admin.metric("gateway_budget_refusals_total", key="red", budget="key") == 3


def test_each_subject_has_a_budget_whether_by_token_or_by_user(replicas, provider, holding):
    budget = 'subject_budget = { usd = 0.01, period = "day" }'
    here, there = (holding(gateway, "red-key") for gateway in replicas(budget))
    grant = {"models": ["anthropic/m"]}
    ann = holding(there, here.post("/v1/tokens", json=grant | {"subject": "ann"}).json()["token"])
    provider.script(costing(1))

    assert status(here, user="ann") == 200
    eventually(lambda: usage(there))

    assert [status(ann), status(there, user="bob"), status(here)] == [402, 200, 200]
    assert here.post("/v1/tokens", json=grant).status_code == 403


def test_refusals_and_failures_leave_nothing_reserved(replicas, provider, holding):
    red = holding(replicas(TEN_CENTS + "concurrent_streams = 1")[0], "red-key")
    held = Held(costing(1), "One")
    provider.script(Raw(status=500), held, costing(1))

    assert status(red, maxTokens=900) == 502
    with red.start(model="anthropic/m") as stream:
        stream.until("delta")
        assert [status(red, maxTokens=900) for _ in range(2)] == [429, 429]
        held.resume()
        stream.finish()

    assert "warnings" not in red.ending(model="anthropic/m")  # it was alone


@pytest.mark.slow
@ONLY_SQLITE
def test_a_client_that_leaves_while_it_waits_costs_nothing(replicas, provider, holding):
    red = holding(replicas(TEN_CENTS)[0], "red-key")
    held = provider.script(Held(costing(1), "One"), costing(1))
    large = ASK | {"maxTokens": 64_000}

    with red.start(**large) as first:
        first.until("delta")
        with pytest.raises(httpx.ReadTimeout):
            red.post("/v1/stream", json=large, timeout=0.3)
        held.resume()
        first.finish()
    time.sleep(1.5)  # longer than a waiting request leaves between its tries

    assert (len(provider.requests), budgets(red)[0]["reservedUsd"]) == (1, 0)


@ONLY_SQLITE
def test_an_agent_stops_between_trips(replicas, provider, holding):
    agent = '[agents.a]\nmodel = "anthropic/m"\ntools = ["t"]\n[tools.t]\nbuiltin = "word_count"'
    red = holding(replicas(TEN_CENTS + agent)[0], "red-key")
    calls = (Call(f"call_{n}", "t", '{"text": "a b"}') for n in range(5))
    provider.script(*(Answer(calls=[call], output_tokens=600) for call in calls))

    ending = red.ending(agent="a")

    assert (ending["type"], ending["code"]) == ("agent.error", "budget_exceeded")
    assert [message["role"] for message in ending["messages"]] == ["assistant", "tool"] * 2
    assert ending["usage"]["costUsd"] == usage(red)[0]["costUsd"] == 0.12
    assert red.refusal(agent="a")[:2] == (402, "budget_exceeded")


@ONLY_SQLITE
def test_a_model_needs_a_price_under_a_budget(replicas, provider, holding):
    admin, _ = replicas(TEN_CENTS + '[models.either]\ntargets = ["ollama/x", "ollama/m"]')
    red = holding(admin, "red-key")

    code, _, message = red.refusal(model="ollama/x")

    assert (code, "[prices]" in message) == (403, True)
    assert red.ending(model="either")["model"] == "m"
    assert status(holding(admin, "blue-key"), model="ollama/x") == 200


def test_a_budget_needs_a_store(write_config):
    with pytest.raises(ConfigError, match=r"keys.red.budget: .*\[usage\]"):
        load_config(write_config('streams.store = "memory"\n' + TEAMS + TEN_CENTS), SECRETS)


@ONLY_SQLITE
def test_a_lowered_limit_is_sent_with_a_warning(replicas, provider, holding):
    here, there = (holding(g, "red-key") for g in replicas(TEN_CENTS.replace("0.10", "5")))
    held = provider.script(Held(costing(1), "One"), costing(1))

    with here.start(model="anthropic/m", maxTokens=64_000) as first:
        first.until("delta")
        second = there.ending(model="anthropic/m", maxTokens=64_000)
        unlimited = there.ending(model="openai-responses/m")
        held.resume()
        first.finish()

    assert [w["field"] for w in second["warnings"] + unlimited["warnings"]] == ["maxTokens"] * 2
    assert [request.body["max_tokens"] for request in provider.requests[:2]] == [64_000, 8192]
    assert provider.requests[2].body["max_output_tokens"] == 5000


SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 10}
STORED = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
LINKED = {"type": "document", "source": {"type": "url", "url": PDF}}
LOOKALIKE = {"file_id": "file_1", "speed": "fast", "tier": "priority"}
CALLED = [
    {"role": "user", "content": "Hi"},
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "c", "name": "t", "input": LOOKALIKE}],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "ok"}]},
]
DRIVE = {"name": "t", "input_schema": {"type": "object", "properties": {"file_id": {}}}}
# A Messages request's own fields, and the least and the most that it should reserve, at $1 for a
# million tokens of input and $10 for as many of output.
WORST_CASES = {
    "text": ({"content": "word " * 4000}, 0.008, 0.012),
    "a document by URL": ({"content": [LINKED]}, 0.2, 0.3),
    "a stored document": ({"content": [STORED]}, 0.2, 0.3),
    "fast mode": ({"speed": "fast"}, 0.002, 0.003),
    "a tool with the same words": ({"messages": CALLED, "tools": [DRIVE]}, 0.001, 0.002),
    "searches that are read once": ({"model": "openai-responses/m", "tools": [SEARCH]}, 0.2, 0.3),
    # In a recording, ten of Claude's searches came to 404,500 tokens.
    "Claude's searches": ({"model": "anthropic/claude-sonnet-4-6", "tools": [SEARCH]}, 0.41, 1),
    "three of Gemini's responses, which each read the document": (
        {"model": "gemini/gemini-9", "content": [LINKED], "max_tokens": 150_000},
        3 * 0.2 + 1.5,
        2.3,
    ),
}


def test_an_attempt_reserves_the_most_that_it_can_cost(serve, provider, holding):
    toml = '[prices."*"]\ninput = 1\noutput = 10\n' + TEAMS + TEN_CENTS.replace("0.10", "900")
    red, reserved = holding(serve(provider.sections() + toml, **SECRETS), "red-key"), []
    provider.script(lambda _: reserved.append(budgets(red)[0]["reservedUsd"]) or costing(1))

    for case, (fields, least, most) in WORST_CASES.items():
        messages = [{"role": "user", "content": fields.get("content", "Hi")}]
        body = {"model": "anthropic/m", "max_tokens": 100, "messages": messages} | fields
        body.pop("content", None)
        red.post("/v1/messages", json=body).raise_for_status()
        assert least <= reserved[-1] < most, case


def test_each_caller_sees_what_is_left_of_its_own(replicas, provider, holding):
    admin, _ = replicas(TEN_CENTS + 'subject_budget = { usd = 0.05, period = "week" }')
    red = holding(admin, "red-key")
    grant = {"models": ["anthropic/m"], "subject": "ann"}
    ann = holding(admin, red.post("/v1/tokens", json=grant).json()["token"])
    provider.script(costing(1))
    assert [status(ann), status(red, user="bob")] == [200, 200]

    (own,) = budgets(ann)

    resets_at = datetime.fromisoformat(own.pop("resetsAt"))
    assert (resets_at.weekday(), resets_at > datetime.now(UTC)) == (0, True)
    amounts = {"usd": 0.05, "spentUsd": 0.01, "reservedUsd": 0, "leftUsd": 0.04}
    assert own == {"key": "red", "subject": "ann", "period": "week", **amounts}
    assert [(b["subject"], b["leftUsd"]) for b in budgets(red, user="bob")] == [
        (None, 0.08),
        ("bob", 0.04),
    ]
    assert budgets(admin) == budgets(red) == budgets(red, user="bob")[:1]
    assert budgets(holding(admin, "blue-key")) == []
    assert red.get("/v1/budget?subject=bob").status_code == 400


def test_an_admin_also_sees_its_own_users_budget(serve, holding):
    toml = TEAMS + TEN_CENTS + 'admin = true\nsubject_budget = { usd = 0.05, period = "day" }'
    red = holding(serve(toml, **SECRETS), "red-key")

    assert [(b["subject"], b["usd"]) for b in budgets(red, user="ann")] == [
        (None, 0.1),
        ("ann", 0.05),
    ]
