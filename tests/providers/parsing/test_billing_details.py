"""What each provider says that changes an answer's price. The fixtures are written."""

import pytest

from gateway.providers.parsing.usage import BillingDetails, ExtraUsage, count_usage
from tests.providers.replay import replay
from tests.support.wires import aws_frame, chat, sse


def claude(opening, closing=None):
    return sse(
        {"type": "message_start", "message": {"model": "big", "content": [], "usage": opening}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": closing},
        {"type": "message_stop"},
    )


def gemini(**counts):
    counts |= {"promptTokenCount": 100, "candidatesTokenCount": 1220}
    return sse({"candidates": [{"finishReason": "STOP"}], "usageMetadata": counts})


def responses(**fields):
    return sse({"type": "response.completed", "response": {"output": [], **fields}})


def bedrock(**metadata):
    return aws_frame("messageStop", {"stopReason": "end_turn"}) + aws_frame("metadata", metadata)


def step(kind, model, input_tokens, output_tokens):
    counts = {"input_tokens": input_tokens, "output_tokens": output_tokens}
    return {"type": kind, "model": model, **counts}


@pytest.mark.parametrize(
    ("wire", "body", "tier"),
    [
        ("anthropic", claude({"service_tier": "standard", "speed": "fast"}), "fast"),
        ("anthropic", claude({"service_tier": "priority", "speed": "standard"}), "priority"),
        ("anthropic", claude({"service_tier": "standard"}), None),
        ("openai-responses", responses(service_tier="priority"), "priority"),
        ("openai-responses", responses(service_tier="default"), None),
        ("openai-chat", sse(chat(finish="stop") | {"service_tier": "flex"}), "flex"),
        ("gemini", gemini(trafficType="ON_DEMAND_FLEX"), "flex"),
        ("gemini", gemini(trafficType="ON_DEMAND"), None),
        ("gemini", gemini(serviceTier="priority"), "priority"),
        ("bedrock", bedrock(serviceTier={"type": "priority"}), "priority"),
    ],
)
def test_the_tier_that_served_the_answer(wire, body, tier):
    assert replay(wire, body).billing == BillingDetails(tier=tier)


def test_the_share_of_cache_writes_that_lasts_an_hour():
    split = {"ephemeral_1h_input_tokens": 20, "ephemeral_5m_input_tokens": 180}
    opening = {"cache_creation_input_tokens": 200, "cache_creation": split}
    details = [{"ttl": "1h", "inputTokens": 20}, {"ttl": "5m", "inputTokens": 180}]
    answers = [
        replay("anthropic", claude(opening)),
        replay("anthropic", claude(opening, {"cache_creation_input_tokens": 250})),
        replay("anthropic", claude({"cache_creation_input_tokens": 200})),
        replay("bedrock", bedrock(usage={"cacheWriteInputTokens": 200, "cacheDetails": details})),
    ]

    assert [got.billing.hour_cache_write_tokens for got in answers] == [20, 70, None, 20]


def test_claudes_compaction_and_advisor_are_billed_besides_the_answer():
    steps = [
        step("compaction", None, 900, 15),
        step("message", "big", 20, 1),
        step("advisor_message", "wise", 30, 40),
    ]

    got = replay("anthropic", claude({"input_tokens": 20}, {"iterations": steps}))

    assert got.usage["input"] == 20
    assert list(got.billing.extras) == [
        ExtraUsage(count_usage(900, 15)),
        ExtraUsage(count_usage(30, 40), "wise"),
    ]


@pytest.mark.parametrize(
    ("written", "extras"), [(0, []), (5, [ExtraUsage(count_usage(8, 5), "big")])]
)
def test_a_fallback_is_the_model_that_answered(written, extras):
    steps = [step("message", "big", 8, written), step("fallback_message", "small", 9, 2)]

    got = replay("anthropic", claude({"input_tokens": 9}, {"iterations": steps}))

    assert (got.model, list(got.billing.extras)) == ("small", extras)


def test_pictures_and_sound_are_counted_apart_from_text():
    from_gemini = gemini(
        candidatesTokensDetails=[{"modality": "IMAGE", "tokenCount": 1120}],
        promptTokensDetails=[{"modality": "AUDIO", "tokenCount": 60}, {"modality": "TEXT"}],
    )
    counts = {
        "completion_tokens_details": {"image_tokens": 1120},
        "prompt_tokens_details": {"audio_tokens": 60},
    }
    from_chat = sse(chat(finish="stop"), {"choices": [], "usage": counts})

    expected = BillingDetails(image_output_tokens=1120, audio_input_tokens=60)
    assert replay("gemini", from_gemini).billing == expected
    assert replay("openai-chat", from_chat).billing == expected


def test_openais_image_tool_is_billed_as_its_own_model():
    body = responses(
        tools=[{"type": "image_generation", "model": "gpt-image-2"}],
        tool_usage={"image_gen": {"input_tokens": 40, "output_tokens": 1056}},
    )

    assert replay("openai-responses", body).billing.extras == [
        ExtraUsage(count_usage(40, 1056), "gpt-image-2", is_image_tool=True)
    ]
