"""An alias with weights spreads conversations, and keeps each on one target."""

from collections import Counter

import pytest

from gateway.config.loading import load_config
from gateway.model.errors import ConfigError
from tests.support.provider import Raw
from tests.support.wires import Answer

ALIAS = '[models.smart]\ntargets = ["p/a", "p/b", "p/spare"]\n'
WEIGHTS = 'weights = { "p/a" = 3, "p/b" = 1 }'


def answerer(gateway, opening, turns=0):
    later = [{"role": "assistant", "content": "Yes."}, {"role": "user", "content": "And?"}] * turns
    messages = [{"role": "user", "content": opening}, *later]
    return gateway.ending(model="smart", messages=messages)["model"]


def test_conversations_are_shared_by_weight_and_stay_put_on_any_replica(serve, provider):
    first, second = (serve(provider.section("anthropic", "p") + ALIAS + WEIGHTS) for _ in range(2))

    chosen = [answerer(first, f"Question {n}") for n in range(80)]

    assert Counter(chosen) == {"a": pytest.approx(60, abs=10), "b": pytest.approx(20, abs=10)}
    assert [answerer(second, f"Question {n}", turns=2) for n in range(20)] == chosen[:20]


@pytest.mark.parametrize(("weights", "retries"), [("", 0), ('weights = { "p/a" = 1 }', 2)])
def test_a_target_that_asks_for_a_pause_is_passed_over(serve, provider, weights, retries):
    gateway = serve(provider.section("anthropic", "p", retries=retries) + ALIAS + weights)
    provider.script(Raw({}, 429, {"retry-after": "15"}), Answer("Hi."))

    assert [answerer(gateway, "Hi") for _ in range(2)] == ["b", "b"]
    assert [request.body["model"] for request in provider.requests] == ["a", "b", "b"]


def test_a_weight_must_name_a_target(provider, write_config):
    text = provider.section("ollama", "p", api_key_env=None) + ALIAS + 'weights = { "p/c" = 1 }'

    with pytest.raises(ConfigError, match="weights: unknown target 'p/c'"):
        load_config(write_config(text), {})
