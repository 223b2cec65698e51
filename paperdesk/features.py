"""The vocabulary of features under its public name: `from paperdesk.features import field`."""

from paperdesk.signals.features import *  # noqa: F403
from paperdesk.signals.features import __all__ as __all__
