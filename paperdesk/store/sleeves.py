"""Where a sleeve's rows lie. Those of an ordinary account's one sleeve are the account's own."""

from paperdesk.store.accounts import AccountRecord

SLEEVE_AMOUNTS = ["pnl", "price_pnl", "dividends", "fees", "slippage", "borrow", "traded"]


def sleeve_names(account: AccountRecord) -> list[str]:
    """An ordinary account's sleeve has the empty name."""
    return list(account.settings["settings"]["sleeves"]) if account.strategy == "blend" else [""]


def rows_of(table: str, sleeve: str) -> str:
    """For a FROM clause, in a query that has the parameter :sleeve."""
    return f"(SELECT * FROM sleeve_{table} WHERE sleeve = :sleeve) AS {table}" if sleeve else table
