"""The body of a Messages request that goes to Anthropic's API as its client wrote it.

Content, tools and unknown fields go as they were written. The adapted request still decides the
hints that a model may reject, and which messages are sent: one that the gateway has changed or
added is built from its unified form.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import takewhile

from gateway.model.messages import (
    AssistantMessage,
    Cache,
    Message,
    SystemMessage,
    TextPart,
    ToolMessage,
    UserMessage,
)
from gateway.model.passthrough import Passthrough, WrittenMessage, digest_of_message
from gateway.providers.adapt.caching import cache_control
from gateway.providers.adapt.draft import Draft
from gateway.providers.adapt.history import (
    CONTINUE,
    EMPTY,
    START,
    Exchange,
    alternate,
    in_place_of_file,
    newest_question,
    open_blocks,
    portable_id,
    tagged_as_system,
)
from gateway.providers.adapt.request import sendable_name
from gateway.providers.anthropic.blocks import sendable
from gateway.providers.anthropic.content import container_in, part_block, result_block, turn_blocks
from gateway.providers.base import drop_empty
from gateway.providers.profiles.profile import Profile
from gateway.util.jsonio import JsonObject

_THINKING = ("thinking", "redacted_thinking")
_DEPTH = ("type", "budget_tokens")  # the keys of `thinking` that are adapted to the model
_NOT_IN_AN_ID = re.compile(r"[^A-Za-z0-9_-]")
_BUDGET_MODEL_WITH_EFFORT = re.compile(r"opus-4[.-]5")


def beta_header(passthrough: Passthrough, configured: Mapping[str, str]) -> dict[str, str]:
    """The header that names the client's betas beside the operator's."""
    values = (value for name, value in configured.items() if name.lower() == "anthropic-beta")
    betas = [*(beta.strip() for value in values for beta in value.split(",")), *passthrough.betas]
    return {"anthropic-beta": ",".join(dict.fromkeys(betas))} if betas else {}


def profile_for(passthrough: Passthrough, profile: Profile) -> Profile:
    """Adjust a profile for an effort without `thinking`, which does not make Claude think."""
    if not _has_effort_alone(passthrough) or profile.thinks_by_default:
        return profile
    forced_tool = "always" if profile.forced_tool == "without thinking" else profile.forced_tool
    return replace(profile, not_while_thinking=frozenset(), forced_tool=forced_tool)


def passthrough_body(
    adapted: JsonObject, passthrough: Passthrough, draft: Draft, origin: str, *, is_claude: bool
) -> JsonObject:
    """Combine what the client wrote with `adapted`, the body's options as the model takes them."""
    request = draft.request
    history = list(_history(passthrough, draft, origin))
    leading = list(takewhile(_is_plain_system, history))
    # Any other model would read Claude Code's line as a prompt whose start never stays the same.
    added = [passthrough.attribution if is_claude else "", request.system or ""]
    system = [*map(part_block, added), *(b for message in leading for b in message["content"])]
    messages = _messages(history[len(leading) :], passthrough, draft)
    tools = _tools(adapted.get("tools", []), passthrough, draft)
    body = adapted | {"container": _container(request.history, origin)} | passthrough.other_fields
    body |= {
        "system": _sendable(system, draft),
        "messages": messages,
        "tools": tools,
        "tool_choice": _tool_choice(adapted, passthrough) if tools else None,
        "thinking": _thinking(adapted.get("thinking"), passthrough, draft),
        "output_config": _output_config(adapted.get("output_config", {}), passthrough, draft),
    }
    blocks = (*system, *tools, *(block for message in messages for block in message["content"]))
    if draft.profile.cache is None:
        body.pop("cache_control", None)
        if request.cache or request.has_cache_markers:
            draft.warn("cache", "left out, since this model has no cache to ask for")
    elif request.cache and not any(block.get("cache_control") for block in blocks):
        body = cache_control(request.cache) | body  # An alias may have asked for it.
    return drop_empty(**body)


def _history(passthrough: Passthrough, draft: Draft, origin: str) -> Iterator[JsonObject]:
    """Each message of the request in Anthropic's form: as it was written, if it is unchanged."""
    unused: defaultdict[str, deque[WrittenMessage]] = defaultdict(deque)
    for each in passthrough.messages:
        unused[each.digest].append(each)
    history = draft.request.history
    newest, call_ids = newest_question(history), _CallIds()
    for position, message in enumerate(history):
        forms = unused[digest_of_message(message)]
        written = forms.popleft().written if forms else None
        # Blocks that the gateway kept or carried have the thinking that the written turn lacks.
        if isinstance(message, AssistantMessage) and (message.tool_calls or not written):
            turn = _marked(sendable(_own_blocks(message, position, origin), None), message.cache)
            written = {"role": "assistant", "content": turn} if turn else written
        written = written or _rebuilt(message)
        blocks = [call_ids.made_valid(block, position) for block in written["content"]]
        yield written | {"content": blocks if position == newest else _readable(blocks, draft)}
    if any(each.is_essential for forms in unused.values() for each in forms):
        reason = "since the gateway had to change its message"
        draft.warn("messages", f"a block that only Anthropic reads was left out, {reason}")


class _CallIds:
    """Gives each call an id that Claude takes: of few characters, and unique in the history.

    Another target of the alias may have made the call, and some models count from 0 in each turn.
    """

    def __init__(self) -> None:
        self._latest: dict[str, str] = {}
        self._used: set[str] = set()

    def made_valid(self, block: JsonObject, position: int) -> JsonObject:
        match block:
            case {"type": "tool_use", "id": str(written)}:
                sent = _NOT_IN_AN_ID.sub("_", written)
                if sent in self._used:
                    sent = portable_id(written, position)
                self._used.add(sent)
                self._latest[written] = sent
                return block | {"id": sent}
            case {"type": "tool_result", "tool_use_id": str(written)}:
                return block | {"tool_use_id": self._latest.get(written, written)}
        return block


def _readable(blocks: list[JsonObject], draft: Draft) -> list[JsonObject]:
    """Replace the images and documents of an earlier message, if the model has rejected those."""
    profile, kept = draft.profile, []
    is_taken = {"image": profile.takes_earlier_images, "document": profile.takes_earlier_files}
    if all(is_taken.values()):
        return blocks
    for block in blocks:
        if not is_taken.get(block["type"], True):
            text = in_place_of_file(block["source"].get("media_type") or block["type"])
            block = part_block(text) | drop_empty(cache_control=block.get("cache_control"))
            reason = "since this model does not take it"
            draft.warn("messages", f"an earlier image or file was left out, {reason}")
        elif block["type"] == "tool_result" and isinstance(block.get("content"), list):
            block = block | {"content": _readable(block["content"], draft)}
        kept.append(block)
    return kept


def _own_blocks(message: Message, position: int, origin: str) -> list[JsonObject]:
    blocks = message.blocks if isinstance(message, AssistantMessage) else None
    return open_blocks(blocks, position) if blocks and blocks.origin == origin else []


def _container(history: list[Message], origin: str) -> object:
    """The container of a kept turn whose calls the request answers."""
    for position in reversed(range(len(history))):
        if not isinstance(history[position], ToolMessage):
            return container_in(_own_blocks(history[position], position, origin))
    return None


def _rebuilt(message: Message) -> JsonObject:
    """Write a message that has no written form."""
    match message:
        case UserMessage(content=list(parts)):
            blocks = [
                block
                for part in parts
                for block in _marked(
                    [part_block(part.text if isinstance(part, TextPart) else part)], part.cache
                )
            ]
            return {"role": "user", "content": blocks}
        case UserMessage():
            return {"role": "user", "content": list(map(part_block, message.parts))}
        case SystemMessage():
            role, blocks = "system", [part_block(message.content)]
        case AssistantMessage():
            calls = [Exchange(call.id, call.name, call.input, {}) for call in message.tool_calls]
            role, blocks = "assistant", turn_blocks(message.content, calls)
        case ToolMessage():
            result = Exchange(
                message.call_id, "", {}, {}, message.text, message.is_error, message.media
            )
            role, blocks = "user", [result_block(result)]
    return {"role": role, "content": _marked(blocks, message.cache)}


def _marked(blocks: list[JsonObject], cache: Cache | None) -> list[JsonObject]:
    return [*blocks[:-1], blocks[-1] | cache_control(cache)] if cache and blocks else blocks


def _is_text(message: JsonObject) -> bool:
    return all(block["type"] == "text" for block in message["content"])


def _is_plain_system(message: JsonObject) -> bool:
    has_options = message.keys() != {"role", "content"}
    return message["role"] == "system" and _is_text(message) and not has_options


def _messages(
    history: Iterable[JsonObject], passthrough: Passthrough, draft: Draft
) -> list[JsonObject]:
    messages: list[JsonObject] = []
    run: list[tuple[str, list[JsonObject]]] = []
    for message in history:
        if message["role"] != "system":
            run.append((message["role"], _sendable(message["content"], draft)))
        elif _is_plain_system(message) or (
            _is_text(message) and not draft.profile.takes_system_options
        ):
            if not _is_plain_system(message):
                draft.warn(
                    "messages",
                    "a system message's options were left out, since this model takes none",
                )
            # Older models reject this role among the messages, and Sonnet 5 ignores it.
            said = _sendable(message["content"], draft)
            run.append(("user", [b | part_block(tagged_as_system(b["text"])) for b in said]))
        else:
            messages += [*alternate(run, "content"), message]
            run = []
    messages = messages + alternate(run, "content") or [_question(START)]
    first_question = next((message for message in messages if message["role"] == "user"), None)
    if draft.request_in_words and first_question:
        first_question["content"].append(part_block(draft.request_in_words))
    may_prefill = draft.profile.takes_prefill or passthrough.resumes
    if _is_prefill(messages[-1]) and not may_prefill:
        draft.warn("messages", "a request to continue was added, since this model takes no prefill")
        messages.append(_question(CONTINUE))
    return messages


def _question(text: str) -> JsonObject:
    return {"role": "user", "content": [part_block(text)]}


def _sendable(blocks: list[JsonObject], draft: Draft) -> list[JsonObject]:
    kept = []
    for block in blocks:
        kind = block.get("type")
        if kind == "text" and not str(block.get("text")).strip():
            continue
        if kind in _THINKING and not draft.profile.takes_blocks:
            draft.warn("messages", "earlier thinking was left out, since it was refused")
            continue
        if kind == "tool_use":
            block = block | {"name": _sent_name(block.get("name") or "unnamed", draft)}
        if kind == "tool_result" and block.get("is_error") and not block.get("content"):
            block = block | {"content": EMPTY}  # An error must say something.
        if draft.profile.cache is None:
            block = {key: value for key, value in block.items() if key != "cache_control"}
        kept.append(block)
    return kept


def _sent_name(name: str, draft: Draft) -> str:
    return draft.sent_names.get(name) or sendable_name(name, draft.profile.tool_names, ())


def _tools(adapted: list[JsonObject], passthrough: Passthrough, draft: Draft) -> list[JsonObject]:
    by_name = {tool.get("name"): tool for tool in adapted}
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


def _tool_choice(adapted: JsonObject, passthrough: Passthrough) -> JsonObject | None:
    """The adapted choice, unless the client forces one of Anthropic's own tools."""
    ours, written = adapted.get("tool_choice"), passthrough.tool_choice
    return ours if ours and (not written or written["type"] == ours["type"]) else written


def _thinking(
    adapted: JsonObject | None, passthrough: Passthrough, draft: Draft
) -> JsonObject | None:
    written = passthrough.thinking
    if written is None:
        return None if _has_effort_alone(passthrough) else adapted
    if adapted is None or adapted["type"] not in ("adaptive", "enabled"):
        return adapted
    depth = {key: value for key, value in adapted.items() if key in _DEPTH}
    not_sent = {*_DEPTH, *draft.profile.unknown_fields}
    return depth | drop_empty(
        **{key: value for key, value in written.items() if key not in not_sent}
    )


def _output_config(adapted: JsonObject, passthrough: Passthrough, draft: Draft) -> JsonObject:
    """Merge the two configurations. Claude takes an effort beside any form of thinking."""
    written, profile = passthrough.output_config, draft.profile
    takes_effort = profile.thinking in ("adaptive", "between_tools")
    takes_effort |= bool(_BUDGET_MODEL_WITH_EFFORT.search(draft.model))
    config = {key: value for key, value in written.items() if key not in ("effort", "format")}
    if takes_effort and written.get("effort") in profile.efforts:
        config["effort"] = written["effort"]
    elif _has_effort_alone(passthrough) and "effort" not in adapted:
        draft.warn("reasoning", "the effort was left out, since this model takes none")
    return config | adapted


def _has_effort_alone(passthrough: Passthrough) -> bool:
    return passthrough.thinking is None and bool(passthrough.output_config.get("effort"))


def _is_prefill(last: JsonObject) -> bool:
    """Whether it is a prefill, and not a turn that paused for a server tool or a compaction."""
    kinds = {block["type"] for block in last["content"]}
    return last["role"] == "assistant" and kinds <= {"text", *_THINKING}
