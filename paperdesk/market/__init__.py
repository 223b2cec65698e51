"""What strategies see: panels of days by securities, the calendar and the read-only view."""
