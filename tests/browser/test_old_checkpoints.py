"""/client.js: the checkpoints that an earlier release saved still open."""

import json
from pathlib import Path

SAMPLE = Path(__file__).parents[1] / "compatibility" / "samples" / "client-checkpoints.json"
RESUME = """
    let runs = 0;
    const tools = [{ name: "page_address", run: () => (runs++, "here") }];
    const outcome = await gateway.resume(checkpoint, { tools }).result.catch((error) => error);
    return [outcome.code ?? outcome.finishReason, outcome.messages, runs];
"""


def test_each_checkpoint_of_a_tool_loop_opens_with_its_turns(script, serve, proxy):
    sandbox = serve(GATEWAY__PROVIDERS__SANDBOX__TOKENS_PER_SECOND="1000")
    proxy.upstream = ("127.0.0.1", sandbox.base_url.port)
    script("const tomorrow = Date.now() + 86_400_000; Date.now = () => tomorrow")
    outcomes = []

    for checkpoint in json.loads(SAMPLE.read_text()):
        script("localStorage.clear()")
        outcome, messages, runs = script(RESUME, checkpoint=checkpoint)
        saved = json.loads(checkpoint)["messages"]
        assert messages[: len(saved)] == saved
        outcomes.append((outcome, runs))

    # A round that was under way is long forgotten, and is not paid for again.
    under_way = [("not_found", 0)] * 2
    assert outcomes == [("stop", 1), *under_way, ("stop", 1), ("stop", 0), ("stop", 0), *under_way]
