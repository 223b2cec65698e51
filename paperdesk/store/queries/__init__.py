"""Reading the ledger, in plain SQL, so that a report starts without SQLModel."""
