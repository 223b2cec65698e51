"""Tomorrow's winners, from the last weeks' returns and each stock's sector."""
