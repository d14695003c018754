"""CPU a token in each wire's framer, parser and the accumulator, fed one frame at a time."""

import json
from functools import partial

from benchmarks.scaling import seconds
from gateway.model.request import ProviderType
from gateway.providers.parsing.accumulator import Accumulator
from gateway.providers.registry import ADAPTERS
from tests.support.wires import WIRES, Answer, Call, render

_TOKENS = 20_000
_NO_LIMIT = 1 << 40
_ANSWERS = (
    Answer(" word" * _TOKENS),
    Answer("Done.", reasoning=" word" * _TOKENS),
    Answer(calls=[Call("call_1", "write_file", json.dumps({"text": " word" * _TOKENS}))]),
)


def parse(wire: ProviderType, frames: list[bytes]) -> None:
    accumulator = Accumulator(_NO_LIMIT)
    parser = ADAPTERS[wire].parser(accumulator, _NO_LIMIT)
    for frame in frames:
        parser.feed(frame)
        accumulator.take_events()
    parser.finish()


def main() -> None:
    print("| µs a token | Text | Reasoning | Tool arguments |\n| --- | --- | --- | --- |")
    for wire in WIRES:
        cells = []
        for answer in _ANSWERS:
            frames = render(wire, answer)
            cost = seconds(partial(parse, wire, frames)) / _TOKENS * 1e6
            cells.append(f"{cost:.1f}" if len(frames) > _TOKENS else "arrive whole")
        print(f"| `{wire}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
