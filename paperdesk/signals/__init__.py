"""Features, networks, walk-forward training and saved models."""
