"""/client.js: the sources, citations and files of a result, also after Stop and a reload."""

import pytest

from tests.browser.research import PIXEL, call, file, page_at, research, search, text
from tests.support.provider import Held

ALPHA, BETA = page_at("alpha"), page_at("beta")
AGENT = '[agents.scout]\nmodel = "fake/m"\n'
FIRST = [*search("first", ALPHA), file(), text("Early 🙂 claim.", ALPHA)]
SECOND = research(*search("second", ALPHA, BETA), text("🙂 So: "), text("late claim.", BETA))


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.section("anthropic", "fake", retries=1) + AGENT)


def artifacts(result):
    """The titles of its sources, each cited span with its source's title, and its files' data."""
    titles = {source["id"]: source["title"] for source in result["sources"]}
    units = result["text"].encode("utf-16-le")
    spans = [
        (units[2 * each["start"] : 2 * each["end"]].decode("utf-16-le"), titles[each["sourceId"]])
        for each in result["citations"]
    ]
    return [s["title"] for s in result["sources"]], spans, [f["data"] for f in result["files"]]


def test_run_goes_on_after_a_pause_and_gathers_every_round(script, provider):
    provider.script(research(*FIRST, stop_reason="pause_turn"), SECOND)

    result = script("return gateway.run({ ...request, providerTools: ['web_search'] }).result")

    assert artifacts(result) == (["Alpha", "Beta"], [("late claim.", "Beta")], [PIXEL])
    assert result["usage"]["providerToolUses"] == {"web_search": 2}
    paused = provider.requests[1].body["messages"][-1]
    assert (paused["role"], paused["content"][0]) == ("assistant", FIRST[0])


def test_an_agents_citations_index_the_results_text_too(script, provider):
    provider.script(research(*FIRST, stop_reason="pause_turn"), SECOND)

    result = script("return gateway.stream({ agent: 'scout', prompt: 'Hi' }).result")

    assert artifacts(result) == (["Alpha", "Beta"], [("late claim.", "Beta")], [PIXEL])


def test_those_of_an_earlier_round_outlive_a_reload(script, page, provider):
    held = Held(SECOND, "So:")
    provider.script(research(*FIRST, call("look"), stop_reason="tool_use"), held)
    script("""
        const save = (checkpoint) => (sessionStorage.checkpoint = checkpoint);
        const stream = gateway.run({ ...request, tools: [{ name: "look", run() {} }] }, { save });
        await new Promise((got) => stream.on({ delta: (e) => e.content.includes("So") && got() }));
    """)

    page.reload()
    held.resume()
    result = script("return gateway.resume(sessionStorage.checkpoint).result")

    assert artifacts(result) == (["Alpha", "Beta"], [("late claim.", "Beta")], [PIXEL])
    assert len(provider.requests) == 2


@pytest.mark.parametrize("target", [{"model": "fake/m"}, {"agent": "scout"}], ids=str)
@pytest.mark.parametrize("ending", ["finished", "stopped", "stopped offline"])
def test_a_reset_takes_back_what_the_failed_attempt_produced(script, provider, ending, target):
    second = Held(SECOND, "late claim")
    provider.script(Held(research(*FIRST), "Early").cut(), second)
    script(
        """
        window.stream = gateway.stream({ ...target, prompt: "Hi", restart: true });
        await new Promise((got) => stream.on({ "*": (e) => e.start > 0 && got() }));
        """,
        target=target,
    )

    if ending == "stopped offline":
        script("window.fetch = () => new Promise(() => {})")
    if ending != "finished":
        script("stream.stop(); await stream.result")
    second.resume()

    result = script("return stream.result")
    assert artifacts(result) == (["Alpha", "Beta"], [("late claim.", "Beta")], [])


def test_after_stop_the_result_has_only_what_the_page_was_shown(script, provider):
    provider.script(research(text("One"), *FIRST))

    result, types = script("""
        const stream = gateway.stream(request);
        const { parse } = window.JSON; // Stop comes in mid-read, with the rest already on its way
        const stopping = { get type() { stream.stop(); return "provider-tool"; } };
        window.JSON.parse = (text) => (text.includes('"provider-tool"') ? stopping : parse(text));
        return [await stream.result, (await collect(stream)).map(({ type }) => type)];
    """)

    assert (result["text"], artifacts(result)) == ("One", ([], [], []))
    assert not {"source", "citation", "provider-tool", "file"} & set(types)
