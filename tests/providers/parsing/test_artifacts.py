"""The tools that a provider runs, the files that it makes, and what it says they cost."""

import pytest

from tests.providers.replay import replay
from tests.support.artifacts import (
    CITING_WIRES,
    DRAWING_WIRES,
    PNG,
    anthropic_body,
    bedrock_body,
    drew,
    gemini_body,
    responses_body,
    searched,
    tool_steps,
)
from tests.support.client import of_type
from tests.support.wires import chat, sse

SEARCH = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "q"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []}
CODE = {
    "anthropic": anthropic_body(
        SEARCH | {"name": "bash_code_execution"},
        FOUND
        | {"type": "bash_code_execution_tool_result"}
        | {"content": {"stdout": "42", "return_code": 0}},
    ),
    "openai-responses": responses_body(
        {"type": "code_interpreter_call", "code": "6*7", "outputs": [{"logs": "42"}]}
    ),
    "openai-chat": sse(
        chat({"executed_tools": [{"type": "python", "arguments": "6*7", "output": "42"}]}, "stop")
    ),
    "gemini": gemini_body(
        [{"executableCode": {"code": "6*7"}}, {"codeExecutionResult": {"output": "42"}}]
    ),
    "bedrock": bedrock_body(
        (
            {
                "toolUse": {"toolUseId": "t", "name": "nova_code_interpreter"}
                | {"type": "server_tool_use"}
            },
            [],
        ),
        ({"toolResult": {"toolUseId": "t"}}, [{"toolResult": [{"json": {"stdOut": "42"}}]}]),
    ),
}


@pytest.mark.parametrize("wire", CITING_WIRES)
def test_a_search_runs_before_the_text_is_counted_and_is_no_call(wire):
    outcome = replay(wire, searched(wire, [("Hi", "https://a.example/")]))
    running, done = of_type("provider-tool", outcome.events)

    assert tool_steps(outcome.events) == [("web_search", "running"), ("web_search", "done")]
    assert (running["id"], done["input"]) == (done["id"], {"query": "lisbon"})
    assert outcome.events.index(done) < outcome.events.index(of_type("delta", outcome.events)[0])
    assert outcome.usage["providerToolUses"] == {"web_search": 1}
    assert (outcome.finish, outcome.calls, outcome.invalid) == ("stop", [], [])


@pytest.mark.parametrize("wire", CODE)
def test_code_has_one_name_and_one_form_of_output(wire):
    done = of_type("provider-tool", replay(wire, CODE[wire]).events)[-1]

    assert (done["name"], done["status"]) == ("code_execution", "done")
    assert done["output"]["stdout"] == "42"


@pytest.mark.parametrize(
    ("wire", "body"),
    [
        ("anthropic", anthropic_body(SEARCH, FOUND | {"content": {"error_code": "unavailable"}})),
        ("anthropic", anthropic_body(SEARCH, stop="max_tokens")),
        ("openai-responses", responses_body({"type": "web_search_call", "status": "failed"})),
        ("openai-chat", sse(chat({"executed_tools": [{"type": "search"}]}, "stop"))),
        ("gemini", gemini_body([{"executableCode": {"code": "6*7"}}])),
        ("gemini", gemini_body([], urlContextMetadata={"urlMetadata": [{"retrievedUrl": "x"}]})),
    ],
)
def test_a_tool_that_fails_or_never_ends_is_failed_with_a_reason(wire, body):
    running, ended = of_type("provider-tool", replay(wire, body).events)

    assert (running["status"], ended["status"], ended["id"]) == ("running", "failed", running["id"])
    assert ended["output"]["error"]


def test_a_paused_tool_ends_in_the_next_turn_and_is_counted_there():
    paused = replay("anthropic", anthropic_body(SEARCH, stop="pause_turn"))
    resumed = replay("anthropic", anthropic_body(FOUND))

    assert tool_steps(paused.events) == [("web_search", "running")]
    assert "providerToolUses" not in paused.usage
    assert tool_steps(resumed.events) == [("web_search", "running"), ("web_search", "done")]
    assert {event["id"] for event in of_type("provider-tool", resumed.events)} == {"srv_1"}


@pytest.mark.parametrize(("billed", "uses"), [(3, {"web_search": 3}), (0, None)])
def test_the_providers_own_count_of_uses_wins(billed, uses):
    bodies = {
        "anthropic": anthropic_body(SEARCH, FOUND, server_tool_use={"web_search_requests": billed}),
        "openai-responses": responses_body(
            {"type": "web_search_call"}, tool_usage={"web_search": {"num_requests": billed}}
        ),
        "openai-chat": sse(
            chat(finish="stop")
            | {"usage": {"server_tool_use_details": {"web_search_requests": billed}}}
        ),
    }

    for wire, body in bodies.items():
        assert replay(wire, body).usage.get("providerToolUses") == uses


def test_a_page_that_openais_search_opens_is_a_source_and_no_second_search():
    actions = {"type": "search", "query": "q"}, {"type": "open_page", "url": "https://a.example/"}
    body = responses_body(*({"type": "web_search_call", "action": action} for action in actions))

    outcome = replay("openai-responses", body)

    assert [source["url"] for source in outcome.artifacts["sources"]] == ["https://a.example/"]
    assert outcome.usage["providerToolUses"] == {"web_search": 1}


@pytest.mark.parametrize("wire", DRAWING_WIRES)
def test_an_image_is_one_whole_file(wire):
    outcome = replay(wire, drew(wire))
    (file,) = of_type("file", outcome.events)

    assert (file["mediaType"], file["data"], outcome.content) == ("image/png", PNG, "Here.")


def test_an_image_that_is_only_in_the_final_output_counts_and_one_that_is_repeated_counts_once():
    call = {"type": "image_generation_call", "id": "ig_1", "result": PNG, "output_format": "webp"}

    for streamed in [], [call]:
        outcome = replay("openai-responses", responses_body(*streamed, output=[call]))
        assert [file["mediaType"] for file in outcome.artifacts["files"]] == ["image/webp"]


def test_a_draft_or_an_address_that_could_run_is_no_file_and_an_odd_type_is_replaced():
    parts = [
        {"inlineData": {"mimeType": "image/png", "data": PNG}, "thought": True},
        {"fileData": {"mimeType": "image/png", "fileUri": "javascript:alert(1)"}},
        {"inlineData": {"mimeType": 'image/png" onload="x', "data": PNG}},
    ]

    (file,) = replay("gemini", gemini_body(parts)).artifacts["files"]

    assert file["mediaType"] == "application/octet-stream"


@pytest.mark.parametrize(
    ("counts", "dollars"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0}, 0),
        ({"cost": {"total_cost": 0.5}}, 0.5),
        ({"cost_in_usd_ticks": 2_500_000_000}, 0.25),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0, "is_byok": True}, None),
        ({"cost": -1}, None),
        ({"cost": "free"}, None),
        ({"total_tokens": 2}, None),
    ],
)
def test_a_cost_is_what_the_provider_reports_or_is_absent(counts, dollars):
    in_chat = replay("openai-chat", sse(chat(finish="stop") | {"usage": counts}))
    in_responses = replay("openai-responses", responses_body(usage=counts))

    assert (in_chat.usage.get("costUsd"), in_responses.usage.get("costUsd")) == (dollars, dollars)


@pytest.mark.parametrize(("position", "steps_before"), [(0, 2), (1, 0), (2, 0)])
def test_a_tool_in_geminis_metadata_never_splits_the_text(position, steps_before):
    chunks = [{"content": {"parts": [{"text": text}]}} for text in ("**Hi", "ll", "s**")]
    chunks[position]["groundingMetadata"] = {"webSearchQueries": ["lisbon"]}
    chunks[-1]["finishReason"] = "STOP"

    outcome = replay("gemini", sse(*({"candidates": [chunk]} for chunk in chunks)))

    before, after = ["provider-tool"] * steps_before, ["provider-tool"] * (2 - steps_before)
    assert [event["type"] for event in outcome.events] == [*before, *["delta"] * 3, *after]


@pytest.mark.parametrize(
    ("chunk", "counts", "uses"),
    [
        (chat({"annotations": [{"url": "https://a.example/"}]}), {}, {"web_search": 1}),
        (chat() | {"citations": ["https://a.example/"]}, {}, {"web_search": 1}),
        (chat({"annotations": [{"url": "https://a.example/"}]}), {"server_tool_use": {}}, None),
        (chat() | {"citations": []}, {}, None),
    ],
)
def test_sources_on_chat_count_as_one_search_unless_the_provider_counts(chunk, counts, uses):
    last = chat(finish="stop") | {"usage": {"prompt_tokens": 1} | counts}

    assert replay("openai-chat", sse(chunk, last)).usage.get("providerToolUses") == uses
