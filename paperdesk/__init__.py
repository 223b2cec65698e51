"""Paperdesk: backtests and paper trading through one event handler."""

import lazy_loader

__version__ = "0.1.0"

# The export table is __init__.pyi. Each name is imported on first use, so that commands start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
