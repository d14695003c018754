"""`web_search_options`, and the annotations of its answer."""

import openai
import pytest

from tests.formats.chat_completions.support import ask, assembled


@pytest.mark.parametrize("way", [assembled, ask])
def test_annotations_count_characters(serve, sdk, way):
    message = way(sdk(serve()), "sandbox/search", web_search_options={}).choices[0].message

    cited = [annotation.url_citation for annotation in message.annotations]
    assert [(each.url, message.content[each.start_index : each.end_index]) for each in cited] == [
        ("https://example.com/lisbon", "Lisbon 🌉 stands on seven hills."),
        ("https://example.org/trams", "Tram 28 climbs past the Sé."),
    ]


def test_the_users_location_reaches_the_provider(client, provider):
    location = {"type": "approximate", "approximate": {"city": "Oslo"}}

    ask(client, web_search_options={"user_location": location, "search_context_size": "low"})

    assert provider.request(0).body["tools"][0]["user_location"]["city"] == "Oslo"


def test_a_model_that_cannot_search_is_refused(client):
    with pytest.raises(openai.BadRequestError) as raised:
        ask(client, "ollama/m", web_search_options={})

    assert (raised.value.code, raised.value.param) == ("unsupported", "web_search_options")
