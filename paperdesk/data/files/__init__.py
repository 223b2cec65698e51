"""Reads users' files, and DataFrames, into tidy tables with canonical symbols and naive dates."""
