"""Fills a data set from outside sources, and keeps it current."""
