"""Running one completion with no stream around it, as the successor of a lost process."""

import asyncio

from gateway.auth.block_signing import BlockSigner
from gateway.billing.account import BillingContext
from gateway.model.errors import GatewayError
from gateway.model.event_kinds import KINDS
from gateway.model.job import Recovery
from gateway.model.request import Request
from gateway.telemetry.observer import Observer
from gateway.upstream.completion import Completion
from gateway.upstream.routing import Router


def run_completion(config, model, events, checkpoints=(), host=None, cap=None, **fields):
    """Give the events that follow `events`, with the ending. None starts a new answer."""

    async def run():
        router = Router(config.providers, config.models, config.limits, BlockSigner(None))
        request = Request.model_validate({"model": model, "prompt": "Hi", **fields})
        recovery = None if events is None else Recovery("crash", events, checkpoints)
        options = frozenset(KINDS), Observer(), BillingContext(), cap
        job = Completion(request, router.targets(model), *options, host=host, recovery=recovery)
        emitted = []
        try:
            ending = await job.run(emitted.extend)
        except GatewayError as error:
            ending = job.failed(error)
        await router.aclose()
        return [*emitted, ending]

    return asyncio.run(run())
