"""What a Responses request may hold, and what it is told when that cannot be honoured."""

import pytest

from tests.formats.responses.support import QUESTION, RESULTS, WEATHER, post

PIXEL = "data:image/png;base64,iVBORw0KGgo="


def of_user(*parts):
    return [{"role": "user", "content": list(parts)}]


def test_what_clients_send_on_their_defaults_is_taken_without_a_warning(gateway, provider):
    said = {"type": "output_text", "text": "Oslo.", "annotations": [], "logprobs": []}
    items = [
        {"role": "developer", "content": "Be kind."},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Where?"}]},
        {"id": "ws_1", "type": "web_search_call", "status": "completed"},
        {"id": "msg_1", "status": "completed", "role": "assistant", "content": [said]},
        QUESTION,
    ]

    response = post(
        gateway,
        model="openai-chat/m",
        input=items,
        instructions="Be brief.",
        include=[],
        tools=[WEATHER | {"description": None}],
        text={"format": {"type": "text"}},
        reasoning=None,
        truncation="disabled",
        max_output_tokens=50,
        metadata={"run": "7"},
    ).json()

    assert ("warnings" in response, response["metadata"]) == (False, {"run": "7"})
    assert [message["content"] for message in provider.request(0).body["messages"]] == [
        "Be brief.\n\nBe kind.",
        "Where?",
        "Oslo.",
        QUESTION["content"],
    ]


def test_options_reach_a_provider_that_takes_them(gateway, provider):
    post(
        gateway,
        model="openai-responses/gpt-5",
        tools=[WEATHER, {"type": "web_search", "filters": {"allowed_domains": ["example.com"]}}],
        tool_choice={"type": "function", "name": "weather"},
        parallel_tool_calls=False,
        text={"verbosity": "low"},
        reasoning={"effort": "high"},
    )

    body = provider.request(0).body
    assert (body["text"]["verbosity"], body["reasoning"]["effort"]) == ("low", "high")
    assert (body["tool_choice"]["name"], body["parallel_tool_calls"]) == ("weather", False)
    assert body["tools"][-1]["filters"] == {"allowed_domains": ["example.com"]}


def test_allowed_tools_are_the_only_ones_offered(gateway, provider):
    choice = {"type": "allowed_tools", "mode": "required", "tools": [WEATHER]}

    post(gateway, tools=[WEATHER | {"name": "other"}, WEATHER], tool_choice=choice)

    body = provider.request(0).body
    assert ([t["name"] for t in body["tools"]], body["tool_choice"]["type"]) == (["weather"], "any")


def test_images_and_files_reach_the_model_from_a_user_and_from_a_tool(gateway, provider):
    image = {"type": "input_image", "image_url": PIXEL, "detail": "auto"}
    inline = {"type": "input_file", "filename": "a.pdf", "file_data": "JVBERi0="}
    remote = {"type": "input_file", "file_url": "https://example.com/pdf/1706.03762"}
    call = {"type": "function_call", "call_id": "call_1", "name": "weather", "arguments": ""}

    post(gateway, input=[*of_user(image, inline, remote), call, RESULTS[0] | {"output": [image]}])

    question, _, result = provider.request(0).body["messages"]
    assert "a.pdf" in str(question)
    assert [part["type"] for part in question["content"] if "source" in part] == [
        "image",
        "document",
        "document",
    ]
    assert result["content"][0]["content"][0]["type"] == "image"


def test_hints_that_are_left_out_are_warnings_under_this_formats_names(gateway):
    tools = [{"type": "web_search"}, {"type": "mcp", "authorization": "secret"}]

    response = post(gateway, model="ollama/m", tools=tools, text={"verbosity": "low"}, novelty=1)

    fields = sorted(warning["field"] for warning in response.json()["warnings"])
    assert fields == ["request", "text.verbosity", "tools", "tools"]
    assert "secret" not in response.text


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"input": []}, "input"),
        ({"input": " "}, "input[0]"),
        ({"input": [{"role": "robot", "content": "Hi"}]}, "input[0].role"),
        ({"input": [{"type": "compaction_trigger"}]}, "input[0].type"),
        ({"input": [{"type": ["odd"]}]}, "input[0].type"),
        ({"input": of_user({"type": "input_file", "file_id": "f"})}, "input[0].content[0].file_id"),
        ({"input": of_user({"type": "input_image"})}, "input[0].content[0].image_url"),
        ({"tools": [{"type": "web_search"}, WEATHER | {"name": "a b"}]}, "tools[1].name"),
        ({"tools": [WEATHER, WEATHER]}, "tools[1].name"),
        ({"tools": [{}]}, "tools[0].type"),
        ({"tool_choice": {"type": "function", "name": "other"}}, "tool_choice"),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice"),
        ({"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "tools"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format.schema"),
        ({"top_p": 7}, "top_p"),
        ({"conversation": "conv_1"}, "conversation"),
    ],
)
def test_a_refusal_names_its_field(gateway, body, param):
    response = post(gateway, model="ollama/m", **body)

    assert (response.status_code, response.json()["error"]["param"]) == (400, param)


def test_a_websocket_is_declined_so_that_codex_falls_back_at_once(gateway):
    upgrade = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}

    assert gateway.get("/v1/responses", headers=upgrade).status_code == 426
    assert gateway.get("/v1/responses").status_code == 405
