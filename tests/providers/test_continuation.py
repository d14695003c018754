"""How each host is asked to go on from a text, and which output limit it is told."""

import pytest

from gateway.model.errors import GatewayError
from gateway.model.request import Request, parse
from tests.support.wires import WIRES


def drafted(provider, model, prefill="", **fields):
    request = parse(Request, {"model": "p/m", "prompt": "Hi"} | fields)
    draft = provider.draft(request, model, provider.profile(model), prefill)
    return draft, provider.body(draft)


@pytest.mark.parametrize(
    ("base_url", "dialect", "in_message", "in_body"),
    [
        (
            "https://api.deepseek.com/beta",
            None,
            {"prefix": True},
            {"thinking": {"type": "disabled"}},
        ),
        ("https://api.mistral.ai/v1", None, {"prefix": True}, {}),
        ("https://api.moonshot.ai/v1", None, {"partial": True}, {}),
        ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", None, {"partial": True}, {}),
        (
            "http://a.example/v1",
            "vllm",
            {},
            {"continue_final_message": True, "add_generation_prompt": False},
        ),
        ("http://a.example/v1", None, {}, {}),
    ],
)
def test_a_prefill_has_its_hosts_fields(adapter, base_url, dialect, in_message, in_body):
    provider = adapter("openai-chat", base_url=base_url, **{"dialect": dialect} if dialect else {})

    _, body = drafted(provider, "m", "It leaves ")

    assert body["messages"][-1].items() >= ({"content": "It leaves "} | in_message).items()
    assert body.items() >= in_body.items()


@pytest.mark.parametrize(
    ("wire", "model", "settings"),
    [
        ("anthropic", "claude-sonnet-4-6", {}),
        ("openai-responses", "gpt-5.5", {}),
        ("openai-chat", "gpt-5.5", {}),
        ("openai-chat", "deepseek-chat", {"base_url": "https://api.deepseek.com"}),
    ],
)
def test_a_model_that_cannot_go_on_is_not_asked(adapter, wire, model, settings):
    with pytest.raises(GatewayError, match="cannot go on"):
        drafted(adapter(wire, **settings), model, "It leaves")


def test_a_prefill_follows_the_clients_own(adapter):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "It "}]

    draft, body = drafted(
        adapter("anthropic"), "claude-haiku-4-5", " leaves ", prompt=None, messages=messages
    )

    assert draft.prefill == " leaves"
    assert body["messages"][-1]["content"] == [{"type": "text", "text": "It leaves"}]


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("asked", [None, 1, 4321, 999_999])
def test_the_drafts_output_limit_is_the_one_that_is_sent(adapter, wire, asked):
    draft, body = drafted(adapter(wire), "claude-haiku-4-5", maxTokens=asked)

    groups = body, *(value for value in body.values() if isinstance(value, dict))
    sent = [v for group in groups for k, v in group.items() if "max" in k or k == "num_predict"]
    assert sent == ([draft.output_limit] if draft.output_limit else [])
    assert draft.output_limit or asked is None


@pytest.mark.parametrize(
    ("wire", "newest", "newer"),
    [
        ("anthropic", "claude-opus-5-5", "claude-opus-5-6 claude-opus-6 claude-opus-7-1"),
        ("anthropic", "claude-sonnet-5-5", "claude-sonnet-5-6 claude-sonnet-6"),
        ("bedrock", "us.anthropic.claude-opus-5-5", "us.anthropic.claude-opus-5-6"),
        ("openai-responses", "gpt-6-astra", "gpt-6.3-astra gpt-7"),
        ("gemini", "gemini-3.8-flash", "gemini-5-pro"),
    ],
)
def test_a_newer_model_inherits_from_the_newest_of_its_family(adapter, wire, newest, newer):
    provider = adapter(wire)

    assert {provider.profile(model) for model in newer.split()} == {provider.profile(newest)}
