"""A real Ollama on loopback, serving a small model that is downloaded once into .cache/."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.support.servers import eventually, free_port, is_listening

CACHE = Path(__file__).parents[2] / ".cache" / "live"
SOURCE = "https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct/resolve/main"
FILES = [
    "config.json",
    "model.safetensors",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
]
MODELFILES = {"smol": "Modelfile", "smol-prefill": "Modelfile.prefill"}
HOW_TO_INSTALL = (
    "`ollama` is not on PATH. Get it from https://ollama.com/download, or with "
    "`micromamba create -p .cache/ollama -c conda-forge 'ollama=*=cpu*'` "
    "and add .cache/ollama/bin to PATH."
)


@pytest.fixture(scope="session")
def ollama_url():
    with running_ollama() as url:
        yield url


@contextmanager
def running_ollama():
    ollama = shutil.which("ollama") or pytest.fail(HOW_TO_INSTALL, pytrace=False)
    weights = CACHE / "weights"
    weights.mkdir(parents=True, exist_ok=True)
    for name in FILES:
        _download(f"{SOURCE}/{name}", weights / name)
    port = free_port()
    env = {"HOME": str(CACHE), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    with (CACHE / "ollama.log").open("w") as log:
        server = subprocess.Popen(
            [ollama, "serve"], env=env, stdout=log, stderr=log, start_new_session=True
        )
    try:
        eventually(lambda: is_listening(port))
        for model, name in MODELFILES.items():
            modelfile = shutil.copy(Path(__file__).with_name(name), CACHE)
            subprocess.run([ollama, "create", model, "--file", modelfile], env=env, check=True)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(server.pid, 9)  # with the process that runs the model
        server.wait()


def _download(url, path):
    if path.exists():
        return
    partial = path.with_suffix(".partial")
    with httpx.stream("GET", url, follow_redirects=True, timeout=300) as response:
        response.raise_for_status()
        with partial.open("wb") as file:
            file.writelines(response.iter_bytes())
    partial.rename(path)
