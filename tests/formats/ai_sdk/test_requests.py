"""What the chat route takes from its query and body, and what it refuses."""

from tests.formats.ai_sdk.support import QUESTION, STEP, metadata, post, shown
from tests.support.provider import Raw
from tests.support.wires import Answer


def test_regenerate_replaces_the_answer_and_the_query_picks_the_model(open_page, gateway, provider):
    provider.script(Answer("First."), Answer("Second."))
    page = open_page(gateway, query="?model=gemini/m", theme="dark").send()

    page.call("regenerate")

    assert (len(page.messages), shown(page)) == (2, [STEP, ("text", "done", "Second.")])
    assert provider.request(1).body == provider.request(0).body


def test_a_blank_message_is_refused_once_and_the_chat_goes_on(open_page, gateway, provider):
    page = open_page(gateway, model="anthropic/m")

    assert "should not be blank" in page.send(" ").error
    assert shown(page.send()) == [STEP, ("text", "done", "Hello there.")]
    assert provider.request().body["messages"] == [{"role": "user", "content": QUESTION["parts"]}]


def test_an_alias_falls_back(open_page, serve, provider):
    gateway = serve(provider.sections() + '[models.smart]\ntargets = ["anthropic/m", "gemini/m"]')
    provider.script(Raw(b"", 500), Answer("Here."))

    page = open_page(gateway, model="smart").send()

    assert shown(page) == [STEP, ("text", "done", "Here.")]
    assert metadata(page)["provider"] == "gemini"


def test_the_body_overrides_the_query(open_page, gateway):
    page = open_page(gateway, query="?agent=helper", model="ollama/m").send()

    assert metadata(page)["provider"] == "ollama"


def test_a_refusal_names_the_field_that_was_posted(gateway, provider):
    steps = [{"type": "step-start"}, {"type": "text", "text": "A step."}] * 3
    answer = {"role": "assistant", "parts": steps}
    blob = {"type": "file", "mediaType": "image/png", "url": "blob:https://example.com/1"}
    cases = {
        "messages[0].parts": [{"role": "user", "content": "The older shape."}],
        "messages[0].parts[0].url": [{"role": "user", "parts": [blob]}],
        "messages[1].metadata.gatewaySteps": [QUESTION, answer | {"metadata": {"gatewaySteps": 1}}],
        "messages[2].parts": [QUESTION, answer, {"role": "user", "parts": []}],
    }

    for field, messages in cases.items():
        response = post(gateway, *messages)
        assert response.status_code == 400
        assert response.json()["error"]["message"].startswith(f"{field}: ")
    assert provider.requests == []


def test_tools_can_be_a_map_by_name(gateway, provider):
    city = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = {"a": {"description": "A.", "parameters": city, "type": "frontend"}}

    post(gateway, QUESTION, tools=tools | {"b": {"inputSchema": city}})
    refused = post(gateway, QUESTION, tools=tools | {"b": {"parameters": 1}})

    sent = [(tool["name"], tool["input_schema"]) for tool in provider.request().body["tools"]]
    assert sent == [("a", city), ("b", city)]
    assert refused.json()["error"]["message"].startswith("tools.b.parameters: ")
    assert post(gateway, QUESTION, model=None, agent="helper", tools={}).status_code == 200


def test_a_file_that_cannot_be_sent_does_not_block_later_messages(gateway, provider):
    blob = {"type": "file", "mediaType": "image/png", "url": "blob:https://example.com/1"}
    answer = {"role": "assistant", "parts": [blob, {"type": "text", "text": "Drawn."}]}

    post(gateway, {"role": "user", "parts": [blob]}, answer, QUESTION).raise_for_status()

    first, second, _ = (m["content"][0]["text"] for m in provider.request().body["messages"])
    assert ("could not be sent" in first, second) == (True, "Drawn.")


def test_an_adapted_hint_is_in_the_messages_metadata(open_page, gateway):
    page = open_page(gateway, model="anthropic/m", seed=7).send()

    assert [warning["field"] for warning in metadata(page)["warnings"]] == ["seed"]
