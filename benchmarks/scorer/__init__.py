"""Training the partitioner's scorer: ``python -m benchmarks.scorer --data DIRECTORY``."""
