"""The trading day's events, their one handler, and the clocks that drive it."""
