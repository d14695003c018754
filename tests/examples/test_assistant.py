"""The example application, run under plain uvicorn as its docstring says."""

import asyncio
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import gateway
from tests.browser.conftest import QUIET
from tests.support.client import of_type
from tests.support.provider import Held, continued
from tests.support.servers import BASE_ENV, eventually, free_port, is_listening, program
from tests.support.wires import Answer, Call

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "assistant"
QUESTION = "Where is my order? My card is 4111 1111 1111 1111."
LOOKS = Answer("Let me look.", calls=[Call("call_1", "my_orders", "{}")])


class Deployment:
    """A copy of the example, whose process can be replaced on the same port."""

    def __init__(self, folder):
        self.folder = shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("*.db*"))
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = None

    def start(self):
        (options,) = re.findall(r" uvicorn (.*)", (self.folder / "app.py").read_text())
        env = BASE_ENV | {"PATH": os.environ["PATH"], "SESSION_SECRET": "s" * 32}
        env |= {
            "GATEWAY_DATA_DIR": str(self.folder / "data"),
            "GATEWAY__SERVER__DRAIN_SECONDS": "1",
        }
        command = [sys.executable, "-m", "uvicorn", *options.split(), "--port", str(self.port)]
        self.process = subprocess.Popen(command, cwd=self.folder, env=env)
        eventually(lambda: is_listening(self.port) or self.process.poll() is not None)

    def stop(self, how=signal.SIGTERM):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(60)


@pytest.fixture
def shop(tmp_path, cleanup):
    shop = Deployment(tmp_path / "shop")
    cleanup.callback(shop.stop, signal.SIGKILL)
    return shop


def test_two_users_with_one_chat_id_go_through_a_deploy_in_mid_run(shop, provider, holding):
    config = shop.folder / "gateway.toml"
    real_model = config.read_text().replace("sandbox/demo", "anthropic/m")
    config.write_text(provider.section("anthropic") + real_model)
    is_deployed = threading.Event()

    def answer_about(item):
        return f"I have found your {item} and it is on its way to you."

    def model(request):
        if not (found := re.search("kettle|ladder", request.raw.decode())):
            return LOOKS
        answer = continued(Answer(answer_about(found[0])), request)
        return answer if is_deployed.is_set() else Held(answer, "its")

    provider.script(model)
    shop.start()
    ann, bob = holding(shop), holding(shop)
    assert ann.refusal("/llm/v1/stream", agent="assistant")[0] == 401
    assert ann.post("/session", json={"user": "ann", "password": "guess"}).status_code == 401
    for name, session in ("ann", ann), ("bob", bob):
        session.post("/session", json={"user": name, "password": "demo"}).raise_for_status()

    def deploy():
        provider.request(3)
        shop.stop()
        is_deployed.set()
        shop.start()

    async def on_the_page(session):
        messages = [{"role": "user", "content": QUESTION}]
        request = {"agent": "assistant", "messages": messages, "metadata": {"chat": "c1"}}
        async with gateway.Client(f"{shop.url}/llm", cookies=session.cookies) as client:
            return [event async for event in client.stream(request)]

    def with_use_chat_and_leave(session):
        message = {"id": "m1", "role": "user", "parts": [{"type": "text", "text": QUESTION}]}
        body = {"id": "c1", "messages": [message], "agent": "assistant"}
        with session.stream("POST", "/llm/v1/ai-sdk/chat", json=body) as response:
            assert any("ladder" in line for line in response.iter_lines())

    async def both():
        with_use_chat_and_leave(bob)
        return (await asyncio.gather(on_the_page(ann), asyncio.to_thread(deploy)))[0]

    events = asyncio.run(both())

    written = "".join(event["delta"] for event in of_type("agent.trip.streaming", events))
    assert written == LOOKS.text + answer_about("kettle")
    assert [event["cause"] for event in of_type("agent.trip.recovered", events)] == ["deploy"]
    assert len(of_type("agent.tool.called", events)) == 1

    resumed = bob.get("/llm/v1/ai-sdk/chat/c1/stream").text
    assert ("ladder" in resumed, "kettle" in resumed, '"finish"' in resumed) == (True, False, True)
    assert ann.get("/llm/v1/ai-sdk/chat/c1/stream").status_code == 204
    assert bob.get(f"/llm/v1/streams/{events[0]['id']}").status_code == 403

    for session, item in (ann, "kettle"), (bob, "ladder"):
        saved = eventually(lambda session=session: session.get("/chats/c1").json()["messages"])
        assert [message["role"] for message in saved] == ["user", "assistant", "tool", "assistant"]
        assert saved[-1]["content"] == answer_about(item)

    seen = b"".join(request.raw for request in provider.requests).decode() + str(events)
    assert not re.search("4111 1111|kim@", seen)


def test_each_user_has_a_budget(shop, holding):
    config = shop.folder / "gateway.toml"
    config.write_text(config.read_text().replace("output = 5", "output = 4000"))
    shop.start()
    ann, bob = holding(shop), holding(shop)
    for name, session in ("ann", ann), ("bob", bob):
        session.post("/session", json={"user": name, "password": "demo"}).raise_for_status()

    def status(session):
        request = {"agent": "assistant", "prompt": "Hi"}
        return session.post("/llm/v1/complete", json=request).status_code

    assert status(ann) == 200
    assert any(status(ann) == 402 for _ in range(4))
    assert status(bob) == 200


def test_the_page_keeps_its_answer_through_a_reload(shop):
    shop.start()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=program("chromium"), args=QUIET
        ).new_page()
        page.goto(shop.url)
        page.get_by_label("Name").fill("ann")
        page.get_by_label("Password").fill("demo")
        page.get_by_role("button", name="Sign in").click()
        page.get_by_label("Question").fill("Where is <b>it</b>?")
        page.get_by_role("button", name="Send").click()
        lines = page.locator("#log p")
        expect(lines.nth(1)).to_contain_text("sandbox", timeout=20_000)

        for _ in "in mid-answer", "when it is saved":
            page.reload()
            expect(lines.last).to_contain_text("would use that result", timeout=20_000)
            expect(lines).to_contain_text(["Where is <b>it</b>?", "my_orders", "[redacted]"])
            expect(lines).to_have_count(3)
            expect(page.get_by_role("button", name="Send")).to_be_enabled()
