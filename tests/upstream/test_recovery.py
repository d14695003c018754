"""An answer goes on after its provider breaks off, or its process is lost."""

import json
from dataclasses import replace
from functools import partial

import anthropic
import pytest

from gateway.config.loading import load_config
from gateway.model.job import Host
from tests.support.client import of_type, text_of
from tests.support.provider import PROVIDER_KEY, Continuing, Cut, Held, Raw, continued
from tests.support.wires import WIRES, Answer, Call, render
from tests.upstream.support import run_completion

TEXT = "One 🦊 ran.  It ran far, and it ran far, and it ran far.\n\nThe end."
STORY = Answer(TEXT)
EVERYTHING = Answer(TEXT, "Let me think.", [Call("call_1", "weather", '{"city": "Oslo"}')])
TOOLS = [{"name": "weather"}]
PREFILLED, ASKED = "anthropic/claude-haiku-4-5", "anthropic/claude-opus-4-6"
OVERLOADED = Raw({"error": {"message": "busy"}}, 529)


@pytest.fixture
def gateway(serve, provider):
    alias = '[models.pair]\ntargets = ["once/m", "gemini/gemini-3.6-pro"]\n'
    sections = provider.sections(retries=2, max_retry_wait_seconds=0.001)
    return serve(sections + provider.section("ollama", "once") + alias)


@pytest.fixture
def take_over(provider, write_config):
    """`take_over(model, events)` runs a completion as the successor of one that sent `events`."""
    alias = '[models.pair]\ntargets = ["ollama/a", "gemini/b"]\n'
    config = load_config(write_config(provider.sections() + alias), {"PROVIDER_KEY": PROVIDER_KEY})

    return partial(run_completion, config)


def deltas(text):
    return [{"type": "delta", "content": text}]


def cut_after(word):
    return Held(STORY, word).cut()


def assert_whole(events, answer):
    *events, done = events
    assert done["type"] == "done", done
    assert text_of(events) == done["message"]["content"] == answer.text
    calls = of_type("tool-call", events)
    assert [call["input"] for call in calls] == [json.loads(c.arguments) for c in answer.calls]
    for call in calls:  # a withdrawn call's id is not used again
        pieces = [e["delta"] for e in of_type("tool-args", events) if e["callId"] == call["id"]]
        assert not pieces or json.loads("".join(pieces)) == call["input"]


@pytest.mark.parametrize("model", [PREFILLED, ASKED, *(f"{wire}/m" for wire in WIRES[1:])])
def test_a_provider_may_break_off_at_any_frame(gateway, provider, model):
    for frames in range(len(render(model.partition("/")[0], EVERYTHING))):
        provider.script(Cut(EVERYTHING, frames), Continuing(EVERYTHING))

        events = gateway.events(model=model, tools=TOOLS, recover=True)

        assert_whole(events, EVERYTHING)
        assert not of_type("reset", events)
        assert len(events[-1].get("attempts", ())) <= 1


@pytest.mark.parametrize("model", [PREFILLED, ASKED, *(f"{wire}/m" for wire in WIRES[1:])])
def test_a_process_may_be_lost_after_any_event(take_over, provider, model):
    provider.script(Continuing(EVERYTHING))
    *log, _ = take_over(model, None, tools=TOOLS)

    for length in range(len(log) + 1):
        events = take_over(model, log[:length], tools=TOOLS)

        assert_whole(log[:length] + events, EVERYTHING)
        if length < len(log):
            assert of_type("recovered", events) == [{"type": "recovered", "cause": "crash"}]
            assert [each["code"] for each in events[-1]["attempts"]] == ["unavailable"]


@pytest.mark.parametrize("model", [PREFILLED, ASKED, "ollama/m"])
def test_a_text_may_be_cut_at_any_character(take_over, provider, model):
    provider.script(Continuing(STORY))

    for length in range(1, len(TEXT) + 1):
        log = deltas(TEXT[:length])
        assert_whole(log + take_over(model, log), STORY)
    assert len(provider.requests) == len(TEXT)


def test_whole_calls_are_never_asked_for_again(take_over, provider):
    call = {"id": "call_1", "name": "weather", "input": {}}

    (done,) = take_over(ASKED, [*deltas("Wait."), {"type": "tool-call", **call}], tools=TOOLS)

    assert done["message"] == {"role": "assistant", "content": "Wait.", "toolCalls": [call]}
    assert (done["finishReason"], provider.requests) == ("tool_calls", [])


def test_a_prefill_has_no_last_space_no_thinking_and_a_lower_limit(take_over, provider):
    provider.script(Answer(" and on."))

    events = take_over(PREFILLED, deltas("On and on " * 100), reasoning=True, maxTokens=2000)

    body = provider.requests[0].body
    assert body["messages"][-1]["content"][0]["text"] == ("On and on " * 100).rstrip()
    assert body["thinking"] == {"type": "disabled"}
    assert 1700 < body["max_tokens"] < 1900
    assert text_of(events) == "and on."


@pytest.mark.parametrize("model", [PREFILLED, ASKED, "ollama/m"])
def test_an_echo_of_the_whole_text_is_trimmed(take_over, provider, model):
    provider.script(STORY)
    log = deltas(TEXT[:40])

    assert_whole(log + take_over(model, log), STORY)


@pytest.mark.parametrize(
    "reply",
    [
        Answer("Sure! " + TEXT[20:]),
        Answer(TEXT[50:]),  # too little is repeated
        Answer(TEXT[:30] + " but then it stopped, for good and all."),
        Answer(reasoning="Hm.", calls=[Call("call_1", "weather")]),
        Answer(),
        Raw({"error": {"message": "roles must alternate"}}, 400),
    ],
)
def test_nothing_is_sent_of_an_attempt_that_does_not_join(take_over, provider, reply):
    provider.script(reply)

    events = take_over(ASKED, deltas(TEXT[:55]), tools=TOOLS)

    *others, error = (event for event in events if event["type"] != "usage")
    assert (others, error["code"], error["retryable"]) == ([], "unavailable", True)
    assert len(error["attempts"]) == 4


def test_a_server_that_ignores_a_prefill_is_asked_to_repeat(gateway, provider):
    provider.script(cut_after("far"), Answer("Once upon a time."), Continuing(STORY))

    events = gateway.events(model="ollama/m", recover=True)

    assert_whole(events, STORY)
    roles = [request.body["messages"][-1]["role"] for request in provider.requests]
    assert roles == ["user", "assistant", "user"]


def test_a_word_that_has_ended_is_not_lengthened(take_over, provider):
    provider.script(Answer("es ran."), Continuing(Answer("The fox ran.")))

    assert text_of(take_over(PREFILLED, deltas("The fox "))) == "ran."


def test_thinking_about_how_to_go_on_is_not_shown(gateway, provider):
    provider.script(cut_after("far"), Continuing(replace(STORY, reasoning="I was cut off.")))

    events = gateway.events(model=ASKED, recover=True)

    assert_whole(events, STORY)
    assert not of_type("reasoning", events)


def test_the_next_target_goes_on_and_the_ending_lists_the_attempts(gateway, provider):
    provider.script(cut_after("far"), Continuing(STORY))

    events = gateway.events(model="pair", recover=True)

    assert_whole(events, STORY)
    assert of_type("recovered", events) == [{"type": "recovered", "cause": "provider"}]
    assert events[-1]["provider"] == "gemini"
    assert events[-1]["attempts"] == [{"provider": "once", "model": "m", "code": "incomplete"}]
    assert gateway.metric("gateway_recoveries_total", cause="provider", result="continued") == 1


def test_an_answer_may_break_off_twice(gateway, provider):
    def cut_again(request):
        return Held(continued(STORY, request), "The").cut()

    provider.script(cut_after("ran."), cut_again, Continuing(STORY))

    events = gateway.events(model=PREFILLED, recover=True)

    assert_whole(events, STORY)
    assert len(of_type("recovered", events)) == 2
    assert events[-1]["totalUsage"]["input"] == 33


def test_the_break_is_the_error_if_nothing_goes_on(gateway, provider):
    provider.script(cut_after("far"), OVERLOADED)

    error = gateway.ending(model=ASKED, recover=True)

    assert [each["code"] for each in error["attempts"]] == ["incomplete", *["overloaded"] * 2]
    assert error["code"] == "incomplete"
    assert gateway.metric("gateway_recoveries_total", result="failed") == 1


def test_with_restart_going_on_is_tried_first(gateway, provider):
    provider.script(cut_after("far"), Answer("Something else."))

    events = gateway.events(model=ASKED, recover=True, restart=True)

    (reset,) = of_type("reset", events)
    assert text_of(events[events.index(reset) :]) == events[-1]["message"]["content"]
    assert [len(request.body["messages"]) for request in provider.requests] == [1, 3, 3, 3, 1]
    assert gateway.metric("gateway_recoveries_total", result="restarted") == 1


def test_json_under_a_schema_is_restarted_or_fails(take_over, provider):
    provider.script(Answer('{"a": 1}'))
    log, schema = deltas('{"a"'), {"type": "object"}

    (error,) = take_over(ASKED, log, responseSchema=schema)
    reset, *_, done = take_over(ASKED, log, responseSchema=schema, restart=True)

    assert (error["code"], reset["type"], done["object"]) == ("unavailable", "reset", {"a": 1})
    assert len(provider.requests) == 1


def test_stop_during_a_recovery_keeps_the_text(gateway, provider):
    provider.script(cut_after("far"), Held(STORY, ""))

    with gateway.start(model=ASKED, recover=True) as stream:
        provider.request(1)
        gateway.delete(f"/v1/streams/{stream.id}")
        *events, done = stream.finish()

    assert done["finishReason"] == "cancelled"
    assert done["message"]["content"] == text_of(events) == "One 🦊 ran.  It ran far,"


def test_sources_are_kept_and_a_running_tool_is_failed(take_over, provider):
    provider.script(Continuing(STORY))
    source = {"id": "src_1", "url": "https://example.com"}
    search = {"type": "provider-tool", "id": "t1", "name": "web_search", "status": "running"}

    events = take_over(ASKED, [{"type": "source", **source}, *deltas("One"), search])

    assert [tool["status"] for tool in of_type("provider-tool", events)] == ["failed"]
    assert events[-1]["sources"] == [source]


def test_a_successor_lists_the_attempts_of_every_owner(take_over, provider):
    provider.script(OVERLOADED, Cut(STORY, 3), Continuing(STORY))
    host, checkpoints = Host(), []
    host.checkpoint = checkpoints.append
    *log, _ = take_over("pair", None, host=host)

    done = take_over("pair", log, checkpoints)[-1]

    attempts = [(each["provider"], each["code"]) for each in done["attempts"]]
    assert attempts == [("ollama", "overloaded"), ("gemini", "unavailable")]
    assert done["totalUsage"]["output"] > done["usage"]["output"]


def test_a_tokens_limit_covers_all_attempts(take_over, provider):
    provider.script(Answer(" more"))

    take_over(PREFILLED, deltas("word " * 400), cap=500)

    assert 50 < provider.requests[0].body["max_tokens"] < 150


def test_the_sandbox_can_show_a_recovery(serve):
    gateway = serve('[providers.sandbox]\ntype = "sandbox"\ntokens_per_second = 10000')
    whole = gateway.ending(model="sandbox/demo")["message"]["content"]

    events = gateway.events(model="sandbox/cut", recover=True, reasoning=True)

    assert_whole(events, Answer(whole))
    assert len(of_type("recovered", events)) == 1


@pytest.mark.parametrize("model", [PREFILLED, ASKED])
def test_anthropics_sdk_reads_on_through_a_recovery_at_any_frame(serve, provider, model):
    section = provider.section("anthropic", retries=1, max_retry_wait_seconds=0.001)
    gateway = serve(f'{section}[models.safe]\ntargets = ["{model}"]\nrecover = true')
    request = {"model": "safe", "max_tokens": 2000, "messages": [{"role": "user", "content": "Hi"}]}

    with anthropic.Anthropic(base_url=gateway.url, api_key="none") as client:
        for frames in range(len(render("anthropic", EVERYTHING))):
            provider.script(Cut(EVERYTHING, frames), Continuing(EVERYTHING))

            with client.messages.stream(**request) as stream:
                blocks = stream.get_final_message().content

            assert "".join(block.text for block in blocks if block.type == "text") == TEXT
            assert [b.input for b in blocks if b.type == "tool_use"] == [{"city": "Oslo"}]
            assert all(block.signature for block in blocks if block.type == "thinking"), frames


def test_a_turns_signed_blocks_hold_its_whole_text(gateway, provider):
    provider.script(Held(EVERYTHING, "far").cut(), Continuing(EVERYTHING))

    turn = gateway.ending(model=ASKED, tools=TOOLS, recover=True)["message"]

    _, text, _ = json.loads(turn["blocks"]["data"])
    assert text["text"] == TEXT


def test_an_input_filter_covers_the_text_that_is_continued(serve, provider):
    section = provider.section("anthropic", retries=1, max_retry_wait_seconds=0.001)
    alias = f'[models.safe]\ntargets = ["{ASKED}"]\nfilters = ["mail"]\n'
    gateway = serve(f'{section}{alias}[filters.mail]\nkinds = ["email"]\non = ["input"]')
    answer = Answer("Ask ann@example.com about it today.")
    provider.script(
        Held(answer, "about").cut(), Continuing(Answer("Ask [redacted] about it today."))
    )

    assert_whole(gateway.events(model="safe", recover=True), answer)
    assert b"ann@example.com" not in provider.request(1).raw
