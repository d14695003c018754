"""A real model's answers are cut at many points and continued in each way; `-s` shows rates."""

from collections import Counter

import pytest

from gateway.config.loading import load_config
from tests.support.client import of_type, text_of
from tests.upstream.support import run_completion

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]  # it may wait for the download

PROMPTS = ["Write a story about a dragon.", "Explain why the sky is blue."]
# A profile decides the way, so Ollama is also addressed as two models of Claude.
WAYS = {
    "whole prefill": ("smol-prefill", "anthropic", "claude-haiku-4-5"),
    "prefill without the last word": ("smol-prefill", "ollama", None),
    "the same, on a template that ignores it": ("smol", "ollama", None),
    "repeat and go on": ("smol", "anthropic", "claude-opus-4-6"),
}


@pytest.mark.parametrize("temperature", [0, 0.7])
@pytest.mark.parametrize("way", WAYS)
def test_a_cut_answer_goes_on_whole_or_fails(ollama_url, write_config, way, temperature):
    name, wire, profile = WAYS[way]
    toml = f'[providers.live]\ntype = "{wire}"\nbase_url = "{ollama_url}"\n'
    toml += f'profiles = {{{name} = "{profile}"}}' if profile else ""
    config, counts = load_config(write_config(toml), {}), Counter()

    for prompt in PROMPTS:
        request = {"prompt": prompt, "temperature": temperature, "maxTokens": 40}
        tokens = of_type("delta", run_completion(config, f"live/{name}", None, **request))
        for cut in range(2, len(tokens) - 2, 4):
            *events, ending = run_completion(config, f"live/{name}", tokens[:cut], **request)

            counts["cuts"] += 1
            if ending["type"] == "error":
                assert (ending["code"], text_of(events)) == ("unavailable", "")
                continue
            text = ending["message"]["content"]
            assert text == text_of(tokens[:cut] + events)
            counts["joined"] += 1
            counts["at the first try"] += len(ending["attempts"]) == 1
            counts["as the uncut answer"] += text.startswith(text_of(tokens[: cut + 2]))

    print(f"\n{way}, temperature {temperature}: {dict(counts)}")
    assert counts["cuts"] >= 10
    if name == "smol-prefill" and temperature == 0:  # so the model should write the same again
        assert counts["as the uncut answer"] >= 0.8 * counts["cuts"]
