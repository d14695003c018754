"""Models that cannot use tools while they stream."""

from tests.providers.bodies import OSLO, TOOLS
from tests.support.provider import Raw


def test_the_answer_is_fetched_in_one_piece(serve, provider):
    call = {"toolUse": {"toolUseId": "t1", "name": "weather", "input": OSLO}}
    message = {"content": [{"text": "Looking."}, call]}
    provider.script(
        Raw({"message": "This model doesn't support tool use in streaming mode."}, 400),
        Raw({"output": {"message": message}, "stopReason": "tool_use"}),
    )

    done = serve(provider.section("bedrock")).ending(model="bedrock/meta.llama3", tools=TOOLS)

    assert provider.requests[-1].path.endswith("/converse")
    assert done["message"]["content"] == "Looking."
    assert done["message"]["toolCalls"] == [{"id": "t1", "name": "weather", "input": OSLO}]
