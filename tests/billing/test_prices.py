"""Where a cost comes from."""

import subprocess
import sys

import genai_prices
import pytest
from genai_prices.data import providers as vendors

from gateway.billing.genai_prices import listed_price
from tests.support.provider import Raw
from tests.support.wires import aws_frame, chat, sse

OWN = """
[prices."anthropic/*"]
input = 1
output = 2
[prices."anthropic/m"]
input = 10
output = 20
cache_read = 1
cache_write = 12
cache_write_1h = 30
"""


def cached_answer():
    counts = {"input_tokens": 1, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 100}
    end = {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1000}}
    start = {"type": "message_start", "message": {"usage": counts}}
    return Raw(sse(start, {"type": "message_delta", **end}, {"type": "message_stop"}))


@pytest.mark.parametrize(
    ("request_fields", "microdollars"),
    [
        ({"model": "anthropic/m"}, 10 + 10 + 1200 + 20_000),
        ({"model": "anthropic/m", "cache": {"ttlSeconds": 3600}}, 10 + 10 + 3000 + 20_000),
        ({"model": "anthropic/claude-sonnet-4-5"}, 111 + 2000),
        ({"model": "relay/claude-sonnet-4-5"}, 3 + 3 + 375 + 15_000),
    ],
)
def test_the_operators_price_comes_before_the_librarys(
    serve, provider, request_fields, microdollars
):
    gateway = serve(provider.sections() + provider.section("anthropic", "relay") + OWN)
    provider.script(cached_answer())

    assert gateway.ending(**request_fields)["usage"]["costUsd"] == microdollars / 1e6


def test_a_providers_own_figure_comes_first(serve, provider):
    gateway = serve(provider.sections() + '[prices."*"]\ninput = 1\noutput = 1')
    counts = {"prompt_tokens": 5, "completion_tokens": 5, "cost": 0.25}
    provider.script(Raw(sse(chat({"content": "Hi"}, "stop") | {"usage": counts}, "[DONE]")))

    assert gateway.ending(model="openai-chat/m")["usage"]["costUsd"] == 0.25


def test_a_providers_tool_is_priced_by_the_use(serve):
    price = '[prices."sandbox/search"]\ninput = 0\noutput = 0\ntools.web_search = 0.01'
    gateway = serve(price, GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="10000")

    usage = gateway.ending(model="sandbox/search")["usage"]

    assert usage["costUsd"] == 0.01 * usage["providerToolUses"]["web_search"] > 0


@pytest.mark.parametrize("path", ["models/", "publishers/google/models/"])
def test_a_google_model_has_its_price_under_its_longer_names(serve, provider, path):
    gateway = serve(provider.sections() + "[prices]")

    short, long = (gateway.ending(model=f"gemini/{p}gemini-2.5-flash") for p in ("", path))

    assert long["usage"]["costUsd"] == short["usage"]["costUsd"] > 0


def test_an_unknown_price_is_left_out_and_the_sandbox_is_free(serve, provider):
    sandbox = '[providers.sandbox]\ntype = "sandbox"\ntokens_per_second = 10000\n'
    gateway = serve(provider.sections() + sandbox + "[prices]")

    assert "costUsd" not in gateway.ending(model="openai-chat/m")["usage"]
    assert gateway.ending(model="sandbox/demo")["usage"]["costUsd"] == 0


@pytest.mark.parametrize("tokens", [10_000, 900_000])
@pytest.mark.parametrize(
    ("vendor_id", "url"),
    [
        ("anthropic", "https://api.anthropic.com"),
        ("openai", "https://api.openai.com/v1"),
        ("google", "https://generativelanguage.googleapis.com"),
        ("aws", "https://bedrock-runtime.us-east-1.amazonaws.com"),
        ("x-ai", "https://api.x.ai/v1"),
    ],
)
def test_our_sum_is_the_librarys_for_every_model(vendor_id, url, tokens):
    ours = {"input": tokens, "output": 700, "cachedTokens": 3000, "cacheWriteTokens": 500}
    ours["providerToolUses"] = {"web_search": 2}
    theirs = genai_prices.Usage(
        input_tokens=tokens,
        output_tokens=700,
        cache_read_tokens=3000,
        cache_write_tokens=500,
        web_searches=2,
    )
    models = next(vendor.models for vendor in vendors if vendor.id == vendor_id)
    prices = {m.id: price for m in models if (price := listed_price("ollama", url, m.id, tokens))}

    assert len(prices) > 10
    for model, price in prices.items():
        expected = genai_prices.calc_price(theirs, model, provider_id=vendor_id).total_price
        by_the_query = price._replace(bills_one_search=False)  # the library counts prompts there
        assert by_the_query.cost(ours) == pytest.approx(float(expected), abs=1e-9), model


def claude_usage(**counts):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 1000} | counts}}
    end = {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 100} | counts}
    return Raw(sse(start, {"type": "message_delta", **end}, {"type": "message_stop"}))


def chat_usage(**fields):
    counts = {"prompt_tokens": 1000, "completion_tokens": 100}
    return Raw(sse(chat({"content": "Hi"}, "stop") | {"usage": counts} | fields, "[DONE]"))


def responses_usage(**fields):
    counts = {"input_tokens": 1000, "output_tokens": 100}
    response = {"status": "completed", "output": [], "usage": counts} | fields
    return Raw(sse({"type": "response.completed", "response": response}))


def gemini_usage(queries=(), **counts):
    candidate = {"content": {"parts": [{"text": "Hi"}]}, "finishReason": "STOP"}
    candidate |= {"groundingMetadata": {"webSearchQueries": list(queries)}} if queries else {}
    counts = {"promptTokenCount": 1000, "candidatesTokenCount": 100} | counts
    return Raw(sse({"candidates": [candidate], "usageMetadata": counts}))


def bedrock_usage(**metadata):
    metadata["usage"] = {"inputTokens": 1000, "outputTokens": 100}
    return Raw(
        aws_frame("messageStop", {"stopReason": "end_turn"}) + aws_frame("metadata", metadata)
    )


STEP = {"input_tokens": 10_000, "output_tokens": 1000}
ADVISOR = {"type": "advisor_message", "model": "claude-opus-4-8", **STEP}
SPLIT = {"ephemeral_5m_input_tokens": 900, "ephemeral_1h_input_tokens": 100}
PICTURE = [{"modality": "IMAGE", "tokenCount": 90}]
REPORTED = {
    "fast mode": ("anthropic/claude-opus-4-8", claude_usage(speed="fast"), 2 * 7500),
    "unlisted fast mode": ("anthropic/claude-opus-4-6", claude_usage(speed="fast"), 6 * 7500),
    "priority": ("openai-chat/gpt-5.4", chat_usage(service_tier="priority"), 2 * 4000),
    "flex": ("openai-chat/gpt-5.4", chat_usage(service_tier="flex"), 4000 / 2),
    "Bedrock's priority": (
        "bedrock/global.anthropic.claude-sonnet-4-5-20250929-v1:0",
        bedrock_usage(serviceTier={"type": "priority"}),
        1.75 * 4500,
    ),
    "Claude's priority": ("anthropic/claude-opus-4-8", claude_usage(service_tier="priority"), 7500),
    "Vertex's priority": (
        "gemini/gemini-2.5-flash",
        gemini_usage(trafficType="ON_DEMAND_PRIORITY"),
        990,
    ),
    "unlisted flex": ("gemini/gemini-2.5-flash", gemini_usage(trafficType="ON_DEMAND_FLEX"), 275),
    "the list's tier on an own price": ("own/gpt-5.4", chat_usage(service_tier="flex"), 1100 / 2),
    "an own tier": ("own/gpt-5.4", chat_usage(service_tier="priority"), 3 * 1100),
    "a compaction": (
        "anthropic/claude-sonnet-4-5",
        claude_usage(iterations=[{"type": "compaction", **STEP}]),
        4500 + 45_000,
    ),
    "the advisor": ("anthropic/claude-sonnet-4-5", claude_usage(iterations=[ADVISOR]), 79_500),
    "two cache lifetimes": (
        "anthropic/claude-sonnet-4-5",
        claude_usage(cache_creation_input_tokens=1000, cache_creation=SPLIT),
        4500 + 900 * 3.75 + 100 * 6,
    ),
    "a picture": (
        "gemini/gemini-3-pro-image-preview",
        gemini_usage(candidatesTokensDetails=PICTURE),
        2000 + 10 * 12 + 90 * 120,
    ),
    "the image tool": (
        "openai-responses/gpt-5.4",
        responses_usage(tool_usage={"image_gen": {"input_tokens": 10, "output_tokens": 1000}}),
        4000 + 10 * 5 + 1000 * 40,
    ),
    "one prompt's searches": ("gemini/gemini-2.5-flash", gemini_usage("abc"), 550 + 35_000),
    "a deployment's profile": ("azure/gpt-4o", responses_usage(), 4000),
    "the model that answered": ("openai-chat/gpt-4o", chat_usage(model="gpt-5.4"), 4000),
    "a self-hosted model": ("openai-chat/gpt-oss-120b", chat_usage(), None),
}


def test_an_answer_costs_what_its_provider_says_that_it_did(serve, provider):
    azure = provider.section("openai-responses", "azure") + 'profiles = { "gpt-4o" = "gpt-5.4" }\n'
    own = '[prices."own/*"]\ninput = 1\noutput = 1\ntiers.priority = 3'
    gateway = serve(provider.sections() + azure + provider.section("openai-chat", "own") + own)
    costs = {}

    for case, (model, reply, _) in REPORTED.items():
        provider.script(reply)
        costs[case] = gateway.ending(model=model)["usage"].get("costUsd")

    assert costs == {case: micros and micros / 1e6 for case, (*_, micros) in REPORTED.items()}


VERTEX = "https://us-central1-aiplatform.googleapis.com/v1/projects/p/endpoints/openapi"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"
SONNET = "anthropic.claude-sonnet-4-5-20250929-v1:0"


@pytest.mark.parametrize(
    ("wire", "url", "prefix", "model"),
    [
        ("openai-chat", VERTEX, "google/", "gemini-2.5-flash"),
        ("bedrock", BEDROCK, "arn:aws:bedrock:us-east-1::foundation-model/", SONNET),
        ("bedrock", BEDROCK, "arn:aws:bedrock:us-east-1:1:inference-profile/", f"us.{SONNET}"),
    ],
)
def test_a_clouds_longer_name_has_the_models_price(wire, url, prefix, model):
    price = listed_price(wire, url, model, 1)

    assert price
    assert listed_price(wire, url, prefix + model, 1) == price


@pytest.mark.slow
def test_a_gateway_that_counts_no_cost_does_not_load_the_library():
    script = """
import asyncio, sys
from gateway.cli import load_config
from gateway.service.service import Service
async def run():
    async with Service(load_config(None, {})).running():
        print(sorted({"genai_prices"} & sys.modules.keys()))
asyncio.run(run())
"""

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
