"""A read-only web server over the ledger."""
