"""Usage that a provider has not confirmed."""

import threading
import time

import pytest

from tests.support.artifacts import searched
from tests.support.client import of_type
from tests.support.provider import Held, Paced, Raw
from tests.support.wires import WIRES, Answer

PROSE = "The gateway reads each answer as it comes, and counts what it has seen. "  # 16 tokens
RUSSIAN = "Шлюз читает каждый ответ по мере поступления и считает увиденное. "
LONG = Answer(PROSE * 5 + "Mark and more.", input_tokens=160, output_tokens=84)


@pytest.mark.parametrize("wire", WIRES)
@pytest.mark.parametrize("how", ["stopped", "cut"])
def test_an_unfinished_answer_has_an_estimate(gateway, provider, wire, how):
    held = provider.script(Held(LONG, "Mark"))

    with gateway.start(model=f"{wire}/m", prompt=PROSE * 10, estimateUsage=True) as stream:
        next(event for event in stream if "Mark" in event.get("content", ""))
        held.cut() if how == "cut" else gateway.delete(f"/v1/streams/{stream.id}")
        usage = stream.finish()[-1]["usage"]

    assert usage["estimated"] is True
    assert usage["input"] == pytest.approx(160, rel=0.15)
    assert usage["output"] == pytest.approx(81, rel=0.15)
    assert usage["total"] == usage["input"] + usage["output"]


@pytest.mark.parametrize(
    "wire", [w if w == "anthropic" else pytest.param(w, marks=pytest.mark.slow) for w in WIRES]
)
def test_a_live_counter_rises_and_the_ending_is_the_providers(gateway, provider, wire):
    provider.script(Paced(LONG, 0.01))

    events = gateway.events(model=f"{wire}/m", estimateUsage=True)

    counts = [event["usage"]["output"] for event in of_type("usage", events)]
    assert counts == sorted(counts)
    assert len(set(counts)) >= 3
    assert events[-1]["usage"] == {"input": 160, "output": 84, "total": 244}


def test_a_refusal_used_nothing(gateway, provider):
    provider.script(Raw(status=500))

    ending = gateway.ending(model="anthropic/m", estimateUsage=True)

    assert ending["usage"] == {"input": 0, "output": 0, "total": 0, "estimated": True}


@pytest.mark.parametrize(
    ("content", "tokens", "error"),
    [
        (PROSE * 10_000, 160_000, 0.15),
        (RUSSIAN * 10, 161, 0.47),  # o200k_base's count, and the manual's widest error
        ([{"type": "image", "mediaType": "image/png", "data": "AAAA" * 100_000}], 1200, 0.15),
    ],
    ids=["long text", "Cyrillic", "an image"],
)
def test_input_counts_by_its_kind(gateway, provider, content, tokens, error):
    provider.script(Held(LONG, "The").cut())
    messages = [{"role": "user", "content": content}]

    ending = gateway.ending(model="openai-chat/m", messages=messages, estimateUsage=True)

    assert ending["usage"]["input"] == pytest.approx(tokens, rel=error)


@pytest.mark.parametrize(
    ("before", "seconds"),
    [("", 1.5), pytest.param("The", 2.5, marks=pytest.mark.slow)],
    ids=["before the text", "after a preamble"],
)
def test_hidden_thinking_is_estimated_from_its_time(serve, provider, before, seconds):
    gateway = serve(provider.sections() + "[prices]")
    held = provider.script(Held(LONG, before, "Mark"))

    with gateway.start(model="openai-chat/gpt-5") as stream:
        time.sleep(seconds)
        held.resume()
        next(event for event in stream if "Mark" in event.get("content", ""))
        held.cut()
        usage = stream.finish()[-1]["usage"]

    assert (usage["estimated"], usage["output"] > 81 + 50) == (True, True)


@pytest.mark.parametrize("wire", ["anthropic", "openai-responses"])
def test_searches_count_though_the_answer_is_cut_before_its_count(serve, provider, wire):
    price = '[prices."*"]\ninput = 1\noutput = 0\ntools.web_search = 1'
    gateway = serve(provider.sections() + price)
    body = searched(wire, [("§", None)])
    provider.script(Raw(body[: body.index(b"\n\n", body.index("§".encode())) + 2]))

    ending = gateway.ending(model=f"{wire}/m", providerTools=["web_search"])

    usage = ending["usage"]
    assert (ending["code"], usage["providerToolUses"]) == ("incomplete", {"web_search": 1})
    assert usage["input"] > 5000
    assert usage["costUsd"] == pytest.approx(1 + usage["input"] / 1e6)


@pytest.mark.slow
def test_a_stop_while_the_model_reads_its_input_is_not_free(serve, provider):
    gateway, is_stopped = serve(provider.sections() + "[prices]"), threading.Event()
    provider.script(lambda _: is_stopped.wait(30) and LONG)

    with gateway.start(model="openai-chat/gpt-4.1", prompt=PROSE * 1000) as stream:
        time.sleep(1.5)
        gateway.delete(f"/v1/streams/{stream.id}")
        usage = stream.finish()[-1]["usage"]
    is_stopped.set()

    assert (usage["input"], usage["output"]) == (pytest.approx(16_000, rel=0.15), 0)
