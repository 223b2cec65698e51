"""How much money a strategy can run: the same account, replayed with more and more capital."""

from collections.abc import Sequence
from math import inf, nan, sqrt
from pathlib import PurePath
from typing import Any

import pandas as pd

from paperdesk.engine.records import Journal
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.progress import say
from paperdesk.reports import metrics
from paperdesk.reports.caveats import NOT_TRADABLE, RunIncidents, across_runs
from paperdesk.reports.display import ANNUAL_RETURNS, PERCENT, UNDER_A_YEAR, spans_a_year
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.document import Document
from paperdesk.reports.pages.settings import add_settings
from paperdesk.reports.pages.tables import label
from paperdesk.reports.performance import without_cash_flows
from paperdesk.research.replays import ReturnBasis, check_revisions, equity_of, returns_of
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.replay import replay
from paperdesk.workspace import Workspace

_USUAL_SIZES, _LARGER_SIZES = (1e5, 1e6, 1e7, 1e8, 1e9, 1e10), (1e11, 1e12)
_REFINEMENTS = 2
# Little cash as well, since a user's cost model or a strategy's own limits may depend on size too.
_WITHOUT_SIZE: dict[str, Any] = {
    "cash": 1e4,
    "impact": 0,
    "max_volume": None,
    "fractional": True,
    "min_fee": 0,
    "contribution": None,
}
_PERCENT = PERCENT | {"return_kept", "slippage"}


class _Sizes:
    """The replays so far, by starting capital. That of 0 is the strategy without any cost of size."""

    def __init__(self, plan: Plan, jobs: int | None) -> None:
        self._plan, self._jobs, self._basis = plan, jobs, ReturnBasis(plan.market)
        self.rows: dict[float, dict[str, float]] = {}
        self.incidents: dict[float, RunIncidents] = {}
        self.dates = pd.DatetimeIndex([])
        self.could_be_luck = False
        self.add(0)
        # A few weeks' return, compounded to a year, would mislead, and would halve too soon.
        self.measure = "annual_return" if spans_a_year(self.dates) else "total_return"
        self.bill_return = self._return_measures(self._basis.bill_returns[self.dates])[self.measure]
        self.premium = self.rows[0][self.measure] - self.bill_return

    def add(self, capital: float) -> None:
        if capital in self.rows:
            return
        say(f"Capacity: {_label(capital)}")
        plan = self._plan.with_settings(**({"cash": capital} if capital else _WITHOUT_SIZE))
        journal = replay(plan, self._jobs)
        if not journal.decisions:
            raise InputError("The strategy makes no decision in that time. Change --start or --end.")
        self.rows[capital] = self._measures(journal, plan.settings.cash, capital)
        self.incidents[capital] = RunIncidents.of_replay(journal, plan.settings.cash)

    def _measures(self, journal: Journal, cash: float, capital: float) -> dict[str, float]:
        equity, periods = equity_of(journal), self._basis.periods
        self.dates = self.dates.union(equity.index)
        days = pd.DataFrame(journal.activity.days)
        opening = days["equity"].shift(fill_value=cash)
        amounts = without_cash_flows(days, cash, self._plan.settings.fill == "same-close")
        # The holdings at the close, on the scale of the account before that day's cash flow.
        gross = (days["long_value"] - days["short_value"]) * (
            days["units"].shift(fill_value=1) / days["units"]
        )
        # An account that is liquidated earns nothing for the rest of the time.
        returns = returns_of(equity, cash).reindex(self.dates, fill_value=0.0)
        if not capital:
            self.could_be_luck = not metrics.sharpe_interval(self._basis.excess(returns), periods)[0] > 0
        return self._return_measures(returns) | {
            "slippage": (amounts["slippage"] / opening).mean() * periods,
            "turnover": (amounts["traded"] / opening).mean() * periods,
            "gross_exposure": (gross / opening).mean(),
            "mean_equity": round(days["equity"].mean()) if capital else nan,
        }

    def _return_measures(self, returns: pd.Series) -> dict[str, float]:
        total = {} if spans_a_year(self.dates) else {"total_return": metrics.total_return(returns)}
        return total | self._basis.measures(returns)

    def kept(self, capital: float) -> float:
        """The share of the return over bills that is left."""
        left = self.rows[capital][self.measure] - self.bill_return
        return left / self.premium if self.premium > 0 else nan

    def half_gone_at(self) -> float | None:
        """The last crossing, since a book that trades less as it grows may dip and recover.

        It is interpolated in the root of capital, as impact grows.
        """
        below = max((capital for capital in self.rows if self.kept(capital) > 0.5), default=inf)
        above = min((capital for capital in self.rows if capital > below), default=None)
        if above is None:
            return None
        share = (self.kept(below) - 0.5) / (self.kept(below) - self.kept(above))
        return float(f"{(sqrt(below) + share * (sqrt(above) - sqrt(below))) ** 2:.2g}")


def run_capacity(
    workspace: Workspace, settings: AccountSettings, capital: Sequence[float], jobs: int | None
) -> Document:
    """With no `capital`, it tries powers of ten, and then closes in on the answer."""
    plan = Plan.new(settings, workspace)
    check_revisions(plan)
    sizes = _Sizes(plan, jobs)
    for size in capital or _USUAL_SIZES:
        sizes.add(size)
    if not capital and sizes.premium > 0:
        for size in _LARGER_SIZES:
            if sizes.half_gone_at() is None:
                sizes.add(size)
        for _ in range(_REFINEMENTS):
            sizes.add(sizes.half_gone_at() or 0)
    return _page(plan, sizes)


def _page(plan: Plan, sizes: _Sizes) -> Document:
    settings = plan.settings
    table = pd.DataFrame.from_dict(sizes.rows, orient="index").sort_index().rename_axis("capital")
    table.insert(1, "return_kept", list(map(sizes.kept, table.index)))
    half, verdict = sizes.half_gone_at(), _verdict(sizes)
    page = Document(
        f"Capacity: {PurePath(settings.strategy).name}",
        "The same account, replayed with more and more capital.",
        conclusion=verdict,
    )
    page.facts["Data"] = f"{settings.data}, {sizes.dates[0]:%F} to {sizes.dates[-1]:%F}"
    if settings.fill == "same-close":
        page.warnings.append(NOT_TRADABLE)
    page.warnings += across_runs({_label(capital): sizes.incidents[capital] for capital in table.index})
    note = (
        "Each row is a backtest that starts with that capital. At 0 there is no impact and no volume cap. "
        "Slippage, which includes impact, and turnover are per year, over equity."
    )
    page.table("capacity", "Net of all costs", table, _PERCENT, note)
    answer = pd.DataFrame({"half_return_capital": [half or nan], "verdict": [verdict]})
    page.table("half_return", "Where half the return is gone", answer)
    page.hide("half_return")  # the conclusion says the same
    page.hide("capacity", table.columns[table.isna().all()])
    if sizes.measure == "total_return":
        page.hide("capacity", ANNUAL_RETURNS)
        page.warnings.append(UNDER_A_YEAR)
    for title, name in ((label(sizes.measure), sizes.measure), ("Sharpe ratio", "sharpe")):
        curves = pd.DataFrame({"Net": table[name].iloc[1:], "Without the costs of size": table[name].iloc[0]})
        figure = charts.lines(curves, percent=name in _PERCENT, x="Starting capital")
        figure.data[1].update(mode="lines", line={"color": charts.MUTED, "dash": "dash"})
        if half:
            figure.add_vline(half, line={"color": charts.LOSS, "dash": "dot", "width": 1.5}, opacity=1)
        note = "The dotted line is where half the return is gone." if half else ""
        page.figure(title, figure.update_xaxes(type="log", dtick=1), note, half=True)
    add_settings(page, settings.model_dump(mode="json"), varied=("cash",))
    return page


def _label(capital: float) -> str:
    return f"a capital of {capital:,.0f}" if capital else "without the costs of size"


def _verdict(sizes: _Sizes) -> str:
    if not sizes.premium > 0:
        return "Even without the costs of size it earns no more than bills, so it has no capacity."
    span = "a year" if sizes.measure == "annual_return" else "in all"
    earned = f"the {sizes.premium:.2%} {span} that it earns over bills"
    doubt = " That return could be luck, so the size says little." * sizes.could_be_luck
    if half := sizes.half_gone_at():
        return f"Half of {earned} is gone at about {half:,.0f}.{doubt}"
    return f"More than half of {earned} is left at {max(sizes.rows):,.0f}, the largest size tried.{doubt}"
