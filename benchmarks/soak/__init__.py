"""Whether the promises hold over time, and under overload: `python -m benchmarks.soak --help`."""
