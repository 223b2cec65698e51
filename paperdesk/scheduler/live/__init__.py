"""The live clock. A day goes from `clock` to `runner`, `visit` and `stepping`, then to the shared handler."""
