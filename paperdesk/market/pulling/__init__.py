"""Fills a data set from outside sources, and keeps it current."""

from paperdesk.market.pulling.entry import pull_data, refresh
from paperdesk.market.pulling.pull import finished_session
from paperdesk.market.pulling.revisions import accept_data, diff_data

__all__ = ["accept_data", "diff_data", "finished_session", "pull_data", "refresh"]
