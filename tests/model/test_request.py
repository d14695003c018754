"""What a request may hold, and how a bad one is refused."""

import pytest

USER = {"role": "user", "content": "Hi"}
CALLING = {"role": "assistant", "toolCalls": [{"id": "c1", "name": "f", "input": {}}]}


def test_a_whole_number_may_have_a_decimal_point(gateway, provider):
    gateway.events(model="anthropic/m", maxTokens=200 / 2)

    assert b'"max_tokens":100,' in provider.request().raw


def image(**fields):
    return [{"role": "user", "content": [{"type": "image", "mediaType": "image/png", **fields}]}]


@pytest.mark.parametrize(
    ("fields", "status", "complaint"),
    [
        ({"model": None}, 400, "exactly one of `model`"),
        ({"agent": "a"}, 400, "exactly one of `model`"),
        ({"model": "antropic/m"}, 404, "the nearest known one is 'anthropic'"),
        ({"model": "anthropic"}, 404, "'anthropic/<model-id>'"),
        ({"model": "gemini/a\r\nx-evil: 1"}, 400, "model: "),
        ({"model": "bedrock/.."}, 400, "model: "),
        ({"max_tokens": 5}, 400, "unknown key 'max_tokens'; the nearest known one is 'maxTokens'"),
        ({"baseUrl": "http://127.0.0.1:1"}, 400, "unknown key 'baseUrl'"),
        ({"maxTokens": "5"}, 400, "maxTokens: should be a valid integer"),
        ({"maxTokens": 5.5}, 400, "maxTokens: should be a valid integer"),
        ({"maxTokens": 0}, 400, "maxTokens: should be greater than 0"),
        ({"prompt": " "}, 400, "`prompt`"),
        ({"prompt": "Hi", "messages": [USER]}, 400, "exactly one of `messages`"),
        ({"messages": [{"role": "robot"}]}, 400, "messages[0]: 'role' should be one of"),
        ({"messages": [{"role": "user"}]}, 400, "messages[0].content: this field is required"),
        ({"messages": image()}, 400, "messages[0].content[0]: give exactly one of `data`"),
        ({"messages": image(data="not base64!")}, 400, "messages[0].content[0].data: should be"),
        (
            {"messages": [USER, CALLING, USER]},
            400,
            "messages[1].toolCalls: call 'c1' has no result",
        ),
        ({"messages": [USER, {"role": "tool", "callId": "c9"}]}, 400, "messages[1].callId"),
        ({"tools": [{"name": "f"}, {"name": "f"}]}, 400, "its own name"),
        ({"tools": [{"name": "f"}], "toolChoice": {"name": "g"}}, 400, "toolChoice: unknown tool"),
        ({"toolChoice": "required"}, 400, "at least one"),
        ({"toolChoice": "any"}, 400, 'toolChoice: should be "auto"'),
        ({"reasoning": "high"}, 400, "reasoning: should be true"),
        ({"reasoning": {"effort": "low", "budgetTokens": 2000}}, 400, "not both"),
        ({"providerOptions": {"claude": {}}}, 400, "providerOptions.claude: should be 'anthropic'"),
    ],
)
def test_bad_input_names_the_field_before_any_provider_is_called(
    gateway, provider, fields, status, complaint
):
    refusal = gateway.refusal(**{"model": "anthropic/m"} | fields)

    assert (refusal[0], provider.requests) == (status, [])
    assert complaint in refusal[2]
