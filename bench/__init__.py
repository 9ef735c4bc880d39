"""asv's benchmarks. scripts/ has no __init__.py, which keeps asv from importing it."""
