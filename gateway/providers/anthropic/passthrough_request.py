"""A client's own Messages request, laid over the body that was fitted to the model.

Content, tools and unknown fields go as they were written. The fitted body still decides the hints
that a model may refuse, and holds whatever an alias adds.
"""

import re
from collections.abc import Mapping
from dataclasses import replace

from gateway.model.messages import AssistantMessage
from gateway.model.passthrough import Passthrough
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.history import CONTINUE, alternate, open_blocks
from gateway.providers.anthropic.blocks import sendable
from gateway.providers.base import drop_empty
from gateway.providers.profiles.profile import Profile
from gateway.util.jsonio import JsonObject

_THINKING = ("thinking", "redacted_thinking")
_DEPTH = ("type", "budget_tokens")  # the keys of `thinking` that are fitted to the model
_CALL_ID_KEYS = {"tool_use": "id", "tool_result": "tool_use_id"}
_NOT_IN_AN_ID = re.compile(r"[^A-Za-z0-9_-]")
_BUDGET_MODEL_WITH_EFFORT = re.compile(r"opus-4[.-]5")


def beta_header(passthrough: Passthrough, configured: Mapping[str, str]) -> dict[str, str]:
    """The client's betas beside the operator's."""
    values = (value for name, value in configured.items() if name.lower() == "anthropic-beta")
    betas = [*(beta.strip() for value in values for beta in value.split(",")), *passthrough.betas]
    return {"anthropic-beta": ",".join(dict.fromkeys(betas))} if betas else {}


def profile_for(passthrough: Passthrough, profile: Profile) -> Profile:
    """To Claude an effort alone does not turn thinking on, so it rules out no other hint."""
    if not _has_effort_alone(passthrough) or profile.thinks_by_default:
        return profile
    forced_tool = "always" if profile.forced_tool == "without thinking" else profile.forced_tool
    return replace(profile, not_while_thinking=frozenset(), forced_tool=forced_tool)


def laid_over(
    fitted: JsonObject, passthrough: Passthrough, draft: Draft, origin: str
) -> JsonObject:
    request = draft.request
    _take_back_warnings(draft)
    added = [_text(request.system)] if request.system else []
    system = _sendable([*added, *passthrough.system], draft)
    messages = _messages(passthrough, draft, origin)
    if draft.request_in_words:
        _say_in_first_question(draft.request_in_words, messages)
    is_prefill = messages and not passthrough.resumes and _is_prefill(messages[-1])
    if is_prefill and not draft.profile.takes_prefill:
        draft.warn("messages", "a request to continue was added, since this model takes no prefill")
        messages.append({"role": "user", "content": [_text(CONTINUE)]})
    tools = _tools(fitted.get("tools", []), passthrough, draft)
    body = fitted | passthrough.other_fields
    body |= {
        "system": system,
        "messages": messages or fitted["messages"],
        "tools": tools,
        "tool_choice": _tool_choice(fitted, passthrough) if tools else None,
        "thinking": _thinking(fitted.get("thinking"), passthrough, draft),
        "output_config": _output_config(fitted.get("output_config", {}), passthrough, draft),
    }
    blocks = (*system, *tools, *(block for message in messages for block in message["content"]))
    if draft.profile.cache is None:
        body.pop("cache_control", None)
    elif request.cache and not any(block.get("cache_control") for block in blocks):
        ttl = "1h" if (request.cache.ttl_seconds or 0) > 300 else None
        body.setdefault("cache_control", drop_empty(type="ephemeral", ttl=ttl))  # an alias asked
    return drop_empty(**body)


def _take_back_warnings(draft: Draft) -> None:
    """Those about the fitted messages and their cache markers, which are not sent."""
    void = ("messages", "cache") if draft.profile.cache else ("messages",)
    draft.warnings[:] = [warning for warning in draft.warnings if warning["field"] not in void]


def _messages(passthrough: Passthrough, draft: Draft, origin: str) -> list[JsonObject]:
    messages: list[JsonObject] = []
    run: list[tuple[str, list[JsonObject]]] = []
    turns = _replayable(draft, origin)
    for message in passthrough.messages:
        role, blocks = message["role"], message["content"]
        if role == "assistant" and not any(block["type"] in _THINKING for block in blocks):
            ids = frozenset(block["id"] for block in blocks if block["type"] == "tool_use")
            if replayed := turns.get(ids):
                blocks = _with_marker_of(blocks, replayed)
        if role != "system":
            run.append((role, _sendable(blocks, draft)))
        elif message.keys() == {"role", "content"} and all(b["type"] == "text" for b in blocks):
            # Older models refuse this role among the messages, and Sonnet 5 ignores it.
            said = _sendable(blocks, draft)
            run.append(("user", [b | _text(f"<system>\n{b['text']}\n</system>") for b in said]))
        else:
            messages += [*alternate(run, "content"), message]
            run = []
    return messages + alternate(run, "content")


def _say_in_first_question(words: str, messages: list[JsonObject]) -> None:
    for at, message in enumerate(messages):
        if message["role"] == "user":
            messages[at] = message | {"content": [*message["content"], _text(words)]}
            return


def _replayable(draft: Draft, origin: str) -> dict[frozenset[str], list[JsonObject]]:
    """By the ids of a turn's calls, the blocks that the gateway carried or restored for it."""
    turns = {}
    for position, message in enumerate(draft.request.messages):
        if isinstance(message, AssistantMessage) and message.tool_calls:
            blocks, ids = message.blocks, frozenset(call.id for call in message.tool_calls)
            if blocks and blocks.origin == origin:
                turns[ids] = sendable(open_blocks(blocks, position), None)
    return turns


def _with_marker_of(written: list[JsonObject], replayed: list[JsonObject]) -> list[JsonObject]:
    marker = written[-1].get("cache_control") if written else None
    return [*replayed[:-1], replayed[-1] | drop_empty(cache_control=marker)]


def _sendable(blocks: list[JsonObject], draft: Draft) -> list[JsonObject]:
    kept = []
    for block in blocks:
        kind = block.get("type")
        if kind == "text" and not str(block.get("text")).strip():
            continue
        if kind in _THINKING and not draft.profile.takes_blocks:
            draft.warn("messages", "earlier thinking was left out, since it was refused")
            continue
        if key := _CALL_ID_KEYS.get(str(kind)):  # another target of the alias may have made it
            block = block | {key: _NOT_IN_AN_ID.sub("_", str(block.get(key)))}
        if kind == "tool_use" and (sent_name := draft.sent_names.get(block["name"])):
            block = block | {"name": sent_name}
        if draft.profile.cache is None:
            block = {key: value for key, value in block.items() if key != "cache_control"}
        kept.append(block)
    return kept


def _tools(fitted: list[JsonObject], passthrough: Passthrough, draft: Draft) -> list[JsonObject]:
    by_name = {tool.get("name"): tool for tool in fitted}
    tools = []
    for written in passthrough.tools:
        name = written.get("name")
        ours = by_name.pop(draft.sent_names.get(str(name), name), {})
        if written.get("type") in (None, "custom"):
            # The name, the schema and `strict` are as the model takes them.
            tool = {key: value for key, value in written.items() if key != "strict"}
            tool |= {key: value for key, value in ours.items() if key != "cache_control"}
            if "eager_input_streaming" in ours:
                tool |= drop_empty(eager_input_streaming=written.get("eager_input_streaming"))
            tools.append(tool)
        else:
            tools.append(written)
    return _sendable([*tools, *by_name.values()], draft)


def _tool_choice(fitted: JsonObject, passthrough: Passthrough) -> JsonObject | None:
    """The unified request cannot force one of Anthropic's own tools."""
    ours, written = fitted.get("tool_choice"), passthrough.tool_choice
    return ours if ours and (not written or written["type"] == ours["type"]) else written


def _thinking(
    fitted: JsonObject | None, passthrough: Passthrough, draft: Draft
) -> JsonObject | None:
    written = passthrough.thinking
    if written is None:
        return None if _has_effort_alone(passthrough) else fitted
    if fitted is None or fitted["type"] not in ("adaptive", "enabled"):
        return fitted
    depth = {key: value for key, value in fitted.items() if key in _DEPTH}
    not_sent = {*_DEPTH, *draft.profile.unknown_fields}
    return depth | drop_empty(
        **{key: value for key, value in written.items() if key not in not_sent}
    )


def _output_config(fitted: JsonObject, passthrough: Passthrough, draft: Draft) -> JsonObject:
    """Claude takes an effort beside any form of thinking, which the unified request does not."""
    written, profile = passthrough.output_config, draft.profile
    takes_effort = profile.thinking in ("adaptive", "between_tools")
    takes_effort |= bool(_BUDGET_MODEL_WITH_EFFORT.search(draft.model))
    config = {key: value for key, value in written.items() if key not in ("effort", "format")}
    if takes_effort and written.get("effort") in profile.efforts:
        config["effort"] = written["effort"]
    elif _has_effort_alone(passthrough) and "effort" not in fitted:
        draft.warn("reasoning", "the effort was left out, since this model takes none")
    return config | fitted


def _has_effort_alone(passthrough: Passthrough) -> bool:
    return passthrough.thinking is None and bool(passthrough.output_config.get("effort"))


def _is_prefill(last: JsonObject) -> bool:
    """Every Claude goes on with a turn that paused for a server tool or a compaction."""
    kinds = {block["type"] for block in last["content"]}
    return last["role"] == "assistant" and kinds <= {"text", *_THINKING}


def _text(text: str) -> JsonObject:
    return {"type": "text", "text": text}
