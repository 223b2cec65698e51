"""One set of the market-timing study's conventions, traded by each of its models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from paperdesk.market.market import Market
from paperdesk.reports.account import Account
from paperdesk.reports.metrics import sharpe
from paperdesk.research.studies.framework import Run
from paperdesk.research.studies.market_timing import measures
from paperdesk.signals.timing.model import TimingModel
from paperdesk.strategies.market_timing import MarketTiming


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
