"""Sources, citations and the provider's tools, as a page would read them."""

from tests.support.client import of_type
from tests.support.wires import aws_frame, chat, sse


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


# The fixtures below are written, not recorded. A claim is a piece of text with the address that
# supports it, or with None.

CITING_WIRES = ["anthropic", "openai-responses", "openai-chat", "gemini", "bedrock"]
DRAWING_WIRES = ["openai-responses", "openai-chat", "gemini", "bedrock"]
PNG = "iVBORw0KGgo="


def searched(wire, claims):
    """A body in which the provider searches for "lisbon" and answers with these claims."""
    return _SEARCHES[wire](claims)


def drew(wire, data=PNG):
    """A body with an image, and the text "Here."."""
    match wire:
        case "openai-responses":
            reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "e"}
            call = {"type": "image_generation_call", "id": "ig_1", "result": data}
            return responses_body(reasoning, call, responses_message("Here."))
        case "openai-chat":
            image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
            return sse(chat({"content": "Here.", "images": [image]}, "stop"))
        case "gemini":
            image = {"inlineData": {"mimeType": "image/png", "data": data}, "thoughtSignature": "s"}
            return gemini_body([{"text": "Here."}, image])
    pieces = [{"image": {"source": {"bytes": piece}}} for piece in (data[:4], data[4:])]
    return bedrock_body(({"image": {"format": "png"}}, pieces), (None, [{"text": "Here."}]))


def anthropic_body(*blocks, stop="end_turn", **usage):
    """A block is its start, or its start and its deltas."""
    events = [{"type": "message_start", "message": {"usage": {"input_tokens": 1}}}]
    for index, block in enumerate(blocks):
        start, deltas = block if isinstance(block, tuple) else (block, [])
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage})
    return sse(*events, {"type": "message_stop"})


def responses_body(*items, **response):
    events = []
    for index, item in enumerate(items):
        announced = {"type": item["type"], "id": item.get("id")}
        events.append(
            {"type": "response.output_item.added", "output_index": index, "item": announced}
        )
        for content in item.get("content", ()):
            delta = {"output_index": index, "delta": content["text"]}
            events.append({"type": "response.output_text.delta", **delta})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    response = {"usage": {"input_tokens": 1, "output_tokens": 1}} | response
    return sse(*events, {"type": "response.completed", "response": response})


def responses_message(text, *annotations):
    content = {"type": "output_text", "text": text, "annotations": list(annotations)}
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": [content]}


def gemini_body(parts, **metadata):
    chunks = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    last = {"finishReason": "STOP", **metadata}
    return sse(*chunks, {"candidates": [last], "usageMetadata": {"promptTokenCount": 1}})


def bedrock_body(*blocks):
    frames = []
    for index, (start, deltas) in enumerate(blocks):
        at = {"contentBlockIndex": index}
        frames += [aws_frame("contentBlockStart", at | {"start": start})] if start else []
        frames += [aws_frame("contentBlockDelta", at | {"delta": delta}) for delta in deltas]
        frames.append(aws_frame("contentBlockStop", at))
    frames.append(aws_frame("messageStop", {"stopReason": "end_turn"}))
    return b"".join([*frames, aws_frame("metadata", {"usage": {"inputTokens": 1}})])


def url_citation(url, start, end):
    return {"type": "url_citation", "url": url, "start_index": start, "end_index": end}


def _spans(claims, length=len):
    offset = 0
    for text, url in claims:
        if url:
            yield url, offset, offset + length(text), text
        offset += length(text)


def _anthropic(claims):
    use = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {}}
    found = [
        {"type": "web_search_result", "url": url, "encrypted_content": "secret"}
        for _, url in claims
        if url
    ]
    blocks = [
        (use, [{"type": "input_json_delta", "partial_json": '{"query": "lisbon"}'}]),
        {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": found},
    ]
    for text, url in claims:
        citation = {"type": "web_search_result_location", "url": url, "encrypted_index": "i"}
        deltas = [{"type": "citations_delta", "citation": citation}] if url else []
        deltas += [{"type": "text_delta", "text": character} for character in text]
        blocks.append(({"type": "text", "text": ""}, deltas))
    return anthropic_body(*blocks)


def _responses(claims):
    """Two claims to an entry of `content`, and two of those to a message."""
    items = [{"type": "web_search_call", "id": "ws_1", "action": {"query": "lisbon"}}]
    for at in range(0, len(claims), 2):
        pair = claims[at : at + 2]
        annotations = (url_citation(*span[:3]) for span in _spans(pair))
        message = responses_message("".join(text for text, _ in pair), *annotations)
        if at % 4:
            items[-1]["content"] += message["content"]
        else:
            items.append(message)
    return responses_body(*items)


def _chat(claims):
    tool = {"index": 0, "type": "search", "arguments": '{"query": "lisbon"}'}
    annotations = [{"url_citation": url_citation(*span[:3])} for span in _spans(claims)]
    return sse(
        chat({"executed_tools": [tool]}),
        chat({"executed_tools": [tool | {"output": ""}], "annotations": annotations}),
        *(chat({"content": text, "reasoning": "Hm."}) for text, _ in claims),
        chat(finish="stop") | {"usage": {"prompt_tokens": 1}},
    )


def _gemini(claims):
    spans = list(_spans(claims, lambda text: len(text.encode())))
    supports = [
        {"segment": {"startIndex": start, "endIndex": end, "text": text}}
        | {"groundingChunkIndices": [index]}
        for index, (_, start, end, text) in enumerate(spans)
    ]
    grounding = {
        "webSearchQueries": ["lisbon"],
        "groundingChunks": [{"web": {"uri": span[0]}} for span in spans],
        "groundingSupports": supports,
    }
    call = {"toolType": "GOOGLE_SEARCH_WEB", "id": "s1"}
    parts = [{"toolCall": call | {"args": {"queries": ["lisbon"]}}}, {"toolResponse": call}]
    return gemini_body(parts + [{"text": text} for text, _ in claims], groundingMetadata=grounding)


def _bedrock(claims):
    use = {"toolUseId": "t1", "name": "nova_grounding", "type": "server_tool_use"}
    blocks = [
        ({"toolUse": use}, [{"toolUse": {"input": '{"query": "lisbon"}'}}]),
        ({"toolResult": {"toolUseId": "t1"}}, [{"toolResult": [{"text": "[HIDDEN]"}]}]),
    ]
    for text, url in claims:
        cited = [{"citation": {"location": {"web": {"url": url}}}}] if url else []
        blocks.append((None, [*cited, {"text": text}]))
    return bedrock_body(*blocks)


_SEARCHES = dict(zip(CITING_WIRES, (_anthropic, _responses, _chat, _gemini, _bedrock), strict=True))
