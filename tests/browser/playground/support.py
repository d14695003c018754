from playwright.sync_api import expect

from tests.support.wires import Call

WRITE = Call("c1", "write_file", '{"path":"a.txt","content":"first half#SECOND HALF"}')
AGENTS = """
[tools.count]
builtin = "word_count"
[tools.audit]
builtin = "word_count"
needs_approval = true
[tools.ask_clerk]
agent = "clerk"
[agents.clerk]
model = "fake/m"
tools = ["count"]
[agents.boss]
model = "fake/m"
tools = ["ask_clerk"]
[agents.auditor]
model = "fake/m"
tools = ["audit"]
reasoning = true
"""


def send(page, text="Hi"):
    page.get_by_label("Message").fill(text)
    page.get_by_label("Message").press("Enter")


def choose(page, label):
    page.get_by_label("Model or agent").select_option(label=label)


def expect_finish(page, *reasons):
    expect(page.locator(".finish")).to_have_text(list(reasons))


def texts_sent(request):
    """Each text and tool result in the history that the provider got."""
    blocks = [block for turn in request.body["messages"] for block in turn["content"]]
    return [text for block in blocks if (text := block.get("text") or block.get("content"))]
