"""Images and documents, in each provider's form."""

import json

import pytest

from tests.providers.bodies import (
    PDF,
    body,
    holds,
    with_media,
)
from tests.support.wires import WIRES


@pytest.mark.parametrize(
    ("wire", "fragment"),
    [
        (
            "anthropic",
            {
                "type": "document",
                "source": {"type": "base64", "media_type": "application/pdf", "data": PDF},
            },
        ),
        (
            "openai-responses",
            {"filename": "document.pdf", "file_data": f"data:application/pdf;base64,{PDF}"},
        ),
        (
            "openai-chat",
            {"filename": "document.pdf", "file_data": f"data:application/pdf;base64,{PDF}"},
        ),
        ("gemini", {"inlineData": {"mimeType": "application/pdf", "data": PDF}}),
        (
            "bedrock",
            {"document": {"format": "pdf", "source": {"bytes": PDF}, "name": "document 1"}},
        ),
    ],
)
@pytest.mark.parametrize("data", [PDF, "JVBE\nRg", f"data:application/pdf;base64,{PDF}"])
def test_a_pdf_however_its_base64_was_made(adapter, wire, fragment, data):
    assert holds(body(adapter(wire), messages=with_media("application/pdf", data=data)), fragment)


@pytest.mark.parametrize("wire", WIRES[:4])
def test_an_image_by_url_is_left_for_the_provider_to_fetch(adapter, wire):
    url = "https://example.com/a.png"

    assert url in json.dumps(body(adapter(wire), messages=with_media("image/png", url=url)))
