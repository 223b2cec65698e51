"""The neural portfolio."""
