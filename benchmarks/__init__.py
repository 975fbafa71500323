"""Measurements beside the peers. Run a module with `python -m benchmarks.<name>`."""
