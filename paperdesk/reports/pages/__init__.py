"""HTML: the components of a page, the tear sheet and the dashboard."""
