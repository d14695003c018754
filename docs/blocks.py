"""Replaces the part of a page that a program writes: what lies between two comments of one name."""

import re
from pathlib import Path


def filled(page: str, name: str, text: str) -> str:
    block = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.DOTALL)
    if not block.search(page):
        raise LookupError(f"the page has no <!-- {name} --> and <!-- /{name} -->")
    return block.sub(lambda _: f"\n{text}\n\n", page)


def fill(path: Path, name: str, text: str) -> None:
    path.write_text(filled(path.read_text("utf-8"), name, text), "utf-8")
