"""Accounts that met a bad bar, a halt and a 370% target under the rules of commit 32b8289.

`accidents.zip` holds the workspace, whose data is made up. It was written by running this file, with the
archive's path as its argument, against a checkout of that commit.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_LZMA, ZipFile

import numpy as np
import pandas as pd

import paperdesk

DAYS = pd.bdate_range("2021-06-01", "2021-08-31").drop("2021-07-05")
UPGRADE = "2021-08-13"
NEUTRAL = {"top": 2, "long": 1.85, "short": 1.85, "keep": False}
ACCOUNTS = {
    "clean": ("equal-weight", "clean", {}),
    "bad-bar": ("equal-weight", "bad-bar", {"settings": {"schedule": "daily"}}),
    "ranked": ("reversal", "bad-bar", {"settings": {"top": 1, "long": 1, "short": 0}}),
    "halt": ("buy-and-hold", "halt", {}),
    "levered": ("reversal", "clean", {"settings": NEUTRAL, "max_gross": 2, "max_drawdown": 0.5}),
    "absurd": ("reversal", "clean", {"settings": NEUTRAL | {"long": 8, "short": 8}, "max_gross": 2}),
    "stopped": ("reversal", "halt", {"settings": NEUTRAL, "max_gross": 2, "max_drawdown": 0.03}),
    "capped": ("reversal", "halt", {"settings": {"top": 2, "long": 1, "short": 0}, "max_volume": 0.001}),
    "old-rate": ("equal-weight", "old-rate", {"max_gross": 0.5}),
}


def prices(data):
    random = np.random.default_rng(3)
    close = pd.DataFrame(50 * random.normal(1, 0.015, (len(DAYS), 6)).cumprod(0), DAYS, list("ABCDEF")).round(
        2
    )
    if data == "bad-bar":
        close.iloc[[10, 57], 0] /= 100  # one before the upgrade, and one after
    if data == "halt":
        close.iloc[10:30, 1] = close.iloc[35:58, 2] = np.nan  # the second spans the upgrade
        close.iloc[30:, 1] *= 0.8
    bars = close.rename_axis(index="date", columns="symbol").stack().dropna().rename("close").reset_index()
    return bars.assign(adj_close=bars["close"], open=bars["close"].round(1), volume=4e6)


def begin(home):
    rate = home / "DTB3.csv"
    rate.write_text(
        "DATE,DTB3\n" + "".join(f"{day:%F},5\n" for day in pd.bdate_range("2021-03-01", "2021-03-31"))
    )
    for data in ("clean", "bad-bar", "halt", "old-rate"):
        paperdesk.import_data(prices(data), name=data, macro=[rate] * (data == "old-rate"), home=home)
    rate.unlink()
    for number, (name, (strategy, data, options)) in enumerate(ACCOUNTS.items()):
        options = options | {"start": "2021-06-10", "home": home}
        brokers = ("paper", "backtrader")[:: (-1) ** number]
        paperdesk.backtest(strategy, data, f"{name} backtest", broker=brokers[0], **options)
        paperdesk.create_account(f"{name} live", strategy, data, broker=brokers[1], **options)
    paperdesk.run_once(UPGRADE, home=home)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, ZipFile(sys.argv[1], "w", ZIP_LZMA) as archive:
        begin(Path(folder))
        for file in sorted(Path(folder).rglob("*")):
            if file.suffix in (".sqlite", ".parquet", ".json"):
                archive.write(file, file.relative_to(folder))
