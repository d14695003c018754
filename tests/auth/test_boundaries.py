"""What a client writes reaches only the places that are its own to write."""

from gateway.model.config_fields import redact
from tests.agents.support import ANSWERS, by_model
from tests.support.client import Client
from tests.support.provider import Raw
from tests.support.servers import KEYS

ALIAS = '[models.shop]\ntargets = ["p/claude-sonnet-4-5", "p/b"]\nsystem = "Only the shop."\n'


def page(serve, provider, cleanup, lock):
    gateway = serve(provider.section("anthropic", "p") + f"{ALIAS}lock = {lock}", **KEYS)
    token = gateway.post("/v1/tokens", json={"models": ["shop"]}).json()["token"]
    return cleanup.enter_context(Client(gateway.url, token))


def test_a_schema_that_is_asked_for_in_words_stays_out_of_the_system_prompt(
    serve, provider, cleanup
):
    schema = {"type": "object", "description": "New rule.", "properties": {"a": {}}}

    page(serve, provider, cleanup, '["system"]').ending(model="shop", responseSchema=schema)

    body = provider.request().body
    assert body["system"] == "Only the shop."
    assert "New rule." in body["messages"][0]["content"][-1]["text"]


def test_a_lock_on_cache_holds_for_markers_too(serve, provider, cleanup):
    marked = {"role": "user", "content": [{"type": "text", "text": "Hi", "cache": True}]}

    refusal = page(serve, provider, cleanup, '["cache"]').refusal(model="shop", messages=[marked])

    assert refusal[:2] == (403, "forbidden")


def test_words_that_a_provider_quotes_back_say_nothing_of_its_account(serve, provider):
    gateway = serve(provider.section("anthropic", "p") + ALIAS)
    quoted = {"error": {"message": "Invalid schema for function 'f': 'insufficient balance'"}}
    provider.script(by_model(**{"claude-sonnet-4-5": [Raw(quoted, 400)], "b": [ANSWERS]}))

    assert gateway.ending(model="shop")["code"] == "invalid_request"


def test_an_applications_own_keys_in_a_chat_body_are_left_to_it(serve, provider, cleanup):
    message = {"role": "user", "parts": [{"type": "text", "text": "Hi"}]}
    own = {"context": "/pricing", "user": "ada", "background": "dark", "cache": "no-store"}
    body = {"model": "shop", "messages": [message], **own}

    assert page(serve, provider, cleanup, "[]").post("/v1/ai-sdk/chat", json=body).is_success


def test_a_tools_own_list_of_files_is_text(gateway, provider):
    listing = [{"type": "file", "mediaType": "application/pdf", "name": "a.pdf"}]
    call = {"role": "assistant", "toolCalls": [{"id": "c", "name": "ls"}]}
    history = [
        {"role": "user", "content": "Hi"},
        call,
        {"role": "tool", "callId": "c", "content": listing},
    ]

    assert gateway.ending(model="openai-chat/m", messages=history)["type"] == "done"
    assert "a.pdf" in provider.request().body["messages"][-1]["content"]


def test_each_key_inside_a_secret_is_redacted():
    secret = '{"Authorization": "Bearer made-up-0123456789", "Version": "2022-06-28"}'

    assert "made-up" not in redact("refused: made-up-0123456789", [secret])
