"""/client.js: `save` and `resume` carry a stream or a tool loop over a reload at any moment."""

import pytest

from tests.browser.outages.support import mint, without_spares
from tests.browser.proxy import Late, Reply
from tests.support.provider import Held
from tests.support.servers import eventually
from tests.support.wires import Answer, Call

ROUNDS = [
    *(Answer(calls=[Call(f"c{n}", "step", f'{{"n":{n}}}')]) for n in (1, 2, 3)),
    Answer("End"),
]
SAVING = """
    window.save = (checkpoint) => (sessionStorage.saved = checkpoint);
    const step = ({ n }) => {
        localStorage.ran = (localStorage.ran ?? "") + n;
        return `f${n}`;
    };
    window.tools = [{ name: "step", run: step }];
"""
START = (
    SAVING
    + """
    window.stream = gateway.run({ ...request, tools }, { save });
    await next(stream, "delta");
"""
)
RESUME = SAVING + "window.stream = gateway.resume(sessionStorage.saved, { tools, save });"

# The first payment never returns.
PAYMENT = """
    const save = (checkpoint) => (sessionStorage.saved = checkpoint);
    const { promise: paying, resolve: begin } = Promise.withResolvers();
    const pay = (_, { callId }) => {
        localStorage.ran = (localStorage.ran ?? "") + callId;
        begin();
        return localStorage.ran === callId ? new Promise(() => {}) : "paid";
    };
    const tools = [{ name: "pay", run: pay, idempotent }];
"""
INTERRUPTED = "the tool was interrupted, and its outcome is not known; it was not run again"


def results_sent(request):
    blocks = [block for turn in request.body["messages"] for block in turn["content"]]
    return [block["content"] for block in blocks if block["type"] == "tool_result"]


@pytest.mark.parametrize(
    "history",
    [{"prompt": "Hi"}, {"messages": [{"role": "user", "content": "Hi"}]}],
    ids=["prompt", "messages"],
)
@without_spares
def test_a_loop_that_is_reloaded_at_every_step_sends_each_result_once(
    script, page, provider, history
):
    provider.script(*ROUNDS)
    load = """
        const { promise: gone, resolve: leave } = Promise.withResolvers();
        const never = new Promise(() => {}); // A page that has gone takes no further step.
        let hasLeft = false;
        const step = ({ n }) => {
            if (!hasLeft) sessionStorage.ran = (sessionStorage.ran ?? "") + n;
            return `f${n}`;
        };
        // The page also leaves between the checkpoint that says a tool begins and the tool itself.
        const tools = [{ name: "step", run: step, idempotent: true }];
        const save = (checkpoint) => {
            if (hasLeft) return never;
            if (checkpoint === sessionStorage.loop) return;
            sessionStorage.loop = checkpoint;
            hasLeft = true;
            window.fetch = () => never;
            leave(null);
            return never;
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


def test_a_reload_before_start_pays_once(script, page, proxy, provider):
    proxy.inject([late := Late()])
    script("gateway.stream(request, { save: (checkpoint) => (sessionStorage.saved = checkpoint) })")
    provider.request()

    page.reload()
    late.release.set()

    assert script("return gateway.resume(sessionStorage.saved).result")["text"] == "Hello there."
    assert len(provider.requests) == 1


@without_spares
def test_a_tool_may_wait_for_longer_than_its_round_is_kept(script, page, serve, provider):
    forgetful = serve("[streams]\nretention_seconds = 0\n" + provider.section("anthropic", "fake"))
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
        window.Date.now = () => tomorrow;
        const run = () => "after";
        const tools = ["quick", "slow"].map((name) => ({ name, run, idempotent: true }));
        return gateway.resume(sessionStorage.saved, { tools }).result;
    """)

    assert result["text"] == "End"
    assert [results_sent(request) for request in provider.requests] == [[], ["before", "after"]]


@pytest.mark.parametrize(
    ("idempotent", "runs", "outcome"),
    [(False, "c1", INTERRUPTED), (True, "c1c1", "paid")],
    ids=["by default", "idempotent"],
)
def test_a_tool_that_a_reload_interrupts_runs_again_only_if_it_is_idempotent(
    script, page, provider, idempotent, runs, outcome
):
    provider.script(Answer(calls=[Call("c1", "pay")]), Answer("End"))
    script(
        f"{PAYMENT} gateway.run({{ ...request, tools }}, {{ save }}); await paying",
        idempotent=idempotent,
    )

    page.reload()
    result = script(
        f"{PAYMENT} return gateway.resume(sessionStorage.saved, {{ tools, save }}).result",
        idempotent=idempotent,
    )

    assert (result["text"], script("return localStorage.ran")) == ("End", runs)
    assert [results_sent(request) for request in provider.requests] == [[], [outcome]]
    assert result["messages"][1].get("isError", False) is not idempotent


def test_a_tool_whose_start_could_not_be_saved_does_not_run_again(script, page, provider):
    provider.script(Answer(calls=[Call("c1", "pay")]), Answer("End"))
    script(
        f"""{PAYMENT}
        addEventListener("error", (event) => event.preventDefault());
        const saveUntilFull = (checkpoint) => {{
            if (checkpoint.includes('"started":["c1"]')) throw new Error("full");
            save(checkpoint);
        }};
        gateway.run({{ ...request, tools }}, {{ save: saveUntilFull }});
        await paying;
        """,
        idempotent=False,
    )

    page.reload()
    error = script(
        f"{PAYMENT} return failure(gateway.resume(sessionStorage.saved, {{ tools, save }}))",
        idempotent=False,
    )

    assert (error["code"], script("return localStorage.ran")) == ("superseded", "c1")
    assert error["messages"][-1]["content"] == INTERRUPTED


@pytest.mark.parametrize("checkpoint", [None, "s_abc", '{"version": 99}'])
def test_anything_but_a_checkpoint_fails_and_starts_nothing(script, proxy, checkpoint):
    error = script("return failure(gateway.resume(checkpoint))", checkpoint=checkpoint)

    assert (error["code"], proxy.methods) == ("client", [])
    assert "the string that `save` was given" in error["message"]


def test_a_save_that_throws_is_reported_and_the_stream_goes_on(script):
    text, reported = script("""
        const reported = [];
        addEventListener("error", (event) => {
            event.preventDefault();
            reported.push(event.error.message);
        });
        const save = () => { throw new Error("full"); };
        return [(await gateway.stream(request, { save }).result).text, reported];
    """)

    assert (text, set(reported)) == ("Hello there.", {"full"})


def test_run_can_attach_to_a_round_with_the_earlier_turns_beside_its_prompt(script, provider):
    provider.script(ROUNDS[0], ROUNDS[1], ROUNDS[3])

    script("""
        const tools = [{ name: "step", run: ({ n }) => `f${n}` }];
        const before = gateway.run({ ...request, tools }, { maxRounds: 2 });
        const messages = (await failure(before)).messages.slice(0, 2);
        await gateway.run({ ...request, messages, tools }, { attach: before.id }).result;
    """)

    assert results_sent(provider.requests[2]) == ["f1", "f2"]


def test_a_token_that_fails_after_a_reload_is_asked_for_again(script, page, proxy, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    script(START)
    token, proxy.pages["/api/token"] = proxy.pages["/api/token"], Reply(502)

    page.reload()
    script(RESUME + "await next(stream, 'reconnecting')")
    proxy.pages["/api/token"] = token
    held.resume()

    assert script("return (await stream.result).text") == "One two"
    assert len(provider.requests) == 1


@without_spares
def test_the_next_user_gets_nothing_of_a_checkpoint(script, page, gateway, proxy, provider):
    provider.script(ROUNDS[0], Held(Answer("One two"), "One"))
    script(START)
    proxy.pages["/api/token"] = Reply(body=mint(gateway, "bob").text)

    page.reload()
    at_once, error, types = script(f"""{RESUME}
        const types = [];
        stream.on({{ "*": ({{ type }}) => types.push(type) }});
        return [[...stream.messages], await failure(stream), types];
    """)

    assert (error["code"], error["resumable"], types) == ("forbidden", False, ["error"])
    assert (at_once, error["messages"], error["text"]) == ([], [], "")
    assert len(provider.requests) == 2


def test_two_copies_of_a_run_pay_and_run_tools_once(script, provider):
    held = provider.script(Held(Answer("One", calls=ROUNDS[0].calls), "One"), ROUNDS[3])
    script(START + "window.copy = gateway.resume(sessionStorage.saved, { tools })")
    script("await next(copy, 'delta')")

    held.resume()

    assert script("return (await stream.result).text") == "End"
    assert script("return failure(copy)")["code"] == "superseded"
    assert (script("return localStorage.ran"), len(provider.requests)) == ("1", 2)


def test_a_copy_gives_way_to_one_that_is_still_going(script, provider):
    provider.script(Answer(calls=[Call("c1", "pay")]))

    error = script(
        f"""{PAYMENT}
        gateway.run({{ ...request, tools }}, {{ save }});
        await paying;
        return failure(gateway.resume(sessionStorage.saved, {{ tools }}));
        """,
        idempotent=True,
    )

    assert (error["code"], script("return localStorage.ran")) == ("superseded", "c1")


def test_a_browser_that_is_slow_to_give_the_lock_does_not_end_the_run(script):
    text = script("""
        const { locks } = window.navigator;
        const requestLock = locks.request.bind(locks);
        locks.request = (name, options, hold) =>
            requestLock(name, options, () => new Promise((go) => setTimeout(go, 2500)).then(hold));
        return (await gateway.stream(request, { save() {} }).result).text;
    """)

    assert text == "Hello there."


def test_a_checkpoint_that_a_failed_save_left_behind_repeats_nothing(script, page, provider):
    provider.script(ROUNDS[0], Held(Answer("One two"), "One"))
    script(f"""{SAVING}
        addEventListener("error", (event) => event.preventDefault());
        let saves = 0;
        const saveUntilFull = (checkpoint) => {{
            if (++saves > 3) throw new Error("full");
            save(checkpoint);
        }};
        await next(gateway.run({{ ...request, tools }}, {{ save: saveUntilFull }}), "delta");
    """)

    page.reload()

    assert script(RESUME + "return failure(stream)")["code"] == "superseded"
    assert (script("return localStorage.ran"), len(provider.requests)) == ("1", 2)


def test_a_checkpoint_from_attach_holds_no_credential(script, page, gateway, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    url = gateway.post("/v1/streams", json={"model": "fake/m", "prompt": "Hi"}).json()["url"]
    script(SAVING + "await next(gateway.attach(url, { save }), 'delta')", url=url)

    page.reload()
    held.resume()

    assert url.partition("token=")[2] not in script("return sessionStorage.saved")
    resume = "return gateway.resume(sessionStorage.saved, { attach: url }).result"
    assert script(resume, url=url)["text"] == "One two"


def test_after_a_reload_that_comes_too_late_the_history_has_the_text(script, page, serve, provider):
    provider.script(ROUNDS[0], Held(Answer("One two"), "One"))
    script(START)
    page.reload()
    serve(provider.section("anthropic", "fake"))  # It knows nothing of the stream.

    error = script(RESUME + "return failure(stream)")

    assert error["code"] == "not_found"
    assert [turn["content"] for turn in error["messages"]] == ["", "f1", "One"]
