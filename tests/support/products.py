"""Sources, citations and the provider's tools, as a page would read them."""

from tests.support.client import of_type


def js_slice(text, start, end):
    return text.encode("utf-16-le")[2 * start : 2 * end].decode("utf-16-le")


def cited_texts(text, ending):
    """For each citation, its source's address or title, and the text that it spans."""
    names = {s["id"]: s.get("url") or s.get("title") for s in ending.get("sources", ())}
    return [
        (names[citation["sourceId"]], js_slice(text, citation["start"], citation["end"]))
        for citation in ending.get("citations", ())
    ]


def tool_steps(events):
    return [(event["name"], event["status"]) for event in of_type("provider-tool", events)]
