"""`/openapi.json` is sound enough to generate a client from."""

import jsonschema
import pytest


@pytest.fixture
def document(serve):
    return serve().get("/openapi.json").json()


def objects_in(node):
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from objects_in(child)


def validator(schema, document):
    return jsonschema.Draft202012Validator(schema | {"components": document["components"]})


def test_each_default_fits_its_schema(document):
    schemas = [node for node in objects_in(document["components"]) if "default" in node]

    assert schemas
    assert [s for s in schemas if not validator(s, document).is_valid(s["default"])] == []


def test_each_reference_leads_to_a_schema_with_a_plain_name(document):
    used = {node["$ref"].rpartition("/")[2] for node in objects_in(document) if "$ref" in node}

    assert used <= document["components"]["schemas"].keys()
    assert [name for name in used if name.startswith("gateway")] == []


@pytest.mark.parametrize("content", ["Hi", [{"type": "text", "text": "Hi"}]])
@pytest.mark.parametrize("path", ["/v1/stream", "/v1/chat/completions", "/v1/messages"])
def test_it_allows_a_usual_request(document, path, content):
    body = document["paths"][path]["post"]["requestBody"]["content"]["application/json"]

    request = validator(body["schema"], document)

    request.validate({"model": "a/b", "messages": [{"role": "user", "content": content}]})
    assert not request.is_valid({"model": "a/b", "messages": [{"content": content}]})


def test_it_describes_the_list_of_models(serve, document):
    gateway = serve('[providers.s]\ntype = "sandbox"\n[agents.helper]\nmodel = "s/demo"')
    content = document["paths"]["/v1/models"]["get"]["responses"]["200"]["content"]
    listing = validator(content["application/json"]["schema"], document)

    listing.validate(gateway.get("/v1/models").json())
    assert not listing.is_valid({"object": "list"})
