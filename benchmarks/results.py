"""The table that opens docs/results.md: each strategy as an account with the default rules would trade it.

It imports the shared data into the workspace, and runs the accounts that are not there yet, so it resumes.
"""

import argparse
import tomllib
from pathlib import Path

import pandas as pd

import paperdesk
from benchmarks.timing import SHARED
from paperdesk.reports.significance import newey_west

_STOCKS = [SHARED / "us_daily.parquet", SHARED / "former_members.parquet"]
_MACRO = ["PredictorData2024_user_edited.xlsx", "F-F_*.csv", "vix-daily.csv", "wti-daily.csv"]
_TABLES = {
    "membership": SHARED / "sp500_membership.csv",
    "sectors": [SHARED / "sectors.csv", SHARED / "former_sectors.csv"],
    "macro": [file for pattern in _MACRO for file in sorted((SHARED / "macro").glob(pattern))],
}
DATA = {
    "us": (_STOCKS, _TABLES),
    "desk": ([*_STOCKS, SHARED / "spy.csv"], _TABLES),
    "spy": ([SHARED / "spy.csv"], {"macro": SHARED / "macro" / "PredictorData2022_Monthly.csv"}),
    "ten": ([SHARED / "ten_large_caps.csv"], {}),
}
_DESK = tomllib.loads((Path(__file__).parents[1] / "examples" / "desk.toml").read_text())
_BLEND = {"settings": {"sleeve": _DESK["sleeve"]}, "cash": _DESK["cash"], "decide_now": _DESK["decide-now"]}
ACCOUNTS = {
    "sector-lstm": ("us", {"start": "1999", "end": "2023"}),
    "takeuchi": ("us", {"end": "2023"}),
    "deep-pricing": ("us", {"end": "2023"}),
    "boosted-trees": ("us", {"start": "1999", "end": "2023"}),
    "market-timing": ("spy", {"end": "2022"}),
    "neural-portfolio": ("ten", {"start": "2020", "end": "2023"}),
    "blend": ("desk", {"end": "2023", **_BLEND}),
}


def account_of(strategy: str, jobs: int | None) -> paperdesk.Account:
    data, options = ACCOUNTS[strategy]
    if data not in set(paperdesk.list_data()["name"]):
        prices, tables = DATA[data]
        paperdesk.import_data(*prices, name=data, **tables)
    if strategy not in set(paperdesk.accounts()["name"]):
        paperdesk.backtest(strategy, data, strategy, jobs=jobs, **options)
    return paperdesk.account(strategy)


def sharpe_with_interval(account: paperdesk.Account) -> str:
    """The 95% interval comes from the Newey-West error of the mean excess return."""
    performance, sharpe = account.performance, account.headline()["sharpe"]
    margin = 1.96 * abs(sharpe / newey_west(performance.excess_returns).statistic)
    return f"{sharpe:.2f} ({sharpe - margin:.2f} to {sharpe + margin:.2f})"


def figures(account: paperdesk.Account) -> dict[str, str]:
    days, headline = account.days.index, account.headline()
    return {
        "years": f"{days[0].year} to {days[-1].year}",
        "sharpe": sharpe_with_interval(account),
        "since 2009": sharpe_with_interval(account.between("2009")),
        "annual return": f"{headline['annual_return']:.1%}",
        "worst drawdown": f"{headline['max_drawdown']:.0%}",
    }


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.results", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=ACCOUNTS, default=ACCOUNTS, help="strategies")
    parser.add_argument("--jobs", type=int, help="processes to train with; by default one a core")
    options = parser.parse_args()
    rows = {strategy: figures(account_of(strategy, options.jobs)) for strategy in options.only}
    print(pd.DataFrame(rows).T.to_string())


if __name__ == "__main__":
    main()
