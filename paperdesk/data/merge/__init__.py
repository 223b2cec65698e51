"""Compares tidy tables with a data set: what is new, what is revised, and what is stored already."""
