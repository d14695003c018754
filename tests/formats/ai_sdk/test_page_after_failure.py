"""A chat whose answer fails, is stopped or is left."""

from tests.formats.ai_sdk.support import (
    LOOKED_UP,
    OSLO,
    RESUME,
    STEP,
    THINKS_AND_CALLS,
    WITH_TOOL,
    metadata,
    shown,
)
from tests.support.provider import Continuing, Held, Raw
from tests.support.wires import Answer, Call


def test_a_failure_closes_the_open_parts_and_the_chat_goes_on(open_page, gateway, provider):
    provider.script(Held(Answer("Look.", calls=[OSLO]), "cit").cut(), Answer("Again."))

    page = open_page(gateway, model="anthropic/m", **WITH_TOOL).send()

    assert shown(page) == [
        STEP,
        ("text", "done", "Look."),
        ("tool-weather", "output-error", '{"cit', "the stream failed first"),
    ]
    assert (page.status, metadata(page)["error"]["code"]) == ("error", "incomplete")
    assert page.tool_calls == []
    assert shown(page.send()) == [STEP, ("text", "done", "Again.")]


def test_a_continuation_that_failed_can_be_sent_again(open_page, gateway, provider):
    provider.script(THINKS_AND_CALLS, Raw(b"", 500), Answer("Grey."))
    page = open_page(gateway, model="anthropic/m", **WITH_TOOL).send()
    assert page.status == "error"

    page.call("sendMessage")

    assert shown(page) == [*LOOKED_UP, STEP, ("text", "done", "Grey.")]
    assert (metadata(page)["finishReason"], metadata(page)["error"]) == ("stop", None)


def test_stop_closes_the_open_parts_and_asks_for_nothing_more(open_page, gateway, provider):
    provider.script(Held(Answer(calls=[OSLO]), "cit"))
    page = open_page(gateway, model="anthropic/m", **WITH_TOOL).send_until("tool-weather")

    gateway.delete(RESUME)
    page.finish()

    assert shown(page) == [
        STEP,
        ("tool-weather", "output-error", '{"cit', "the stream was stopped"),
    ]
    assert metadata(page)["finishReason"] == "cancelled"
    assert provider.request().hung_up.wait(10)
    assert len(provider.requests) == 1


def test_a_page_that_stays_away_cancels_the_provider(open_page, serve, provider):
    gateway = serve(provider.sections() + "[streams]\ndisconnect_grace_seconds = 0.05")
    provider.script(Held(Answer("One two"), "One"))
    page = open_page(gateway, model="anthropic/m").send_until("One").call("stop")

    assert provider.request().hung_up.wait(10)
    assert metadata(page.call("resumeStream"))["error"]["code"] == "abandoned"


def test_a_page_reads_on_through_a_recovery_inside_a_call(open_page, serve, provider):
    gateway = serve(provider.section("anthropic", retries=1, max_retry_wait_seconds=0.01))
    again = Answer(THINKS_AND_CALLS.text, calls=[Call("call_9", OSLO.name, OSLO.arguments)])
    provider.script(Held(THINKS_AND_CALLS, '{\\"cit').cut(), Continuing(again), Answer("Grey."))

    page = open_page(gateway, model="anthropic/m", recover=True, **WITH_TOOL).send()

    withdrawn = (
        "tool-weather",
        "output-error",
        '{"cit',
        "the answer was interrupted inside this call",
    )
    assert shown(page) == [*LOOKED_UP[:3], withdrawn, LOOKED_UP[3], STEP, ("text", "done", "Grey.")]
    assert (page.status, len(page.tool_calls)) == ("ready", 1)
