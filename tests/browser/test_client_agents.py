"""/client.js: resets, approvals, and a stream's state."""

import pytest

from tests.support.provider import Held
from tests.support.wires import Answer, Call

AUDIT = Call("c1", "audit", '{"content":"a b"}')
COUNTED = '{"words":2,"lines":1,"characters":3}'
AGENT = """
[tools.audit]
builtin = "word_count"
needs_approval = true
[agents.auditor]
model = "fake/m"
tools = ["audit"]
"""


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.section("anthropic", "fake", retries=1) + AGENT)


def results_sent(request):
    blocks = request.body["messages"][-1]["content"]
    return {block["tool_use_id"]: block["content"] for block in blocks}


@pytest.mark.parametrize("target", [{"model": "fake/m"}, {"agent": "auditor"}], ids=str)
def test_after_a_reset_the_text_and_partial_inputs_start_again(script, provider, target):
    broken = Answer("Bad", calls=[Call("c1", "note", '{"old":"one#two"}')])
    good = Answer("Good", calls=[Call("c1", "note", '{"new":"three"}')])
    provider.script(Held(broken, "#").cut(), good)

    live_text, text, partial_input = script(
        """
        const tools = [{ name: "note" }];
        const stream = gateway.stream({ ...target, prompt: "Hi", tools, restart: true });
        const { partialInput } = (await collect(stream)).findLast((event) => event.partialInput);
        return [stream.text, (await stream.result).text, partialInput];
        """,
        target=target,
    )

    assert (live_text, text, partial_input) == ("Good", "Good", {"new": "three"})


@pytest.mark.parametrize(
    ("approve", "result"),
    [
        ("async ({ input }) => ((input.content = 'edited'), true)", COUNTED),
        ("() => ({ approved: true })", COUNTED),
        ("() => false", "the user denied this call"),
        ("() => 'no'", "the user denied this call"),
        (
            "() => ({ approved: false, reason: 'Not today.' })",
            "the user denied this call: Not today.",
        ),
        ("() => Promise.reject(new Error('closed'))", "the user denied this call: closed"),
    ],
)
def test_run_asks_for_approval_beside_running_the_pages_tools(script, provider, approve, result):
    provider.script(Answer(calls=[AUDIT, Call("c2", "mine")]), Answer("Noted."))

    ending = script(f"""
        const tools = [{{ name: "mine", run: () => "ran" }}];
        const approve = {approve};
        return gateway.run({{ agent: "auditor", prompt: "Hi", tools }}, {{ approve }}).result;
    """)

    assert results_sent(provider.requests[1]) == {"c1": result, "c2": "ran"}
    assert [m["role"] for m in ending["messages"]] == ["assistant", "tool", "tool", "assistant"]


def test_without_a_callback_the_page_can_approve_by_hand(script, provider):
    provider.script(Answer(calls=[AUDIT]), Answer("Noted."))

    reason, text = script("""
        const messages = [{ role: "user", content: "Hi" }];
        const first = await gateway.run({ agent: "auditor", messages }).result;
        messages.push(...first.messages);
        const approvals = [{ callId: "c1", approved: true }];
        const second = await gateway.run({ agent: "auditor", messages, approvals }).result;
        return [first.finishReason, second.text];
    """)

    assert (reason, text) == ("approval", "Noted.")
    assert results_sent(provider.requests[1]) == {"c1": COUNTED}


def test_the_state_of_a_background_stream(script, gateway, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    request = {"model": "fake/m", "prompt": "Hi", "background": True}
    created = gateway.post("/v1/streams", json=request).json()

    running = script("return gateway.state(url)", **created)
    held.resume()
    *_, done = gateway.replay(created["id"])
    ended = script("return gateway.state(id)", **created)

    assert running == {"id": created["id"], "state": "running"}
    assert ended == {"id": created["id"], "state": "ended", "ending": done}
