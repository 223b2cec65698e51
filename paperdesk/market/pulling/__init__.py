"""Fills a data set from outside sources, and keeps it current."""

from paperdesk.market.pulling.entry import pull_data, refresh
from paperdesk.market.pulling.outcome import Pulled
from paperdesk.market.pulling.pull import SETTLING, finished_session
from paperdesk.market.pulling.revisions import accept_data, diff_data, pending_revision

__all__ = [
    "SETTLING",
    "Pulled",
    "accept_data",
    "diff_data",
    "finished_session",
    "pending_revision",
    "pull_data",
    "refresh",
]
