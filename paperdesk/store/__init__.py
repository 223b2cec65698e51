"""The ledger: SQLite tables, migrations and queries."""
