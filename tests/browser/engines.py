"""What the tests that run in both Chromium and Firefox share."""

import re
import time

import pytest

in_both_browsers = pytest.mark.parametrize("engine", ["chromium", "firefox"])


def expect_text(page, selector, pattern):
    """Waits until the whole text of what `selector` finds, joined by `|`, matches `pattern`."""
    read = "(query) => [...document.querySelectorAll(query)].map((n) => n.textContent).join('|')"
    deadline = time.monotonic() + 60
    while not re.fullmatch(pattern, text := page.evaluate(read, selector), re.DOTALL):
        assert time.monotonic() < deadline, f"{selector} has {text!r}"
        time.sleep(0.02)
