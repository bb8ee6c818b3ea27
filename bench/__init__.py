"""The benchmark harness. docs/performance.md gives its method; `python -m bench` runs it."""
