"""/client.js: the checkpoints that an earlier release saved still open."""

import json
from pathlib import Path

import pytest

SAMPLE = Path(__file__).parents[1] / "compatibility" / "samples" / "client-checkpoints.json"
RESUME = """
    let runs = 0;
    const tools = [{ name: "page_address", run: () => (runs++, "here"), idempotent }];
    const outcome = await gateway.resume(checkpoint, { tools }).result.catch((error) => error);
    return [outcome.code ?? outcome.finishReason, outcome.messages, runs];
"""


@pytest.mark.parametrize("idempotent", [True, False])
def test_each_checkpoint_of_a_tool_loop_opens_with_its_turns(script, serve, proxy, idempotent):
    sandbox = serve(GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="1000")
    proxy.upstream = ("127.0.0.1", sandbox.base_url.port)
    script("const tomorrow = Date.now() + 86_400_000; Date.now = () => tomorrow")
    outcomes = []

    for checkpoint in json.loads(SAMPLE.read_text()):
        script("localStorage.clear()")
        outcome, messages, runs = script(RESUME, checkpoint=checkpoint, idempotent=idempotent)
        saved = json.loads(checkpoint)["messages"]
        assert messages[: len(saved)] == saved
        outcomes.append((outcome, runs))

    # A round that was under way is long forgotten, and is not paid for again.
    under_way = [("not_found", 0)] * 2
    in_the_tool = ("stop", 1 if idempotent else 0)
    assert outcomes == [("stop", 1), *under_way, in_the_tool, ("stop", 0), ("stop", 0), *under_way]
