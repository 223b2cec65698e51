"""What the ledger says about an account."""
