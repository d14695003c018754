"""Claude Code and Codex under a budget, each on its own vendor's model and on others."""

import json
import re
from functools import partial
from itertools import pairwise

import pytest

from tests.support.wires import Answer, Call

CLAUDE, GPT, OPEN_MODEL = (
    "anthropic/claude-opus-5-5",
    "openai-responses/gpt-5.5",
    "openai-chat/qwen",
)
TASK, SUMMARY = "Find the first sailing.", "The user asked about ferries."

on_each_vendor = pytest.mark.parametrize("target", [CLAUDE, GPT, OPEN_MODEL])


def calling(name, **arguments):
    call = Call(f"call_{name}_0123456789", name, json.dumps(arguments))
    return Answer("One moment.", f"I need {name}.", [call])


def prompt_of(request):
    """A request's prompt in the order in which a provider caches it, without the cache markers."""
    body = json.loads(request.raw, object_hook=_unmarked)
    # Anthropic takes Claude Code's changing line out before it looks for a prefix.
    system = [b for b in body.get("system", []) if "billing-header" not in b["text"]]
    return [body["tools"], system, *body.get("messages", body.get("input"))]


def _unmarked(fields):
    return {key: value for key, value in fields.items() if key != "cache_control"}


def assert_cacheable(target, requests):
    for earlier, later in pairwise(requests):
        prefix = prompt_of(earlier)
        assert prompt_of(later)[: len(prefix)] == prefix
    for request in requests:
        assert (b'"cache_control"' in request.raw) == (target == CLAUDE)


@on_each_vendor
def test_claude_code_reads_a_file_and_goes_on(team_gateway, claude, provider, target):
    gateway = team_gateway("claude-*", target)
    provider.script(calling("Read", file_path="timetable.txt"), Answer("At nine."), Answer("Yes."))

    assert claude(gateway, "When does the ferry leave?") == "At nine."
    assert claude(gateway, "Are you sure?", "--continue") == "Yes."

    assert b"The ferry leaves at nine." in provider.requests[1].raw
    assert len(provider.requests) == 3
    assert_cacheable(target, provider.requests)
    assert (b"billing-header" in provider.requests[0].raw) == (target == CLAUDE)


@on_each_vendor
def test_claude_code_uses_a_sub_agent_and_compacts(team_gateway, claude, provider, target):
    gateway = team_gateway("claude-*", target)
    provider.script(
        calling("Agent", description="Sailings", prompt=TASK, run_in_background=False),
        Answer("It is at nine."),
        Answer("At nine."),
        Answer(f"<summary>{SUMMARY}</summary>"),
        Answer("Yes."),
    )

    assert claude(gateway, "When does the ferry leave?") == "At nine."
    claude(gateway, "/compact", "--continue")
    assert claude(gateway, "Are you sure?", "--continue") == "Yes."

    _, of_sub_agent, with_report, _, compacted = (r.raw.decode() for r in provider.requests)
    assert TASK in of_sub_agent
    assert "It is at nine." in with_report
    assert SUMMARY in compacted
    assert TASK not in compacted


def test_claude_codes_conversations_share_one_users_budget(team_gateway, claude, provider):
    gateway = team_gateway("claude-*", CLAUDE, usd_a_user=1)
    provider.script(Answer("At nine.", output_tokens=70_000))

    assert claude(gateway, "When does the ferry leave?") == "At nine."

    with pytest.raises(AssertionError, match="402"):
        claude(gateway, "This is another conversation.")
    assert len(provider.requests) == 1


@on_each_vendor
def test_codex_runs_a_command_and_goes_on(team_gateway, codex, provider, target):
    gateway = team_gateway("gpt-*", target)
    provider.script(
        calling("exec_command", cmd="cat timetable.txt"), Answer("At nine."), Answer("Yes.")
    )
    # Codex's own sandbox needs privileges that a container may lack.
    unconfined = "--config", 'sandbox_mode="danger-full-access"'

    assert codex(gateway, *unconfined, "When does the ferry leave?") == "At nine."
    assert codex(gateway, *unconfined, "resume", "--last", "Are you sure?") == "Yes."

    assert b"The ferry leaves at nine." in provider.requests[1].raw
    assert len(provider.requests) == 3
    assert_cacheable(target, provider.requests)
    keys = {request.body.get("prompt_cache_key") for request in provider.requests}
    assert len(keys) == 1
    assert (None not in keys) == (target == GPT)


@on_each_vendor
def test_codex_uses_a_sub_agent(team_gateway, codex, provider, target):
    def reply(request):
        text = request.raw.decode()
        if "When does the ferry leave?" not in text:
            return Answer("It is at nine.") if TASK in text else Answer("I was given no task.")
        if "It is at nine." in text:
            return Answer("At nine.")
        if spawned := re.search(r"agent_id\W+([\w-]{36})", text):
            return calling("multi_agent_v1__wait_agent", targets=[spawned[1]])
        if "call_tool_search" in text:
            return calling("multi_agent_v1__spawn_agent", message=TASK)
        return calling("tool_search", query="spawn agent wait")

    provider.script(reply)

    assert codex(team_gateway("gpt-*", target), "When does the ferry leave?") == "At nine."


@on_each_vendor
def test_the_agents_of_codex_send_each_other_messages(team_gateway, codex, provider, target):
    def reply(request):
        text = request.raw.decode()
        if "When does the ferry leave?" not in text:
            return Answer("It is at nine.") if TASK in text else Answer("I was given no task.")
        if "It is at nine." in text:
            return Answer("At nine.")
        if "call_collaboration__spawn_agent" in text:
            return calling("collaboration__wait_agent")
        return calling(
            "collaboration__spawn_agent", task_name="clerk", message=TASK, fork_turns="none"
        )

    provider.script(reply)
    gateway = team_gateway("gpt-*", target)

    assert codex(gateway, "--model", "gpt-6-astra", "When does the ferry leave?") == "At nine."
    assert any(b"Message from /root to /root/clerk" in r.raw for r in provider.requests)
    assert not any(b'"encrypted":' in request.raw for request in provider.requests)


@on_each_vendor
@pytest.mark.parametrize("known_as", ["gateway", "openai"])
def test_codex_compacts_a_full_context(team_gateway, codex, provider, target, known_as):
    """Where Codex takes the gateway for OpenAI, it tries a WebSocket and asks it to compact."""
    codex = partial(codex, provider=known_as)
    gateway = team_gateway("gpt-*", target)
    provider.script(Answer("At nine.", input_tokens=260_000), Answer(SUMMARY), Answer("Yes."))

    assert codex(gateway, "When does the ferry leave?") == "At nine."
    assert codex(gateway, "resume", "--last", "Are you sure?") == "Yes."

    compacted = provider.requests[2].raw.decode()
    assert SUMMARY in compacted
    assert "At nine." not in compacted
