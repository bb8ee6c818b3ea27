"""The benchmark harness. docs/benchmark.md describes it; `python -m bench` runs it."""
