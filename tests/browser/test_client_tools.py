"""/client.js: partly written input, the tool loop and agents."""

import json
import random
from itertools import pairwise

import pytest

from tests.browser.proxy import Reply
from tests.support.provider import Held, Raw
from tests.support.wires import Answer, Call

OSLO, ROME = Call("c1", "weather", '{"city":"Oslo"}'), Call("c2", "weather", '{"city":"Rome"}')
AGENTS = """
[tools.count]
builtin = "word_count"
[agents.helper]
model = "fake/m"
tools = ["count"]
"""


@pytest.fixture
def gateway(serve, provider):
    return serve(provider.section("anthropic", "fake") + AGENTS)


@pytest.fixture
def partial_inputs(script, proxy):
    """For each list of fragments, the input after its last, as JSON."""

    def read(calls):
        events = [
            {"type": "tool-args", "callId": str(number), "name": "f", "delta": fragment}
            for number, fragments in enumerate(calls)
            for fragment in fragments
        ]
        events.append({"type": "done", "message": {"role": "assistant", "content": ""}})
        body = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
        proxy.inject([Reply(200, body, "text/event-stream")])
        inputs = script("""
            const inputs = [];
            const keep = ({ callId, partialInput }) => (inputs[callId] = partialInput);
            await gateway.stream(request).on({ "tool-args": keep }).result;
            return JSON.stringify(inputs);
        """)
        return json.loads(inputs)

    return read


def results_sent(provider, number):
    blocks = provider.requests[number].body["messages"][-1]["content"]
    return [(b["tool_use_id"], b.get("content", ""), b.get("is_error", False)) for b in blocks]


def random_value(rng, depth=0):
    text = "".join(rng.choices('ab "\\/\n\t{}[]:,é🙂\u2028', k=rng.randrange(6)))
    plain = [text, text, rng.randrange(-999, 999), rng.random() * 1e-9, True, False, None]
    children = [random_value(rng, depth + 1) for _ in range(rng.randrange(4) if depth < 3 else 0)]
    return rng.choice([rng.choice(plain), children, {text[:n]: c for n, c in enumerate(children)}])


def test_partial_input_shows_only_what_is_certain(partial_inputs):
    cases = {
        '{"pa': {},
        '{"path": ': {},
        '{"path": "': {"path": ""},
        '{"path": "a\\': {"path": "a"},
        '{"path": "a\\u00': {"path": "a"},
        '{"path": "a\\ud83d': {"path": "a"},
        '{"path": "a\\ud83d\\ude42': {"path": "a🙂"},
        '{"path": "\\ud83d!\\ud83d\\n': {"path": "\ud83d!\ud83d\n"},
        '{"n": 12': {},
        '{"n": 12, "a": [tru': {"n": 12, "a": []},
        '{"a": [1, {"b": [null, "c': {"a": [1, {"b": [None, "c"]}]},
        '{"__proto__": {"admin": true}, "x": "': {"__proto__": {"admin": True}, "x": ""},
        '{"a": "b", "c": oops, "d": "e"}': {"a": "b"},
        '{"a": "b\\q", "c": "d"}': {"a": "b"},
        '{"a": 1} {"b": 2}': {"a": 1},
        '["not an object"]': {},
        "null ": {},
        '"path": "a.txt"}': {},
    }

    whole, by_character = [[text] for text in cases], [list(text) for text in cases]

    assert partial_inputs(whole) == partial_inputs(by_character) == list(cases.values())


def test_partial_input_ends_whole_wherever_it_is_cut(partial_inputs):
    rng = random.Random(1)
    inputs = [{"a": random_value(rng), "b": random_value(rng)} for _ in range(200)]
    calls = []
    for value in inputs:
        text = json.dumps(value, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))
        cuts = [0, *sorted(rng.sample(range(1, len(text)), len(text) // 4)), len(text)]
        calls.append([text[start:end] for start, end in pairwise(cuts)])

    assert partial_inputs(calls) == inputs


def test_no_broken_input_fails_the_stream(partial_inputs):
    rng = random.Random(2)
    pieces = [*'{}[]:,"\\ ', '"a"', '"length"', "1", "null", "x", "\\u", "\\ud83d"]
    calls = [rng.choices(pieces, k=8) for _ in range(500)]

    assert [type(value) for value in partial_inputs(calls)] == [dict] * len(calls)


def test_the_loop_runs_calls_together_and_answers_in_order(script, provider):
    provider.script(Answer("Looking.", "Two cities.", [OSLO, ROME]), Answer("Both mild."))

    result = script("""
        const rome = Promise.withResolvers();
        const run = async (input) => {
            if (input.city === "Oslo") await rome.promise;
            rome.resolve();
            input.changed = true;
            return input.city === "Oslo" ? "mild" : { degrees: 20 };
        };
        const tools = [{ name: "weather", run }];
        const messages = [{ role: "user", content: "Hi" }];
        const stream = gateway.run({ model: "fake/m", messages, tools, toolChoice: "required" });
        messages.length = 0;
        return stream.result;
    """)

    assert results_sent(provider, 1) == [("c1", "mild", False), ("c2", '{"degrees":20}', False)]
    assert ["tool_choice" in request.body for request in provider.requests] == [True, False]
    assert [m["role"] for m in result["messages"]] == ["assistant", "tool", "tool", "assistant"]
    assert result["messages"][0]["toolCalls"][0]["input"] == {"city": "Oslo"}
    assert result["text"] == "Both mild."
    assert result["usage"] == {"input": 22, "output": 14, "total": 36}


def test_a_tools_failure_becomes_an_error_result(script, provider):
    names = ["throws", "rejects", "unknown", "quiet"]
    provider.script(Answer(calls=[Call(name, name) for name in names]), Answer("Sorry."))

    reported = script("""
        const tools = [
            { name: "throws", run() { throw new Error("no disk"); } },
            { name: "rejects", run: () => Promise.reject("no luck") },
            { name: "quiet", run() {} },
        ];
        const events = await collect(gateway.run({ ...request, tools }));
        return events.filter((e) => e.type === "tool-result" && e.isError).map((e) => e.name);
    """)

    assert sorted(reported) == ["rejects", "throws", "unknown"]
    assert results_sent(provider, 1) == [
        ("throws", "no disk", True),
        ("rejects", "no luck", True),
        ("unknown", "this page has no tool named unknown to run", True),
        ("quiet", "", False),
    ]


@pytest.mark.parametrize(("options", "rounds"), [({}, 5), ({"maxRounds": 2}, 2)])
def test_the_loop_is_bounded(script, provider, gateway, options, rounds):
    provider.script(lambda _: Answer(calls=[Call(f"c{len(provider.requests)}", "again")]))

    error, runs = script(
        """
        let runs = 0;
        const tools = [{ name: "again", run: () => ++runs }];
        return [await failure(gateway.run({ ...request, tools }, options)), runs];
        """,
        options=options,
    )

    assert error["code"] == "max_rounds"
    assert f"after {rounds} rounds" in error["message"]
    assert (len(provider.requests), runs) == (rounds, rounds - 1)
    history = [{"role": "user", "content": "Hi"}, *error["messages"]]
    assert gateway.ending(model="fake/m", messages=history)["type"] == "done"


def test_a_turn_that_was_cut_off_runs_no_tool(script, provider):
    provider.script(Answer(calls=[OSLO], hits_limit=True))

    result = script("""
        return gateway.run({ ...request, tools: [{ name: "weather", run: () => "ran" }] }).result;
    """)

    assert result["finishReason"] == "length"
    assert result["messages"][-1]["content"] == "not run: the loop ended first"


def test_a_loop_that_was_read_to_its_end_aborts_no_tools_signal(script, provider):
    provider.script(Answer(calls=[OSLO]), Answer("Mild."))

    aborted = script("""
        let signal;
        const run = (_, context) => void (signal = context.signal);
        await collect(gateway.run({ ...request, tools: [{ name: "weather", run }] }));
        return signal.aborted;
    """)

    assert aborted is False


def test_a_failure_in_a_later_round_keeps_the_earlier_turns(script, provider):
    provider.script(Answer(calls=[OSLO]), Raw(status=500))

    error = script("""
        const tools = [{ name: "weather", run: () => "mild" }];
        return failure(gateway.run({ ...request, tools }));
    """)

    assert error["code"] == "provider_error"
    assert [message["role"] for message in error["messages"]] == ["assistant", "tool"]


def test_an_agent_runs_its_tools_and_the_page_runs_its_own(script, provider):
    count = Call("c0", "count", '{"content":"a b"}')
    provider.script(Answer(calls=[OSLO, count]), Answer("Mild, in two words."))

    result, inputs = script("""
        const inputs = {};
        const tools = [{ name: "weather", run: () => "mild" }];
        const stream = gateway.run({ agent: "helper", prompt: "Hi", tools });
        stream.on({ "agent.tool.streaming": (e) => (inputs[e.name] = e.partialInput) });
        return [await stream.result, inputs];
    """)

    assert inputs == {"weather": {"city": "Oslo"}, "count": {"content": "a b"}}
    assert sorted(results_sent(provider, 1)) == [
        ("c0", '{"words":2,"lines":1,"characters":3}', False),
        ("c1", "mild", False),
    ]
    assert (result["type"], result["text"]) == ("agent.completed", "Mild, in two words.")


def test_an_agents_failure_reaches_the_error_handler(script, provider):
    provider.script(Held(Answer("One two"), "One").cut())

    event = script('return next(gateway.stream({ agent: "helper", prompt: "Hi" }), "error")')

    assert (event["type"], event["code"]) == ("agent.error", "incomplete")


@pytest.mark.parametrize("target", [{"model": "fake/m"}, {"agent": "helper"}], ids=str)
@pytest.mark.parametrize("form", ["{}", "```json\n{}\n```"], ids=["bare", "fenced"])
def test_a_structured_answer_is_given_field_by_field(script, provider, target, form):
    card = {"city": "Old Lisbon", "sights": ["tram", "castle"]}
    held = provider.script(Held(Answer(form.format(json.dumps(card))), "Old"))

    partial = script(
        """
        const responseSchema = { type: "object" };
        window.stream = gateway.stream({ ...target, prompt: "Hi", responseSchema });
        return new Promise((got) =>
            stream.on({ "*": ({ partialObject }) => partialObject?.city && got(partialObject) }));
        """,
        target=target,
    )
    held.resume()

    assert partial == {"city": "Old"}
    whole = "return (await collect(stream)).findLast((e) => e.partialObject).partialObject"
    assert script(whole) == card
