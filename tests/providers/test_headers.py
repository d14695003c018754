"""The headers that each provider is sent."""

import pytest

from tests.support.provider import PROVIDER_KEY


@pytest.mark.parametrize(
    ("wire", "settings", "header", "prefix"),
    [
        ("anthropic", {}, "x-api-key", ""),
        ("openai-responses", {}, "authorization", "Bearer "),
        ("openai-chat", {"dialect": "azure"}, "api-key", ""),
        ("gemini", {}, "x-goog-api-key", ""),
        ("bedrock", {}, "authorization", "Bearer "),
    ],
)
def test_the_key_goes_in_the_providers_header(serve, provider, wire, settings, header, prefix):
    section = provider.section(wire, **settings) + 'headers = { X-Team = "a" }'

    serve(section).events(model=f"{wire}/m")

    sent = provider.request().headers
    assert (sent[header], sent["x-team"]) == (prefix + PROVIDER_KEY, "a")
