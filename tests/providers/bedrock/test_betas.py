"""A Messages client's betas reach Claude on Bedrock, which refuses those that it does not know."""

import pytest

INTERLEAVED, LONG = "interleaved-thinking-2025-05-14", "context-1m-2025-08-07"


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", [INTERLEAVED, LONG]),
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", [INTERLEAVED]),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", None),
        ("us.amazon.nova-pro-v1:0", None),
    ],
)
def test_a_model_gets_the_betas_that_it_takes(gateway, provider, model, sent):
    body = {"model": f"bedrock/{model}", "messages": [{"role": "user", "content": "Hi"}]}

    gateway.post("/v1/messages", json=body, headers={"anthropic-beta": f"{INTERLEAVED},x,{LONG}"})

    extras = provider.requests[0].body.get("additionalModelRequestFields", {})
    assert extras.get("anthropic_beta") == sent
