"""What a page is made of, and how it becomes HTML. Tear sheets, the dashboard and studies all use it."""
