"""Deep market timing."""
