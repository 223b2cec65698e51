"""Accounts that were booked before the rules changed still verify, and trade on under the new rules."""

from pathlib import Path
from zipfile import ZipFile

import pytest

import paperdesk
from paperdesk.store.ledger import Ledger
from tests.released.accidents import ACCOUNTS, DAYS, UPGRADE

WOULD_CHANGE = {
    "clean": None,
    "bad-bar": "a doubtful price of A",
    "ranked": "a doubtful price of A",
    "halt": "a presumed delisting",
    "levered": "the gross cap",
    "absurd": "the gross cap",
    "stopped": "the gross cap",
    "capped": "orders that wait",
    "old-rate": "a bill rate",
}


@pytest.fixture(autouse=True)
def _released(workspace):
    with ZipFile(Path(__file__).with_name("accidents.zip")) as archive:
        archive.extractall(workspace.root)


@pytest.mark.parametrize("name", ACCOUNTS)
def test_verify_takes_earlier_days_as_booked_and_says_so(cli, name):
    live = paperdesk.account(f"{name} live")
    before = live.days
    error = paperdesk.run_once(DAYS[-1], account=live)["error"].item()
    assert "16 times equity" in error if name == "absurd" else live.record.last_day == DAYS[-1].date()
    assert live.days[:UPGRADE].equals(before)
    for account in (f"{name} backtest", live.name):
        done = cli("verify", account)
        said = " ".join(done.stdout.split())
        assert done.returncode == 0, said
        assert (WOULD_CHANGE[name] or "identical") in said
        assert ("as booked" in said) == (name != "clean")


def test_new_rules_apply_from_the_upgrade_on_with_the_recorded_settings():
    for name in ("bad-bar", "levered"):
        paperdesk.run_once(DAYS[-1], account=f"{name} live")
    account = paperdesk.account("bad-bar live")
    assert (account.record.settings["max_volume"], account.record.settings["fractional"]) == (None, False)
    assert not (account.fills["quantity"] % 1).any()
    assert account.returns[:UPGRADE].min() < -0.15
    assert account.returns[UPGRADE:].abs().max() < 0.03
    days = paperdesk.account("levered live").days[DAYS[-8] :]
    assert days.eval("abs(long_value + short_value) / equity").max() < 0.06


@pytest.mark.parametrize(
    ("account", "edit"),
    [
        # On clean data, even an edit that adds up.
        ("clean live", "UPDATE days SET interest = 1, cash = cash + 1, equity = equity + 1 WHERE {} AND {}"),
        ("bad-bar live", "UPDATE targets SET weight = weight / 2 WHERE {} AND {}"),
        ("halt live", "UPDATE positions SET price = price + 1 WHERE {} AND {}"),
        ("levered live", "UPDATE fills SET price = price + 1 WHERE {} AND {}"),
    ],
)
def test_an_edited_ledger_is_still_caught(workspace, account, edit):
    number = paperdesk.account(account).record.id
    with Ledger.open(workspace) as ledger:
        assert ledger.execute(edit.format(f"account_id = {number}", f"date = '{UPGRADE}'")).rowcount
    assert set(paperdesk.verify(account)["date"].dt.strftime("%F")) == {UPGRADE}
