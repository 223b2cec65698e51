"""Names for the shell to complete. Each is found without pandas, and without writing anything."""

from contextlib import closing, suppress

from paperdesk.workspace import Workspace


def account_names() -> list[str]:
    import sqlite3

    address = f"{Workspace.at().ledger.as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, timeout=0.2, uri=True)) as ledger:
        return [name for (name,) in ledger.execute("SELECT name FROM accounts ORDER BY name")]
    return []


def data_names() -> list[str]:
    return Workspace.at().dataset_names()


def strategy_names() -> list[str]:
    """Where none fits, the shell offers files."""
    from paperdesk.strategies.registry import BUILT_IN

    return sorted(BUILT_IN)
