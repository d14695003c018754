"""A refusal that names a hint is avoided at once, and remembered only for requests like it."""

import pytest

from gateway.model.request import Request
from gateway.providers.profiles.overrides import ProfileOverride
from gateway.providers.profiles.profile import Profile
from gateway.upstream.profile_override_cache import OverrideCache
from tests.support.provider import Raw
from tests.support.wires import Answer


def refusing(needle, message, status=400):
    refusal = Raw({"error": {"message": message}}, status)
    return lambda sent: refusal if needle.encode() in sent.raw else Answer("Hello.")


@pytest.mark.parametrize(
    ("wire", "fields", "needle", "message", "warned"),
    [
        ("anthropic", {"reasoning": True}, "adaptive", "adaptive thinking is not supported", []),
        (
            "anthropic",
            {"maxTokens": 9000},
            "9000",
            "max_tokens: 9000 > 8192, the most",
            ["maxTokens"],
        ),
        ("ollama", {"reasoning": True}, "think", '"m" does not support thinking', ["reasoning"]),
        ("openai-chat", {"topK": 3}, "top_k", "Unrecognized argument: top_k", ["topK"]),
        ("openai-chat", {}, "stream_options", "stream_options: Extra inputs", []),
        (
            "openai-responses",
            {"reasoning": {"effort": "max"}},
            '"max"',
            "Unsupported value: 'max' for reasoning.effort",
            ["reasoning"],
        ),
    ],
)
def test_a_refused_hint_is_adapted_and_remembered(
    serve, provider, wire, fields, needle, message, warned
):
    gateway = serve(provider.section(wire))
    provider.script(refusing(needle, message))

    endings = [gateway.ending(model=f"{wire}/m", **fields) for _ in range(2)]

    assert [ending["type"] for ending in endings] == ["done", "done"]
    assert [warning["field"] for warning in endings[1].get("warnings", [])] == warned
    assert len(provider.requests) == 3
    for field in warned:
        assert gateway.metric("gateway_adaptations_total", provider=wire, field=field) == 2


def test_one_callers_odd_value_changes_nothing_for_others(serve, provider):
    gateway = serve(provider.section("openai-chat"))
    provider.script(refusing("1.9", "temperature must be between 0 and 1"))

    odd = gateway.ending(model="openai-chat/m", temperature=1.9)
    usual = gateway.ending(model="openai-chat/m", temperature=0.5)

    assert (odd["type"], "warnings" in usual) == ("done", False)
    assert provider.requests[-1].body["temperature"] == 0.5


def test_a_refusal_that_cannot_be_avoided_costs_one_request(gateway, provider):
    provider.script(refusing("", "the image could not be read"))

    error = gateway.ending(model="anthropic/m", reasoning=True, seed=1)

    assert (error["code"], len(provider.requests)) == ("invalid_request", 1)
    assert [warning["field"] for warning in error["warnings"]] == ["seed"]


def test_overrides_expire_and_the_oldest_make_room():
    now = 0
    cache, request = OverrideCache(lambda: now), Request(model="p/m", prompt="Hi")
    for model in range(2000):
        cache.store(
            [ProfileOverride(lambda profile: profile.without("top_p"))], request, str(model)
        )

    def remembers(model):
        return cache.applied_to(Profile(), request, model) != Profile()

    assert (remembers("0"), remembers("1999")) == (False, True)
    now = 3600
    assert not remembers("1999")


def test_refused_images_do_not_send_text_to_the_next_target(serve, provider):
    alias = '[models.smart]\ntargets = ["openai-chat/a", "anthropic/b"]\nskip_after_failures = 1'
    gateway = serve(provider.sections() + alias)
    provider.script(refusing("image_url", "No endpoints found that support image input", 404))
    image = {"type": "image", "mediaType": "image/png", "data": "aW1hZ2U="}

    seen = gateway.ending(
        model="smart", prompt=None, messages=[{"role": "user", "content": [image]}]
    )

    assert (seen["model"], gateway.ending(model="smart")["model"]) == ("b", "a")
