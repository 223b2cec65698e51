"""The table of every command and its Python function, which `python -m benchmarks` prints."""
