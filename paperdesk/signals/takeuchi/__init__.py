"""Next month's winners, from the path of the last year's returns."""
