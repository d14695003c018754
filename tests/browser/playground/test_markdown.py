"""A model's Markdown is drawn as it streams, and can neither run nor load anything."""

import json

from playwright.sync_api import expect

from tests.browser.playground.support import expect_finish, send
from tests.support.provider import Held
from tests.support.wires import Answer, Call

DOCUMENT = """# Title

Some *stress*, `a < b` &amp; [a link][ref].

3. one

4. two
   - inner

```py
if a:

    print("<b>")
```

| a | b |
| - | -: |
| 1 | 2 |

> quoted

---

    indented

[ref]: https://example.com/
"""
DRAWN = (
    "<h1>Title</h1><p>Some <em>stress</em>, <code>a &lt; b</code> &amp; "
    '<a href="https://example.com/" title="https://example.com/" target="_blank" rel="noreferrer">'
    "a link</a>.</p>"
    '<ol start="3"><li><p>one</p></li><li><p>two</p><ul><li>inner</li></ul></li></ol>'
    '<pre data-language="py"><code>if a:\n\n    print("&lt;b&gt;")</code></pre>'
    '<table><thead><tr><th>a</th><th style="text-align: right;">b</th></tr></thead>'
    '<tbody><tr><td>1</td><td style="text-align: right;">2</td></tr></tbody></table>'
    "<blockquote><p>quoted</p></blockquote><hr><pre><code>indented</code></pre>"
)


def test_it_is_drawn_as_it_streams_and_whole_at_the_end(playground, provider):
    words = ["Title", "stress", "3.", "4.", "inner", "print", "-:", "quoted", "indented"]
    held = provider.script(Held(Answer(DOCUMENT), *words))
    text = playground.locator(".text")
    send(playground)

    for selector in "h1", "em", "ol", "li + li", "ul", "pre", "table", "blockquote":
        expect(text.locator(selector)).to_have_count(1)
        held.resume()
    expect(text.locator("hr + pre")).to_have_count(1)
    assert text.inner_html().partition("</p>")[2] == DRAWN.partition("</p>")[2]
    held.resume()

    expect(text.locator("a")).to_have_count(1)
    assert text.inner_html() == DRAWN


def test_nothing_in_it_runs_or_loads(playground, provider, gateway, proxy_to):
    elsewhere, requests = proxy_to().url, []
    provider.script(
        Answer(
            f"![a cat]({elsewhere}/cat.png) <img src='{elsewhere}/dog.png'> "
            "<script>oops()</script> [run](javascript:oops()) "
            f"[spend](/v1/stream?prompt=x) [spend]({gateway.url}/v1/stream)"
        )
    )
    playground.on("request", lambda request: requests.append(request.url))

    send(playground)

    expect(playground.locator(".text")).to_contain_text("<script>oops()</script> [run]")
    expect_finish(playground, "Finished")
    expect(playground.locator(".text a[href]")).to_have_text(["Image: a cat"])
    expect(playground.locator(".text :is(img, script)")).to_have_count(0)
    assert [url.partition("?")[0] for url in requests] == [f"{gateway.url}/v1/stream"]


def test_html_stays_text_wherever_a_model_writes_it(playground, provider):
    markup = "<img src=x><h6>big</h6>"
    call = Call("c1", "write_file", json.dumps({"path": markup, "content": "", markup: 1}))
    provider.script(Answer(markup, markup, [call]), Answer("Done"))
    playground.get_by_label("File tool").check()

    send(playground, markup)

    expect_finish(playground, "Finished")
    for place in (".prompt", ".thinking", ".text", "dt", "dd", ".outcome", "#curl"):
        expect(playground.locator(place, has_text=markup)).to_have_count(1)
    expect(playground.locator("img, h6")).to_have_count(0)


def test_a_block_of_code_keeps_its_scroll_and_selection_while_it_grows(playground, provider):
    held = provider.script(Held(Answer(f"```\n{'wide' * 200} first\nsecond\n```"), "first"))
    send(playground)
    code = playground.locator(".text pre")
    expect(code).to_contain_text("first")
    code.evaluate("""(pre) => {
        const text = pre.firstChild.firstChild;
        getSelection().setBaseAndExtent(text, 0, text, 4);
        pre.scrollLeft = 300;
    }""")

    held.resume()

    expect_finish(playground, "Finished")
    expect(code).to_contain_text("second")
    assert code.evaluate("(pre) => [pre.scrollLeft, String(getSelection())]") == [300, "wide"]
