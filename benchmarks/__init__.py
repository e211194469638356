"""Both papers' experiments, and comparisons with the peers. Run ``python -m benchmarks``."""
