"""/client.js: `save` and `resume` carry a stream or a tool loop over a reload at any moment."""

import pytest

from tests.browser.engines import in_both_browsers
from tests.browser.proxy import Late
from tests.support.servers import eventually
from tests.support.wires import Answer, Call

ROUNDS = [
    *(Answer(calls=[Call(f"c{n}", "step", f'{{"n":{n}}}')]) for n in (1, 2, 3)),
    Answer("End"),
]


def results_sent(request):
    blocks = [block for turn in request.body["messages"] for block in turn["content"]]
    return [block["content"] for block in blocks if block["type"] == "tool_result"]


@in_both_browsers
@pytest.mark.parametrize(
    "history",
    [{"prompt": "Hi"}, {"messages": [{"role": "user", "content": "Hi"}]}],
    ids=["prompt", "messages"],
)
def test_a_loop_that_is_reloaded_at_every_step_sends_each_result_once(
    script, page, provider, history
):
    provider.script(*ROUNDS)
    load = """
        const { promise: gone, resolve: leave } = Promise.withResolvers();
        let hasLeft = false;
        const step = ({ n }) => {
            if (!hasLeft) sessionStorage.ran = (sessionStorage.ran ?? "") + n;
            return `f${n}`;
        };
        const tools = [{ name: "step", run: step }];
        const save = (checkpoint) => {
            if (hasLeft || checkpoint === sessionStorage.loop) return;
            sessionStorage.loop = checkpoint;
            hasLeft = true;
            window.fetch = () => new Promise(() => {});
            leave(null);
        };
        const stream = sessionStorage.loop
            ? gateway.resume(sessionStorage.loop, { tools, save })
            : gateway.run({ model: "fake/m", ...history, tools }, { save });
        return Promise.race([gone, stream.result]);
    """

    reloads = 0
    while (result := script(load, history=history)) is None:
        page.reload()
        reloads += 1

    assert reloads > 3 * len(ROUNDS)
    sent = [results_sent(request) for request in provider.requests]
    assert sent == [[], ["f1"], ["f1", "f2"], ["f1", "f2", "f3"]]
    assert script("return sessionStorage.ran") == "123"
    assert [turn["content"] for turn in result["messages"]] == ["", "f1", "", "f2", "", "f3", "End"]
    assert result["usage"] == {"input": 44, "output": 28, "total": 72}


@in_both_browsers
def test_a_reload_before_start_pays_once(script, page, proxy, provider):
    proxy.inject([late := Late()])
    script("gateway.stream(request, { save: (checkpoint) => (sessionStorage.saved = checkpoint) })")
    provider.request()

    page.reload()
    late.release.set()

    assert script("return gateway.resume(sessionStorage.saved).result")["text"] == "Hello there."
    assert len(provider.requests) == 1


def test_a_tool_may_wait_for_longer_than_its_round_is_kept(script, page, serve, proxy, provider):
    forgetful = serve("[streams]\nretention_seconds = 0\n" + provider.section("anthropic", "fake"))
    proxy.upstream = ("127.0.0.1", forgetful.base_url.port)
    provider.script(Answer(calls=[Call("c1", "quick"), Call("c2", "slow")]), Answer("End"))
    stream_id = script("""
        const tools = [
            { name: "quick", run: () => "before" },
            { name: "slow", run: () => new Promise(() => {}) },
        ];
        const save = (checkpoint) => (sessionStorage.saved = checkpoint);
        const stream = gateway.run({ ...request, tools }, { save });
        await next(stream, "tool-result");
        return stream.id;
    """)
    eventually(lambda: forgetful.get(f"/v1/streams/{stream_id}").status_code == 404)

    page.reload()
    result = script("""
        const tomorrow = Date.now() + 86_400_000;
        Date.now = () => tomorrow;
        const tools = ["quick", "slow"].map((name) => ({ name, run: () => "after" }));
        return gateway.resume(sessionStorage.saved, { tools }).result;
    """)

    assert result["text"] == "End"
    assert [results_sent(request) for request in provider.requests] == [[], ["before", "after"]]


@pytest.mark.parametrize("checkpoint", [None, "s_abc", '{"version": 99}'])
def test_anything_but_a_checkpoint_fails_and_starts_nothing(script, proxy, checkpoint):
    error = script("return failure(gateway.resume(checkpoint))", checkpoint=checkpoint)

    assert (error["code"], proxy.methods) == ("client", [])
    assert "the string that `save` was given" in error["message"]


def test_a_save_that_throws_is_reported_and_the_stream_goes_on(script, uncaught):
    text = script("""
        const save = () => { throw new Error("full"); };
        return (await gateway.stream(request, { save }).result).text;
    """)

    assert (text, set(uncaught)) == ("Hello there.", {"full"})
    uncaught.clear()


def test_run_can_attach_to_a_round_with_the_earlier_turns_beside_its_prompt(script, provider):
    provider.script(ROUNDS[0], ROUNDS[1], ROUNDS[3])

    script("""
        const tools = [{ name: "step", run: ({ n }) => `f${n}` }];
        const before = gateway.run({ ...request, tools }, { maxRounds: 2 });
        const messages = (await failure(before)).messages.slice(0, 2);
        await gateway.run({ ...request, messages, tools }, { attach: before.id }).result;
    """)

    assert results_sent(provider.requests[2]) == ["f1", "f2"]
