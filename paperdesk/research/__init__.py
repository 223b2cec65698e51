"""Whether a result is real: the leak audit, the ladder from paper to tradable, and sweeps."""
