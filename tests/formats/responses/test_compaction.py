"""A `compaction_trigger` has any model write a summary, from which any model can go on."""

import openai
import pytest

from gateway.formats.responses.compaction import REQUEST_FOR_SUMMARY
from tests.support.wires import WIRES, Answer, Call

SUMMARY = "The user asked about ferries."
TRIGGER = {"type": "compaction_trigger"}
HISTORY = [
    {"role": "developer", "content": "Be brief."},
    {"role": "user", "content": "When does it leave?"},
    {"role": "assistant", "content": "At nine."},
]
QUESTION = {"role": "user", "content": "Are you sure?"}
TOOLS = [{"type": "function", "name": "timetable"}]


def test_a_summary_is_the_only_item_and_any_model_reads_it(client, provider):
    for writer, reader in zip(WIRES, reversed(WIRES), strict=True):
        provider.script(Answer(SUMMARY, "Let me sum up."), Answer("Yes."))

        events = client.responses.create(
            model=f"{writer}/m", input=[*HISTORY, TRIGGER], tools=TOOLS, stream=True, store=False
        )
        (item,) = (e.item for e in events if e.type == "response.output_item.done")
        answer = client.responses.create(model=f"{reader}/m", input=[item, QUESTION])

        assert (item.type, answer.output_text) == ("compaction", "Yes.")
        assert "warnings" not in answer.model_extra
        assert REQUEST_FOR_SUMMARY in provider.requests[-2].raw.decode()
        assert SUMMARY in provider.requests[-1].raw.decode()


def test_the_tools_stay_in_the_prefix_and_cannot_be_called(client, provider):
    client.responses.create(model="anthropic/m", input=[*HISTORY, TRIGGER], tools=TOOLS)

    body = provider.requests[0].body
    assert (body["tools"][0]["name"], body["tool_choice"]) == ("timetable", {"type": "none"})


def test_a_stored_conversation_goes_on_from_its_summary(client, provider):
    provider.script(Answer(SUMMARY), Answer("Yes."))

    compacted = client.responses.create(model="anthropic/m", input=[*HISTORY, TRIGGER])
    client.responses.create(
        model="anthropic/m", input=[QUESTION], previous_response_id=compacted.id
    )

    sent = provider.requests[1].raw.decode()
    assert [text in sent for text in ("Be brief.", SUMMARY, "At nine.")] == [True, True, False]


def test_a_summary_that_is_not_whole_is_an_error(client, provider):
    call = Call("call_1", "timetable")
    for answer in Answer(SUMMARY, hits_limit=True), Answer(" "), Answer("Hm.", calls=[call]):
        provider.script(answer)
        with pytest.raises(openai.InternalServerError, match="no whole summary"):
            client.responses.create(model="anthropic/m", input=[*HISTORY, TRIGGER], tools=TOOLS)
