"""The oddities of the Responses stream. The fixtures are written, not recorded."""

import pytest

from tests.providers.replay import inputs, replay
from tests.support.wires import sse

CALL = {
    "type": "function_call",
    "id": "fc_1",
    "call_id": "call_1",
    "name": "f",
    "arguments": '{"a":1}',
}
MESSAGE = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "output_text", "text": "Hi."}],
}


def responses(*events, **response):
    named = (event | {"type": f"response.{event['type']}"} for event in events)
    return replay(
        "openai-responses", sse(*named, {"type": "response.completed", "response": response})
    )


def test_items_that_were_never_streamed_come_from_their_whole_form():
    outcome = responses(
        {"type": "output_item.done", "output_index": 1, "item": CALL},
        output=[MESSAGE, CALL],
    )

    assert (outcome.joined("delta"), outcome.joined("tool-args")) == ("Hi.", '{"a":1}')
    assert inputs(outcome) == [("f", {"a": 1})]


def test_the_final_output_completes_calls_and_adds_those_that_were_missed():
    added = {
        "type": "output_item.added",
        "output_index": 1,
        "item": CALL | {"arguments": ""},
    }
    reasoning = {"type": "reasoning", "summary": [], "encrypted_content": "blob"}

    outcome = responses(added, output=[reasoning, CALL, CALL | {"call_id": "call_2"}])

    assert inputs(outcome) == [("f", {"a": 1})] * 2
    assert outcome.blocks[0] == reasoning


def test_arguments_that_differ_from_those_streamed_are_invalid():
    outcome = responses(
        {"type": "function_call_arguments.delta", "output_index": 0, "delta": "{}"},
        {"type": "output_item.done", "output_index": 0, "item": CALL},
    )

    assert (outcome.calls, len(outcome.invalid)) == ([], 1)


def test_a_custom_call_is_reported_unless_the_server_ran_it():
    custom = {"type": "custom_tool_call", "call_id": "c", "name": "f", "input": "text"}
    call, answer = (
        {"type": "output_item.done", "output_index": index, "item": item}
        for index, item in enumerate([custom, MESSAGE])
    )

    assert (responses(call).finish, len(responses(call).invalid)) == ("other", 1)
    assert responses(call, answer).finish == "stop"


@pytest.mark.parametrize(
    "waiting",
    [
        {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
        {"type": "tool_search_call", "call_id": "c", "execution": "client"},
        {"type": "mcp_approval_request", "id": "mcpr_1", "name": "f", "arguments": "{}"},
    ],
)
def test_an_item_that_waits_for_the_client_is_not_a_finished_answer(waiting):
    outcome = responses({"type": "output_item.done", "output_index": 0, "item": waiting})

    assert (outcome.finish, outcome.blocks) == ("other", None)
    assert [waiting["type"] in call["reason"] for call in outcome.invalid] == [True]


def test_a_shell_call_that_has_its_output_was_run_by_the_server():
    items = [{"type": kind, "call_id": "c"} for kind in ("shell_call", "shell_call_output")]
    items.append(CALL)

    outcome = responses(
        *({"type": "output_item.done", "output_index": n, "item": i} for n, i in enumerate(items))
    )

    assert (outcome.finish, outcome.invalid, outcome.blocks) == ("tool_calls", [], items)


def test_summary_parts_are_set_apart():
    delta = {"type": "reasoning_summary_text.delta", "output_index": 0, "delta": "Hm."}

    outcome = responses(delta | {"summary_index": 0}, delta | {"summary_index": 1})

    assert outcome.joined("reasoning") == "Hm.\n\nHm."


def test_reasoning_without_its_blob_is_dropped_with_the_ids_that_need_it():
    items = [{"type": "reasoning", "id": "rs_1", "summary": []}, CALL]

    outcome = responses(
        *({"type": "output_item.done", "output_index": n, "item": i} for n, i in enumerate(items))
    )

    assert outcome.blocks == [{key: v for key, v in CALL.items() if key != "id"}]


def test_the_phase_of_a_message_goes_back():
    message = MESSAGE | {"phase": "commentary"}

    assert responses({"type": "output_item.done", "output_index": 0, "item": message}).blocks == [
        message
    ]


@pytest.mark.parametrize(
    "failure",
    [
        {"type": "error", "code": "insufficient_quota", "message": "m"},
        {"type": "error", "error": {"code": "insufficient_quota"}},
        {"type": "response.failed", "response": {"error": {"code": "insufficient_quota"}}},
    ],
)
def test_each_shape_of_error(failure):
    assert replay("openai-responses", sse(failure)).finish == "error: provider_quota"
