"""Parameters that other hosts added to this format, and what a client is told of its hints."""

import pytest

from tests.formats.chat_completions.support import (
    CALLS,
    QUESTION,
    WEATHER,
    ask,
    calls_of,
    streamed_or_not,
)
from tests.support.wires import Answer


def warnings_of(client, model, stream, **options):
    answer = ask(client, model, stream=stream, **options)
    last = list(answer)[-1] if stream else answer
    return [warning["field"] for warning in last.model_extra.get("warnings", [])]


@pytest.mark.parametrize(
    ("spelled", "unified"),
    [
        ({"reasoning_effort": "none"}, {"effort": "none"}),
        ({"reasoning": True}, True),
        ({"reasoning": {"enabled": False}}, {"effort": "none"}),
        ({"reasoning": {"effort": "low", "summary": "auto"}}, {"effort": "low"}),
        ({"reasoning": {"max_tokens": 2000}}, {"budgetTokens": 2000}),
        ({"reasoning": {"exclude": False}}, None),
        ({"thinking": {"type": "enabled", "budget_tokens": 2000}}, {"budgetTokens": 2000}),
        ({"thinking": {"type": "enabled"}, "reasoning_effort": "low"}, {"effort": "low"}),
        ({"thinking": {"type": "disabled"}, "reasoning_effort": "low"}, {"effort": "none"}),
        ({"chat_template_kwargs": {"enable_thinking": False}}, {"effort": "none"}),
        ({"chat_template_kwargs": {"thinking": True}}, True),
    ],
)
def test_each_hosts_way_to_ask_for_thinking(client, gateway, provider, spelled, unified):
    ask(client, extra_body=spelled)
    gateway.events(model="anthropic/m", prompt="Oslo or Rome?", reasoning=unified)

    assert provider.request(0).body == provider.request(1).body


def test_a_parameter_that_is_not_given_leaves_an_aliass_own(serve, sdk, provider):
    alias = '[models.smart]\ntargets = ["anthropic/m"]\nreasoning = { effort = "low" }'

    ask(sdk(serve(provider.sections() + alias)), "smart")

    assert provider.request().body["output_config"] == {"effort": "low"}


def test_excluded_reasoning_is_not_sent(client, provider):
    provider.script(Answer("Rome.", "Hmm."))

    answer = ask(client, extra_body={"reasoning": {"effort": "low", "exclude": True}})

    assert "reasoning_content" not in answer.choices[0].message.model_extra
    assert answer.choices[0].message.content == "Rome."


def test_calls_that_a_model_made_together_all_arrive(client, provider):
    provider.script(Answer(calls=CALLS))

    answer = ask(client, tools=[WEATHER], parallel_tool_calls=False)

    assert calls_of(answer.choices[0].message) == CALLS


@streamed_or_not
def test_a_hint_that_has_no_place_is_a_warning(client, stream):
    hints = {"min_p": 0.05, "chat_template_kwargs": {"enable_thinking": True, "tone": "dry"}}

    assert warnings_of(client, "anthropic/m", stream) == []
    assert warnings_of(client, "anthropic/m", stream, extra_body=hints) == list(hints)


@streamed_or_not
def test_an_adapted_hint_is_named_as_the_client_spelled_it(client, stream):
    options = {"presence_penalty": 0.5, "extra_body": {"thinking": {"type": "enabled"}}}

    assert "presence_penalty" in warnings_of(client, "anthropic/m", stream, **options)
    assert "thinking" in warnings_of(client, "openai-responses/gpt-4o", stream, **options)


def test_sampling_and_tool_switches_reach_the_provider(client, provider):
    options = {"seed": 7, "frequency_penalty": 0.5, "parallel_tool_calls": False}

    ask(client, "openai-chat/m", tools=[WEATHER], **options)

    assert options.items() <= provider.request().body.items()


def test_cache_markers_reach_claude(client, provider):
    marker = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    system = {"role": "system", "content": [{"type": "text", "text": "Be brief.", **marker}]}

    ask(client, messages=[system, QUESTION | marker], tools=[WEATHER | marker])

    body = provider.request().body
    marked = body["tools"][0], body["system"][0], body["messages"][0]["content"][0]
    assert [each["cache_control"] for each in marked] == [marker["cache_control"]] * 3
