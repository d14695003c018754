"""With `restart`, a provider may fail at any point, and a reader may resume from any event."""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.client import of_type
from tests.support.provider import Raw
from tests.support.wires import WIRES, Answer, Call, render

BROKEN = Answer("Never mind this", "Hm so", [Call("call_1", "f", '{"draft":true}')])
WHOLE = Answer("The real answer", "Well", [Call("call_2", "f", '{"a":1}')])


def shown(events):
    text = ""
    for event in events:
        text = "" if event["type"] == "reset" else text + event.get("content", "")
    return text


def cuts(wire):
    """Every prefix of an answer that stops short of its finish reason."""
    frames = render(wire, BROKEN)
    after_finish = {"anthropic": 1, "openai-chat": 2, "bedrock": 1}.get(wire, 0)
    return [Raw(b"".join(frames[:count])) for count in range(len(frames) - after_finish)]


def check(gateway, provider, wire, failures):
    provider.script(*failures, WHOLE)
    with gateway.start(model=wire, restart=True) as stream:
        events = stream.finish()

    done = events[-1]
    assert shown(events) == done["message"]["content"] == WHOLE.text
    assert [call["input"] for call in of_type("tool-call", events)] == [{"a": 1}]
    assert len(done["attempts"]) == len(failures)
    for read, event_id in enumerate(stream.ids[:-1], 1):
        with gateway.resume(event_id) as rest:
            assert events[:read] + rest.finish() == events


def with_fallback(serve, provider):
    aliases = (f'[models.{wire}]\ntargets = ["{wire}/a", "{wire}/b"]\n' for wire in WIRES)
    never_skipped = "skip_after_failures = 1000\n"
    sections = provider.sections(retries=1, max_retry_wait_seconds=0.001)
    return serve(sections + "".join(alias + never_skipped for alias in aliases))


def test_a_failure_at_every_point_of_an_answer(serve, provider):
    gateway = with_fallback(serve, provider)

    for cut in cuts("anthropic"):
        check(gateway, provider, "anthropic", [cut])


def test_several_failures_across_retries_and_fallback_on_any_wire(serve, provider):
    gateway = with_fallback(serve, provider)

    @settings(max_examples=25)
    @given(st.sampled_from(WIRES), st.data())
    def holds(wire, data):
        failures = data.draw(st.lists(st.sampled_from(cuts(wire)), min_size=1, max_size=3))
        check(gateway, provider, wire, failures)

    holds()


def test_content_is_taken_back_only_if_another_attempt_follows(serve, provider):
    gateway = with_fallback(serve, provider)
    provider.script(cuts("ollama")[-1])

    events = gateway.events(model="ollama", restart=True)

    assert [reset["error"]["code"] for reset in of_type("reset", events)] == ["incomplete"] * 3
    assert (shown(events), events[-1]["code"]) == (BROKEN.text, "incomplete")
