"""What tables leave out, and say instead."""

import json

import pytest

import paperdesk
from paperdesk.errors import InputError
from paperdesk.reports.display import UNDER_A_YEAR
from tests.markets import random_closes, store


@pytest.fixture
def account(workspace):
    store(workspace, random_closes(300, 4))
    return paperdesk.backtest("equal-weight", "test", "a", fractional=True)


def test_under_a_year_is_not_annualised_for_people(cli, account):
    start = f"{account.days.index[-20]:%F}"
    for command in (["pnl", "a"], ["compare", "a", "a"]):
        long, short = cli(*command).stdout, cli(*command, "--start", start).stdout
        assert ("annual_return" in long, UNDER_A_YEAR in long) == (True, False)
        assert ("annual_return" in short, UNDER_A_YEAR in short) == (False, True)
    assert json.loads(cli("pnl", "a", "--start", start, "--format", "json").stdout)["annual_return"]


@pytest.mark.parametrize("command", ["fills", "orders"])
def test_a_table_reads_the_last_rows_and_counts_all(cli, account, command):
    read = getattr(paperdesk, command)
    for chosen in ({}, {"symbol": "S001"}, {"end": account.days.index[1]}):
        every = read("a", **chosen)
        assert read("a", last=200, **chosen).equals(every.tail(200).reset_index(drop=True))
    assert f"The last 200 of {len(read('a')):,} rows" in cli(command, "a").stderr
    with pytest.raises(InputError, match="1 or more"):
        read("a", last=0)


def test_a_mistyped_symbol_gets_the_right_one(cli, account):
    assert "Did you mean 'S003'" in cli("fills", "a", "--symbol", "s0033").stderr
    assert "no symbol" not in cli("orders", "a", "--symbol", "s003", "--status", "rejected").stderr


def test_account_list_is_accounts(cli, account):
    assert cli("account", "list").stdout == cli("accounts").stdout != ""


def test_tables_give_units_and_no_repeated_column_while_csv_keeps_its_names(cli, account):
    def columns(*command):
        return cli(*command, "--format", "csv").stdout.splitlines()[0].split(",")

    paperdesk.create_account("live", "equal-weight", "test")
    for command, name, heading in [
        (["trades", "a"], "holding_days", "holding_days (calendar)"),
        (["pnl", "a"], "turnover", "turnover (x equity a year)"),
        (["compare", "a", "a"], "turnover", "turnover (x equity a year)"),
        (["status"], "needs_person", "needs_attention"),
    ]:
        assert (heading in cli(*command).stdout, name in columns(*command)) == (True, True)
    assert ("security" in cli("orders", "a").stdout, "security" in columns("orders", "a")) == (False, True)
