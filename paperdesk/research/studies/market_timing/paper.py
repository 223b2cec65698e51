"""The figures of the market-timing paper's tables 1 to 10."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from paperdesk.data.dataset import DataSet, Version
from paperdesk.data.macro_series import WELCH_GOYAL
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.market.tables import About, current_rows
from paperdesk.reports.account import Account
from paperdesk.reports.metrics import sharpe
from paperdesk.research.studies.framework import Run
from paperdesk.research.studies.market_timing import measures
from paperdesk.signals.timing.model import TimingModel
from paperdesk.strategies.market_timing import MarketTiming
from paperdesk.workspace import Workspace

# Printed as percentages, and held here as fractions.
PERCENT = ("r2", "cer", "mean", "deviation", "drawdown", "worst_month", "turnover")
# Slope, p-value and R2. The first five need the user's own series, by these names.
DRIVERS = {
    "dib_g": (0.198, 0.002, 0.03907),
    "dib_pi": (0.188, 0.019, 0.03523),
    "unbex": (0.115, 0.127, 0.01318),
    "minus_surplus": (0.037, 0.561, 0.00141),
    "rabex": (0.098, 0.144, 0.00962),
    "vix": (0.104, 0.177, 0.01084),
    "volatility": (0.004, 0.908, 0.00002),
}


def paper_figures() -> pd.DataFrame:
    """By case and measure, with a column for each model. The MSPE is in units of 0.0001."""
    figures = pd.read_csv(Path(__file__).with_suffix(".csv"), index_col=["case", "measure"])
    figures.loc[figures.index.isin(PERCENT, level="measure")] /= 100
    return figures


@dataclass(frozen=True)
class Case:
    """Its accounts run when first needed. Tables have a row a measure and a column a model."""

    run: Run
    name: str
    learners: Sequence[str]  # with "eh", the benchmark
    settings: Mapping[str, Any]
    options: Mapping[str, Any]

    def but(self, name: str, settings: Mapping[str, Any] | None = None, **options: Any) -> "Case":
        settings = {**self.settings, **(settings or {})}
        return replace(self, name=name, settings=settings, options={**self.options, **options})

    @cached_property
    def model(self) -> TimingModel:
        return MarketTiming(**self.settings).model()

    @property
    def market(self) -> Market:
        return self.run.market_of(self.options["data"])

    @cached_property
    def accounts(self) -> dict[str, Account]:
        return {
            learner: self.run.backtest(
                f"{self.name} {learner}".replace(" ", "-"),
                "market-timing",
                {**self.settings, "learner": learner},
                **self.options,
            )
            for learner in self.learners
        }

    @cached_property
    def months(self) -> dict[str, pd.DataFrame]:
        return {learner: measures.monthly_returns(account) for learner, account in self.accounts.items()}

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                learner: measures.accuracy(measures.rebalance_forecasts(account, self.model, self.market))
                for learner, account in self.accounts.items()
            }
        )

    def table(self, measure: Callable[[pd.DataFrame], Mapping[str, float]]) -> pd.DataFrame:
        return pd.DataFrame({learner: measure(months) for learner, months in self.months.items()})

    def performance(self, within: pd.PeriodIndex | None = None) -> pd.DataFrame:
        return self.table(lambda months: measures.performance(months, self.months["eh"], self.model, within))

    def sharpes(self) -> dict[str, float]:
        return {learner: sharpe(months["excess"], 1) for learner, months in self.months.items()}

    def by_period(self, periods: Mapping[str, pd.PeriodIndex]) -> dict[str, pd.DataFrame]:
        return {f"{self.name} in {name}": self.performance(within) for name, within in periods.items()}


_ORIGIN = "looks_ahead_derived_from"


def macro_table(source: Version) -> pd.DataFrame:
    """Every series by the end of its period, whenever it was published."""
    rows = current_rows(source, "macro").drop_duplicates(["series", "date"], keep="last")
    return rows.pivot(index="date", columns="series", values="value")


def paper_data(workspace: Workspace, source: Version, dividends: bool) -> str:
    """Write the data set, unless it is up to date, and return its name. It looks ahead, and is named so."""
    returns = "crsp_spvw" if dividends else "crsp_spvwx"
    dataset = DataSet(workspace, f"{source.name[:36]}.lookahead-{'total' if dividends else 'price'}")
    with dataset.locked():
        if dataset.latest_number():
            origin = dataset.version().notes.get(_ORIGIN)
            if origin == source.fingerprint:
                return dataset.name
            if origin is None:
                raise InputError(
                    f"The study needs the name {dataset.name!r}, which one of your data sets has."
                )
        series = macro_table(source).filter(WELCH_GOYAL).rename_axis(columns="series")
        index = 100 * (1 + series[returns].dropna()).cumprod()
        bars = pd.DataFrame({"symbol": "SP500", "close": index, "adj_close": index}).reset_index()
        macro = series.stack().dropna().rename("value").reset_index()
        staged = dataset.stage(
            overwrite={"bars": bars, "macro": macro.assign(known=macro["date"])},
            about=About(frequency="monthly"),
            notes={_ORIGIN: source.fingerprint},
        )
        return dataset.publish(staged).name
