"""The replay clock and the live clock, with recovery, corrections, alerts and `verify`.

A live day goes from `clock` to `runner`, `account_run` and `recovery`, and then to the handler in `engine`.
"""
