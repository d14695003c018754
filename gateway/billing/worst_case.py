"""The most that a request can cost, which is what an attempt under a budget reserves.

An output limit bounds what a model writes. What it reads has to be worked out: the request itself,
documents that the provider fetches, and the results of the provider's own tools. Providers take no
limit on those results, so they are reserved at about twice their usual size.
"""

import re
from collections.abc import Iterator

from gateway.billing import token_estimates
from gateway.billing.budgets import CostEstimate
from gateway.billing.price import MILLION, Price
from gateway.billing.price_list import Prices
from gateway.model.errors import Code, refused
from gateway.providers.adapt.draft import Draft
from gateway.util import jsonio

# For a model whose own limits are not known.
USUAL_CONTEXT_TOKENS = 200_000
_USUAL_OUTPUT_LIMIT = 32_000
_NO_OUTPUT_LIMIT = 10**9

_USUAL_TOOL_USES = 10
_MOST_IMAGE_USD = 0.25  # gpt-image-1's largest picture of high quality
_RESULT_TOKENS = {"web_search": 15_000, "web_fetch": 50_000}
_OTHER_RESULT_TOKENS = 5000
_CLAUDE_TOOL_STEPS = 10  # after which it pauses its turn
_GEMINI_RESPONSE_TOKENS = 65_536  # after which it must be sent the request again

# A request can ask for these in several ways, which all end up in its body. A tool's schema or
# input may use the same words, so the patterns only say whether the body is worth parsing.
_CACHE_MARKERS = b'"cache_control"', b'"cachePoint"'
_HOUR_MARKER = b'"ttl":"1h"'
_DEAR_TIERS = "fast", "ultrafast", "priority"
_MAY_NAME_A_TIER = re.compile(rb'":"(?:fast|ultrafast|priority)"', re.I)
_STORED_INPUT_FIELDS = "cachedContent", "previous_response_id"


def estimate_cost(
    prices: Prices, provider: str, draft: Draft, body: bytes, likely_input: int
) -> CostEstimate:
    """Bound the cost of sending `body`. Raises `forbidden` if its model has no price."""
    window = prices.context_window(provider, draft.model)
    limit = draft.output_limit or draft.profile.max_output_tokens
    output_tokens = limit or window or _NO_OUTPUT_LIMIT
    prompt = window = max(window or USUAL_CONTEXT_TOKENS, likely_input)
    if not has_fetched_input(draft, body):
        own = token_estimates.most_input_tokens(draft.request, likely_input, len(body))
        prompt = min(own, max(window, 2 * likely_input))
    is_claude = prices.is_of_family(provider, draft.model, "claude")
    most_input = _with_tool_results(draft, prompt, window, is_claude=is_claude)

    price = prices.of(provider, draft.model, most_input, tier_asked_for(body))
    if price is None:
        name = f"{provider}/{draft.model}"[:200]
        advice = "set one in [prices], or name the model behind it in the provider's `profiles`"
        reason = f"{name} has no price, which a budget needs; {advice}"
        raise refused(Code.FORBIDDEN, "model", reason)
    input_token_usd = _dearest_input_rate(price, draft, body) / MILLION
    output_token_usd = max(price.output, price.image_output or 0) / MILLION
    is_gemini = prices.is_of_family(provider, draft.model, "gemini")
    if is_gemini and output_tokens > _GEMINI_RESPONSE_TOKENS:
        # Each further response pays for the input again, so a lower limit saves that too.
        output_token_usd += most_input * input_token_usd / _GEMINI_RESPONSE_TOKENS
    return CostEstimate(
        model=f"{provider}/{draft.model}",
        input_usd=price.request + most_input * input_token_usd + _tool_fees(price, draft),
        output_token_usd=output_token_usd,
        output_tokens=output_tokens,
        default_limit=None if draft.request.max_tokens else limit or _USUAL_OUTPUT_LIMIT,
    )


def has_fetched_input(draft: Draft, body: bytes) -> bool:
    """Whether the provider reads a document that is not in the request."""
    media = token_estimates.media_in(draft.request)
    if any(part.data is None and not part.is_image for part in media):
        return True
    if not any(f'"{name}":"'.encode() in body for name in ("file_id", *_STORED_INPUT_FIELDS)):
        return False
    fields = jsonio.loads(body)
    return any(map(fields.get, _STORED_INPUT_FIELDS)) or any(_stored_documents(fields))


def tier_asked_for(body: bytes) -> str | None:
    """Name the dearer service tier or speed that a request asks for, if any."""
    if not _MAY_NAME_A_TIER.search(body):
        return None
    fields = jsonio.loads(body)
    for name in "speed", "service_tier", "serviceTier":
        match fields.get(name):
            case str(tier) | {"type": str(tier)} if tier.lower() in _DEAR_TIERS:
                return tier.lower()
    return None


def asks_for_hour_cache(body: bytes) -> bool:
    return _HOUR_MARKER in body


def _stored_documents(node: object) -> Iterator[str]:
    """Yield the ids of the provider's stored files that a body has it read as documents."""
    match node:
        case (
            {"type": "document", "source": {"file_id": str(file_id)}}
            | {"type": "input_file", "file_id": str(file_id)}
            | {"type": "file", "file": {"file_id": str(file_id)}}
        ):
            yield file_id
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from _stored_documents(child)


def _with_tool_results(draft: Draft, prompt: int, window: int, *, is_claude: bool) -> int:
    """Return the input tokens for a prompt, with what the provider's own tools add to it."""
    tools: list[tuple[str, int]] = [
        (tool.type, tool.max_uses or _USUAL_TOOL_USES) for tool in draft.request.provider_tools
    ]
    if draft.passthrough and draft.passthrough.other_fields.get("mcp_servers"):
        tools.append(("mcp", _USUAL_TOOL_USES))
    if not tools:
        return prompt
    window = max(window, prompt)
    read_once = min(prompt + USUAL_CONTEXT_TOKENS, window)
    if not is_claude:
        return read_once
    # Claude bills the whole conversation again after each step: ten searches have cost 404,500.
    steps = min(sum(uses for _, uses in tools), _CLAUDE_TOOL_STEPS)
    growth = max(_RESULT_TOKENS.get(tool, _OTHER_RESULT_TOKENS) for tool, _ in tools)
    return max(read_once, sum(min(prompt + n * growth, window) for n in range(steps + 1)))


def _dearest_input_rate(price: Price, draft: Draft, body: bytes) -> float:
    rates = [price.input, price.audio_input]
    if draft.profile.cache == "automatic" or any(marker in body for marker in _CACHE_MARKERS):
        rates.append(price.cache_write)
    if asks_for_hour_cache(body):
        rates.append(price.cache_write_1h)
    return max(rate or 0 for rate in rates)


def _tool_fees(price: Price, draft: Draft) -> float:
    per_use = {"image_generation": _MOST_IMAGE_USD if price.output else 0, **price.tools}
    return sum(
        per_use.get(tool.type, 0) * (tool.max_uses or _USUAL_TOOL_USES)
        for tool in draft.request.provider_tools
    )
