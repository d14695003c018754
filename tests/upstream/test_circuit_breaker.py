"""When a target is skipped, on a clock that the test sets."""

from types import SimpleNamespace

import pytest

from gateway.upstream.circuit_breaker import CircuitBreaker
from tests.support.provider import Raw
from tests.support.wires import Answer


@pytest.fixture
def clock():
    return SimpleNamespace(now=0.0)


@pytest.fixture
def breaker(clock):
    return CircuitBreaker(max_failures=1, open_seconds=30, clock=lambda: clock.now)


def test_only_one_request_tries_a_failing_target_again(breaker, clock):
    breaker.record_failure("timeout")
    clock.now = 31
    assert not breaker.is_open

    breaker.record_request()
    assert breaker.is_open

    breaker.record_success()
    breaker.record_request()
    assert not breaker.is_open


@pytest.mark.parametrize(
    ("usual", "answered_ago", "waited", "counts"),
    [(0.1, 100, 2, True), (0.1, 100, 0.5, False), (5, 100, 10, False), (0.1, 10, 60, False)],
    ids=["hung", "a quick stop", "a slow model", "it answers others"],
)
def test_giving_up_counts_only_against_a_target_that_seems_hung(
    breaker, clock, usual, answered_ago, waited, counts
):
    breaker.record_first_token(usual)
    clock.now = answered_ago

    breaker.record_giving_up(waited)

    assert breaker.is_open is counts


def test_a_model_that_is_named_directly_is_listed_once_it_has_answered(gateway, provider):
    provider.script(Raw({"error": {"message": "no such model"}}, 404), Answer("Hello."))
    gateway.events(model="ollama/typo")
    gateway.events(model="ollama/m")

    (row,) = gateway.get("/v1/targets").json()["data"]

    assert (row.get("alias"), row["target"]) == (None, "ollama/m")
    assert row["firstTokenSeconds"] > 0
