"""A seeded, made-up market, as the files that a user would bring."""

import json
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import exchange_calendars
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import NDArray

from benchmarks.table.sizes import LAST_DAY, SLEEVES, Size, symbols

_SECTORS, _STOCKS_A_FILE, _CSV_DAYS = 11, 250, 3 * 252
_LEVELS = {"index": 1000, "d12": 20, "e12": 50, "bm": 0.3, "ntis": 0.01, "svar": 0.002, "infl": 0.002}
_LEVELS |= {"tbl": 0.02, "lty": 0.04, "aaa": 0.05, "baa": 0.06, "rfree": 0.002}
_RETURNS = ("ltr", "corpr", "crsp_spvw", "crsp_spvwx", "mkt_rf", "smb", "hml", "rmw", "cma")
_FIELDS = ("sales", "earnings", "book_value", "debt", "surprise")
_FLOWS = ("Revenues", "NetIncomeLoss", "OperatingIncomeLoss", "IncomeTaxExpenseBenefit")
_BALANCES = ("Assets", "Liabilities", "StockholdersEquity", "InventoryNet")


class MadeUp:
    """A fifth of the stocks list late and a fifth delist; the first tenth and SPY, the last, do neither."""

    def __init__(self, size: Size, seed: int) -> None:
        self.size, self.random = size, np.random.default_rng(seed)
        start = f"{int(LAST_DAY[:4]) - size.years + 1}-01-01"
        self.days = exchange_calendars.get_calendar("XNYS", start, LAST_DAY).sessions.to_numpy("M8[D]")
        self.symbols = pa.array([*symbols(size.stocks), "SPY"])
        count, numbers = len(self.days), np.arange(size.stocks + 1)
        mortal = (numbers >= size.stocks // 10) & (numbers < size.stocks)
        fate = np.where(mortal, self.random.random(len(numbers)), 1)
        self.first = np.where(fate < 0.2, self.random.integers(1, count - 60, len(numbers)), 0)
        delists = (fate >= 0.2) & (fate < 0.4)
        self.stop = np.where(delists, self.random.integers(60, count - 5, len(numbers)), count)
        self.joins = self.first + np.where(self.first > 0, 40, 0)
        self.sector = self.random.integers(_SECTORS, size=len(numbers))
        self.market = self.random.normal(0.00025, 0.009, count)
        self.sector_returns = self.random.normal(0, 0.004, (_SECTORS, count))

    def panels(self, stocks: NDArray[np.intp]) -> dict[str, NDArray[np.float64]]:
        """Stocks by days, as traded. A stock splits whenever it passes $150, and most pay each quarter."""
        random, shape = self.random, (len(stocks), len(self.days))
        specific = random.normal(0, 0.014, shape) + self.sector_returns[self.sector[stocks]]
        is_stock = (stocks < self.size.stocks)[:, None]
        growth = np.exp((self.market + specific * is_stock).cumsum(1))
        pays = ((np.arange(shape[1]) + stocks[:, None]) % 63 == 62) & (stocks % 5 < 3)[:, None]
        unsplit = random.uniform(20, 100, (len(stocks), 1)) * growth / np.cumprod(1 + 0.005 * pays, axis=1)
        shares = 2 ** np.ceil(np.log2(np.maximum.accumulate(unsplit, axis=1) / 150)).clip(0)
        close = unsplit / shares
        opens = close * (1 + 0.006 * random.standard_normal(shape))
        spread = 1 + 0.01 * random.random(shape)
        prices = {"open": opens, "high": np.maximum(opens, close) * spread}
        prices |= {"low": np.minimum(opens, close) / spread, "close": close, "dividend": 0.005 * close * pays}
        return {name: panel.round(4) for name, panel in prices.items()} | {
            "adj_close": growth * (close / growth)[:, -1:],
            "volume": random.integers(10**5, 10**7, shape).astype(float),
            "split": shares / np.hstack([shares[:, :1], shares[:, :-1]]),
        }

    def write_prices(self, folder: Path) -> None:
        """`bars` lacks the last day, which is `day.parquet`. `closes` and `recent` are for the baselines."""
        (folder / "bars").mkdir()
        (folder / "csv").mkdir()
        rows, closes, last = np.arange(len(self.days)), {"date": self.days}, []
        recents = []
        for first in range(0, len(self.symbols), _STOCKS_A_FILE):
            stocks = np.arange(first, min(first + _STOCKS_A_FILE, len(self.symbols)))
            panels = self.panels(stocks)
            listed = (rows >= self.first[stocks, None]) & (rows < self.stop[stocks, None])
            stock, day = np.nonzero(listed)
            keys = {"date": self.days[day], "symbol": self.symbols.take(stocks[stock])}
            bars = pa.table(keys | {name: panel[listed] for name, panel in panels.items()})
            file = folder / "bars" / f"{first}.parquet"
            pq.write_table(bars.filter(day < rows[-1]), file, use_dictionary=["symbol", "split"])
            last.append(bars.filter(day == rows[-1]))
            recent = bars.filter(day > rows[-1] - _CSV_DAYS)
            recents.append(recent)
            start = 0
            for tally in pc.value_counts(recent["symbol"]).to_pylist():
                one = recent.slice(start, tally["counts"]).drop_columns("symbol")
                pyarrow.csv.write_csv(one, folder / "csv" / f"{tally['values']}.csv")
                start += tally["counts"]
            names = self.symbols.take(stocks).to_pylist()
            closes |= dict(zip(names, np.where(listed, panels["adj_close"], np.nan), strict=True))
        pq.write_table(pa.concat_tables(last), folder / "day.parquet")
        pq.write_table(pa.concat_tables(recents), folder / "recent.parquet")
        pq.write_table(pa.table(closes), folder / "closes.parquet", use_dictionary=False, compression=None)

    def write_listings(self, folder: Path) -> None:
        ends = np.append(self.days, np.datetime64("NaT", "D"))[self.stop]
        stocks = pd.DataFrame({"symbol": self.symbols, "start": self.days[self.joins], "end": ends})[:-1]
        stocks.to_csv(folder / "membership.csv", index=False)
        sectors = stocks[["symbol"]].assign(sector=[f"Sector {number}" for number in self.sector[:-1]])
        sectors.to_csv(folder / "sectors.csv", index=False)
        gone = stocks.dropna()[["end", "symbol"]].rename(columns={"end": "date"})
        events = gone.assign(kind="delist", value=self.random.choice([-0.3, 0.2], len(gone)))
        events.to_csv(folder / "events.csv", index=False)

    def write_macro(self, folder: Path) -> None:
        months = pd.date_range(self.days[0], periods=12 * self.size.years, freq="ME", name="date")
        walks = np.exp(self.random.normal(0, 0.02, (len(_LEVELS), len(months))).cumsum(1))
        series = {name: level * walk for (name, level), walk in zip(_LEVELS.items(), walks, strict=True)}
        series |= {name: self.random.normal(0.004, 0.03, len(months)) for name in _RETURNS}
        macro = pd.DataFrame(series, months).melt(var_name="series", ignore_index=False)
        macro.to_csv(folder / "macro.csv")

    def write_fields(self, folder: Path) -> None:
        quarters = pd.date_range(self.days[0], periods=4 * self.size.years - 1, freq="QE")
        rows = pd.MultiIndex.from_product([symbols(self.size.stocks), quarters], names=["symbol", "date"])
        values = self.random.lognormal(20, 1, (len(rows), len(_FIELDS))).round()
        fields = pd.DataFrame(values, rows, _FIELDS).reset_index()
        fields.assign(known=fields["date"] + pd.Timedelta(days=40)).to_csv(folder / "fields.csv", index=False)

    def write_filings(self, folder: Path) -> None:
        """A 10-Q for each quarter of the last 15 years, as the SEC's company facts."""
        quarters = pd.period_range(end=LAST_DAY, periods=4 * min(15, self.size.years), freq="Q")[:-1]
        days = quarters.start_time, quarters.end_time, quarters.end_time + pd.Timedelta(days=40)
        periods = list(zip(*(dates.strftime("%F") for dates in days), strict=True))

        def facts(tag: str) -> list[dict[str, object]]:
            values = self.random.integers(10**9, 2 * 10**9, len(periods)).tolist()
            return [
                ({"start": start} if tag in _FLOWS else {})
                | {"end": end, "val": value, "filed": filed, "form": "10-Q"}
                for (start, end, filed), value in zip(periods, values, strict=True)
            ]

        tickers = dict(enumerate(symbols(self.size.stocks), 1))
        with ZipFile(folder / "facts.zip", "w", ZIP_DEFLATED, compresslevel=1) as archive:
            for cik in tickers:
                tags = {tag: {"units": {"USD": facts(tag)}} for tag in _FLOWS + _BALANCES}
                archive.writestr(f"CIK{cik:010}.json", json.dumps({"cik": cik, "facts": {"us-gaap": tags}}))
        listed = {cik: {"cik_str": cik, "ticker": ticker} for cik, ticker in tickers.items()}
        (folder / "tickers.json").write_text(json.dumps(listed))

    def write_weights(self, folder: Path, name: str, days: int) -> None:
        """Half long, half short, reset daily. A tenth of the book is never sold; the rest turns over."""
        stocks, top = self.size.stocks, self.size.holdings // 2
        rows, scores, chosen = np.arange(len(self.days) - 1)[-days:], np.zeros(stocks), []
        for row in rows:
            scores = 0.95 * scores + self.random.standard_normal(stocks)
            scores[: top // 5] = 1e3
            members = np.flatnonzero((self.joins[:-1] <= row) & (row < self.stop[:-1]))
            ranked = members[scores[members].argpartition([top, -top])]
            chosen.append(np.append(ranked[:top], ranked[-top:]))
        weights = {
            "date": self.days[rows].repeat(2 * top),
            "symbol": self.symbols.take(np.concatenate(chosen)),
            "weight": np.tile(np.repeat([-0.5 / top, 0.5 / top], top), len(rows)),
        }
        pyarrow.csv.write_csv(pa.table(weights), folder / name)


def write(folder: str, size: Size, seed: int) -> None:
    market = MadeUp(size, seed)
    market.write_prices(Path(folder))
    market.write_listings(Path(folder))
    market.write_macro(Path(folder))
    market.write_weights(Path(folder), "weights.csv", len(market.days))
    market.write_weights(Path(folder), "quarter.csv", 62)
    market.write_fields(Path(folder))
    market.write_filings(Path(folder))
    tables = (f'[[sleeve]]\nname = "{one["name"]}"\nstrategy = "{one["strategy"]}"\n' for one in SLEEVES)
    Path(folder, "desk.toml").write_text("\n".join(tables))
