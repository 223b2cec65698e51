"""Paperdesk: backtests and paper trading through one event handler."""

__version__ = "0.1.0"
