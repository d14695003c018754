"""Coming back to a chat's stream."""

import pytest

from gateway.formats.ai_sdk.continued_message import MAX_RECORD_BYTES
from tests.formats.ai_sdk.support import (
    LOOKED_UP,
    QUESTION,
    RESUME,
    STEP,
    THINKS_AND_CALLS,
    WITH_TOOL,
    metadata,
    post,
    shown,
)
from tests.support.provider import Held
from tests.support.servers import KEYS, eventually
from tests.support.wires import Answer


@pytest.mark.parametrize("reloads", [False, True])
def test_a_dropped_stream_resumes_with_its_earlier_steps(open_page, gateway, provider, reloads):
    held = Held(Answer("Grey all day."), "Grey")
    provider.script(THINKS_AND_CALLS, held, Answer("Welcome."))
    page = open_page(gateway, model="anthropic/m", **WITH_TOOL).send_until("Grey").drop()
    assert page.error == "network error"
    if reloads:
        page = open_page(gateway, model="anthropic/m", messages=page.messages[:1], **WITH_TOOL)

    page.begin("resumeStream").until("Grey")
    held.resume()
    page.finish()

    assert shown(page) == [*LOOKED_UP, STEP, ("text", "done", "Grey all day.")]
    assert (page.status, len(page.messages), len(provider.requests)) == ("ready", 2, 2)
    assert page.tool_calls == ([] if reloads else ["call_1"])
    assert metadata(page)["usage"]["total"] == 36
    assert page.send("Thanks").status == "ready"  # so the signature was replayed too


def test_a_stream_that_finished_meanwhile_arrives_whole_and_once(open_page, gateway, provider):
    held = provider.script(Held(Answer("One two"), "One"))
    page = open_page(gateway, model="anthropic/m").send_until("One").drop()
    held.resume()
    eventually(lambda: gateway.metric("gateway_streams_total", outcome="stop"))

    whole = page.call("resumeStream").messages
    reloaded = open_page(gateway, messages=whole).call("resumeStream")

    assert shown(page) == [STEP, ("text", "done", "One two")]
    assert reloaded.messages == whole
    assert len(provider.requests) == 1


def test_another_replica_resumes_and_says_so_if_it_must_leave(
    open_page, serve, spawn, provider, redis
):
    config = f'{provider.sections()}[streams]\nstore = "{redis.url}"'
    provider.script(THINKS_AND_CALLS, Held(Answer("Grey all day."), "Grey"))
    first, second = serve(config), spawn(config)
    page = open_page(first, model="anthropic/m", **WITH_TOOL).send_until("Grey").drop()

    page = open_page(second, messages=page.messages[:1]).begin("resumeStream").until("Grey")
    second.process.terminate()
    page.finish()

    assert shown(page) == [*LOOKED_UP, STEP, ("text", "done", "Grey")]
    assert "resume it" in page.error


def test_a_chat_is_resumed_and_stopped_only_by_its_caller(open_page, serve, provider):
    gateway = serve(provider.sections(), **KEYS)
    held = provider.script(Held(Answer("One two"), "One"))

    def token(subject):
        grant = {"models": ["anthropic/m"], "subject": subject, "maxTokens": 50}
        return gateway.post("/v1/tokens", json=grant).json()["token"]

    open_page(gateway, credential=token("ann"), model="anthropic/m").send_until("One").drop()
    as_bob = {"authorization": f"Bearer {token('bob')}"}

    assert gateway.get(RESUME, headers=as_bob).status_code == 204
    assert gateway.delete(RESUME, headers=as_bob).status_code == 204
    assert gateway.get(RESUME, headers={"authorization": ""}).status_code == 401
    held.resume()
    page = open_page(gateway, credential=token("ann")).call("resumeStream")
    assert shown(page) == [STEP, ("text", "done", "One two")]
    assert provider.request().body["max_tokens"] == 50
    assert "forbidden" in open_page(gateway, credential=token("ann"), model="gemini/m").send().error
    assert "unauthorized" in open_page(gateway, model="anthropic/m").send().error


def test_the_same_stream_can_be_read_as_plain_events(gateway):
    stream_id = post(gateway, QUESTION).headers["location"].rpartition("/")[2]

    events = gateway.replay(stream_id)

    assert [e["type"] for e in events if e["type"] != "usage"] == ["start", *["delta"] * 2, "done"]


def test_earlier_steps_too_large_to_keep_stay_in_the_page(open_page, gateway, provider):
    provider.script(THINKS_AND_CALLS, Answer("Grey."))
    large = {**WITH_TOOL, "outputs": {"weather": "x" * MAX_RECORD_BYTES}}
    page = open_page(gateway, model="anthropic/m", **large).send()
    assert (len(page.messages), metadata(page)["usage"]["total"]) == (2, 36)
    saved = page.messages
    saved[-1]["parts"] = saved[-1]["parts"][:-2]  # as when the tool's output was sent

    reloaded = open_page(gateway, messages=saved).call("resumeStream")

    assert reloaded.messages[:2] == saved
    assert shown(reloaded) == [STEP, ("text", "done", "Grey.")]
    assert len(gateway.get(RESUME).content) < 2000
