import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[3] / "docs" / "clients.md").read_text(encoding="utf-8")


@pytest.fixture
def example(serve):
    """`example(language)` is the page's, pointed at `gateway` or one with no configuration."""

    def find(language, gateway=None):
        (code,) = re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)
        return code.replace("http://127.0.0.1:8080", (gateway or serve()).url)

    return find
