"""Sources, files and the provider's own tools in `useChat`, and their way back."""

from tests.formats.ai_sdk.support import STEP, WITH_TOOL, metadata, shown
from tests.providers.bodies import holds
from tests.support.artifacts import PNG, anthropic_body, drew, js_slice, searched
from tests.support.provider import Raw
from tests.support.wires import Answer

URL = "https://a.example/"
CLAIMS = [("🚀 ", None), ("Hills.", URL)]
USE = {"type": "server_tool_use", "id": "srv_0", "name": "web_search", "input": {"query": "q"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srv_0", "content": []}
CITED = {"type": "text", "text": "Hills.", "citations": [{"url": URL}]}
ROCKET = {"type": "text", "text": "🚀 "}


def parts(page, kind):
    return [part for part in page.messages[-1]["parts"] if part["type"] == kind]


def cited(page):
    text = "".join(part["text"] for part in parts(page, "text"))
    return [js_slice(text, each["start"], each["end"]) for each in metadata(page)["citations"]]


def test_a_search_is_shown_and_goes_back_as_the_providers_own(open_page, gateway, provider):
    provider.script(Raw(searched("anthropic", CLAIMS)), Answer("Welcome."))

    page = open_page(gateway, model="anthropic/m", providerTools=["web_search"]).send()

    (source,) = parts(page, "source-url")
    found = {"sourceIds": [source["sourceId"]]}
    assert shown(page) == [
        STEP,
        ("tool-web_search", "output-available", {"query": "lisbon"}, found),
        ("source-url",),
        ("text", "done", "🚀 Hills."),
    ]
    assert (source["url"], cited(page), page.tool_calls) == (URL, ["Hills."], [])
    page.send("Thanks")
    kinds = [
        [block["type"] for block in m["content"]] for m in provider.request(1).body["messages"]
    ]
    assert kinds[1:] == [["server_tool_use", "web_search_tool_result", "text", "text"], ["text"]]


def test_an_input_that_comes_only_with_the_result_is_shown(open_page, gateway, provider):
    provider.script(Raw(searched("openai-responses", [("Hills.", "notes.txt")])))

    page = open_page(gateway, model="openai-responses/m").send()

    assert shown(page)[1] == ("tool-web_search", "output-available", {"query": "lisbon"}, {})
    assert [part["title"] for part in parts(page, "source-document")] == ["notes.txt"]


def test_an_image_goes_back_even_without_the_messages_metadata(open_page, gateway, provider):
    provider.script(Raw(drew("openai-responses")), Answer("Welcome."))
    page = open_page(gateway, model="openai-responses/m").send()
    saved = [message | {"metadata": {}} for message in page.messages]

    assert [part["url"] for part in parts(page, "file")] == [f"data:image/png;base64,{PNG}"]
    page.send("Thanks")
    open_page(gateway, model="openai-responses/m", messages=saved).send("Thanks")
    assert provider.request(1).body == provider.request(2).body
    assert holds(provider.request(2).body, PNG)


def test_an_agents_paused_search_is_one_part(open_page, gateway, provider):
    provider.script(
        Raw(anthropic_body(ROCKET, USE, stop="pause_turn")), Raw(anthropic_body(FOUND, CITED))
    )

    page = open_page(gateway, agent="helper").send()

    assert [(p["state"], p["input"]) for p in parts(page, "tool-web_search")] == [
        ("output-available", {"query": "q"})
    ]
    assert cited(page) == ["Hills."]


def test_a_tool_that_waits_for_the_page_ends_in_the_next_stream_and_its_replay(
    open_page, gateway, provider
):
    call = {"type": "tool_use", "id": "call_1", "name": "weather", "input": {}}
    provider.script(
        Raw(anthropic_body(ROCKET, USE, call, stop="tool_use")), Raw(anthropic_body(FOUND, CITED))
    )

    page = open_page(gateway, model="anthropic/m", **WITH_TOOL).send()
    resumed = open_page(gateway, messages=page.messages[:1]).call("resumeStream")

    assert [part["state"] for part in parts(page, "tool-web_search")] == ["output-available"]
    assert (shown(resumed), cited(resumed), cited(page)) == (shown(page), ["Hills."], ["Hills."])
    assert parts(resumed, "tool-web_search")[0]["callProviderMetadata"]


def test_a_failure_ends_a_search_and_a_restart_takes_it_back(open_page, gateway, serve, provider):
    whole = searched("anthropic", CLAIMS)
    provider.script(Raw(whole[: whole.index(b"event: content_block_start", 400)]))
    failed = open_page(gateway, model="anthropic/m").send()
    provider.script(Raw(whole[: whole.index(b"event: message_delta")]), Raw(whole))
    retrying = serve(provider.sections(retries=1))

    page = open_page(retrying, model="anthropic/m", restart=True).send()

    assert [part["state"] for part in parts(failed, "tool-web_search")] == ["output-error"]
    assert [part[0] for part in shown(page)[1:]] == ["tool-web_search", "source-url", "text"]
    assert cited(page) == ["Hills."]


def test_a_messages_usage_sums_the_searches_and_the_cost_of_its_steps(open_page, serve, provider):
    call = {"type": "tool_use", "id": "call_1", "name": "weather", "input": {}}
    provider.script(
        Raw(anthropic_body(USE, FOUND, call, stop="tool_use")), Raw(searched("anthropic", CLAIMS))
    )
    gateway = serve(provider.sections() + '[prices."anthropic/m"]\ninput = 1e6\noutput = 0')

    usage = metadata(open_page(gateway, model="anthropic/m", **WITH_TOOL).send())["usage"]

    assert (usage["providerToolUses"], usage["costUsd"]) == ({"web_search": 2}, 2)
