"""Fills a data set from outside sources, and keeps it current."""

from paperdesk.data.pull.entry import pull_data, refresh
from paperdesk.data.pull.pull import finished_session
from paperdesk.data.pull.revisions import accept_data, diff_data

__all__ = ["accept_data", "diff_data", "finished_session", "pull_data", "refresh"]
