"""The manual's example of `useChat` runs."""

import json
import subprocess


def test_the_use_chat_example_renders_an_agents_run(example, node):
    command = [*node("render.js"), "The tool returned"]

    output = subprocess.check_output(command, input=example("jsx"), encoding="utf-8", timeout=60)

    paragraphs = json.loads(output)
    assert paragraphs[0] == "Count my words"
    assert "tool-sandbox_word_count: output-available" in paragraphs
