"""Döbelt's LSTM with a sector embedding."""
