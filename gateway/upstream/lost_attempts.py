"""The attempts that a completion made in processes that have since been lost.

The ending lists them, but they are not charged again: a process that hands a stream over settles
its own attempt, and one that is killed leaves its reservation behind.
"""

from collections.abc import Sequence

from gateway.billing import token_estimates
from gateway.billing.account import BillingAccount
from gateway.model.errors import Code
from gateway.model.events import Usage
from gateway.model.job import Recovery
from gateway.model.ledger import Ledger, LedgerEntry, failed_attempts
from gateway.model.request import Request
from gateway.providers.parsing.parts import TextPart
from gateway.providers.parsing.usage import BillingDetails
from gateway.upstream.routing import Target
from gateway.util.jsonio import JsonObject


def attempts_checkpoint(ledger: Ledger, target: Target) -> JsonObject:
    """What a successor needs to know of the attempts so far, and of the one that is beginning."""
    return {"attempts": failed_attempts(ledger), "target": [target.provider.name, target.model]}


def lost_attempts(
    recovery: Recovery, request: Request, targets: Sequence[Target], account: BillingAccount | None
) -> Ledger:
    """The earlier owners' ledger. Nobody counted its last attempt, so that is estimated."""
    first = min(targets, key=lambda target: target.is_fallback)  # which needs no checkpoint
    checkpoints = (each for each in reversed(recovery.checkpoints) if "attempts" in each)
    checkpoint = next(checkpoints, attempts_checkpoint([], first))
    ledger = list(map(_entry, checkpoint["attempts"]))
    written = "".join(str(e.get("content") or e.get("delta", "")) for e in recovery.events)
    counted = sum(entry.usage["output"] for entry in ledger if entry.usage)
    output = max(tokens_in(written) - counted, 0)
    counts = (e["usage"]["input"] for e in reversed(recovery.events) if e["type"] == "usage")
    sent = next(counts, 0) or token_estimates.input_tokens(request)
    usage = Usage(input=sent, output=output, total=sent + output, estimated=True)
    provider, model = checkpoint["target"]
    if account and any(target.provider.name == provider for target in targets):  # it may be gone
        usd = account.prices.cost(provider, model, usage, BillingDetails(), None)
        if usd is not None:
            usage["costUsd"] = usd
    return [*ledger, LedgerEntry(provider, model, usage, Code.UNAVAILABLE)]


def tokens_in(text: str) -> int:
    """Estimate the tokens of a model's output."""
    part = TextPart()
    part.text.add(text)
    return token_estimates.output_tokens([part])


def _entry(attempt: JsonObject) -> LedgerEntry:
    usage, code, status = attempt.get("usage"), Code(attempt["code"]), attempt.get("status")
    return LedgerEntry(attempt["provider"], attempt["model"], usage, code, status)
