"""A signal's tables. Each is computed when it is first read."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats, Ints
from paperdesk.errors import InputError, counted
from paperdesk.market.view import MarketView
from paperdesk.reports.caveats import signal_caveats
from paperdesk.research.signal_analysis.exposures import SECTOR, Exposures
from paperdesk.research.signal_analysis.scores import Scores
from paperdesk.research.signal_analysis.statistics import (
    Ranked,
    mean_of,
    ratio,
    residuals,
    row_blocks,
    row_sums,
)
from paperdesk.signals.labels import returns_between
from paperdesk.signals.skill import FEWEST_STOCKS, overlapping_mean

_IC = ["rank_ic", "error", "t", "p_value", "days"]
_HORIZONS = {"daily": (1, 5, 21), "monthly": (1, 3, 12)}
_DELAYS = {"daily": (0, 1, 2, 5, 10, 21), "monthly": (0, 1, 2, 3, 6, 12)}
_RETURNS_AT_ONCE = 2_000_000


class SignalAnalysis:
    """The result of `paperdesk.signal`, which measures how well scores rank later returns.

    Each table is a DataFrame that is computed when you first read it. `warnings` lists anything that
    qualifies the result. Horizons and delays are numbers of bars. A return is a fraction over the whole
    horizon, before costs, minus the mean return of that day's scored stocks.

    Examples
    --------
    >>> paperdesk.signal("reversal", "us").by_year
    """

    def __init__(
        self,
        title: str,
        scores: Scores,
        horizons: Sequence[int] | None,
        quantiles: int,
        neutral: Sequence[str],
    ) -> None:
        market, fill = scores.market, scores.fill
        horizons = horizons or _HORIZONS[market.about.frequency]
        self.title, self.fill, self.horizons, self.neutral = title, fill, tuple(horizons), tuple(neutral)
        self.bar = "month" if market.about.frequency == "monthly" else "trading day"
        self.settings = scores.settings
        self._market, self._quantiles = market, quantiles
        scored = ~np.isnan(scores.values)
        self._columns, given = np.flatnonzero(scored.any(axis=0)), scored.any(axis=1)
        rows, values = scores.rows[given], scores.values
        if not (given.all() and len(self._columns) == values.shape[1]):
            values = values[given].take(self._columns, axis=1)
        if neutral:
            values = _neutralised(values, Exposures(market, rows, self._columns), neutral)
        usable, left_out = _usable_days(values, neutral)
        self._rows, self._ranked = rows[usable], Ranked(values if usable.all() else values[usable])
        self._exposures = Exposures(market, self._rows, self._columns)
        self.dates = pd.DatetimeIndex(market.dates[self._rows], name="date")
        self._returns = {horizon: self._forward_returns(horizon) for horizon in horizons}
        self._ics = {horizon: self._ranked.correlation(returns) for horizon, returns in self._returns.items()}
        unknown = [horizon for horizon, ics in self._ics.items() if np.isnan(ics).all()]
        unmeasured = (
            f"No decision is followed by {counted(min(unknown, default=0), self.bar)} of returns that can be "
            f"ranked, and the data ends on {market.date(-1)}."
        )
        if len(unknown) == len(horizons):
            raise InputError(f"{unmeasured} Give shorter --horizons or an earlier --start.")
        caveats = signal_caveats(market, range(self._rows[0], self._rows[-1] + 1), fill)
        self.warnings = [*caveats, *scores.warnings, *left_out, *[unmeasured] * bool(unknown)]
        if len(few := self._rows[self._ranked.counts < quantiles]):
            self.warnings.append(f"{counted(len(few), 'day')} had too few stocks for {quantiles} quantiles.")

    def __repr__(self) -> str:
        return "\n".join([self.title, *self.warnings, self.summary.to_string(index=False)])

    @property
    def scores(self) -> pd.DataFrame:
        """The scores that were ranked, as dates by securities, after any neutralising."""
        securities = pd.Index(self._market.securities[self._columns], name="security")
        return pd.DataFrame(self._ranked.values, self.dates, securities, copy=True)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """For each horizon, the mean rank correlation and the spread between the end quantiles."""
        records = []
        for horizon, ics in self._ics.items():
            known, spread = ics[~np.isnan(ics)], self._spreads[horizon]
            deviation = known.std(ddof=1) if len(known) > 1 else 0
            records.append(
                {"horizon": horizon}
                | self._measured(ics, horizon)
                | {
                    "ic_ir": known.mean() / deviation if deviation > 1e-12 else np.nan,
                    "hit_rate": mean_of(known > 0),
                    "spread": mean_of(spread),
                    "spread_t": overlapping_mean(spread, self._rows, horizon)[2],
                    "turnover": np.mean([self._turnover(shares, horizon) for shares in self._ends]),
                    "stocks": mean_of(self._ranked.counts[~np.isnan(ics)]),
                    "tradable": self.fill != "same-close",
                }
            )
        return pd.DataFrame(records)

    @property
    def daily(self) -> pd.DataFrame:
        """The rank correlation and the spread for each date and horizon."""
        frames = (
            pd.DataFrame({"date": self.dates, "horizon": h, "rank_ic": ics, "spread": self._spreads[h]})
            for h, ics in self._ics.items()
        )
        return pd.concat(frames).dropna(subset="rank_ic").sort_values(["date", "horizon"], ignore_index=True)

    @cached_property
    def by_year(self) -> pd.DataFrame:
        """The rank correlation of each year's decisions."""
        years = self.dates.year.to_numpy()
        return _with_days(
            {"year": year, "horizon": horizon} | self._measured(np.where(years == year, ics, np.nan), horizon)
            for year in np.unique(years).tolist()
            for horizon, ics in self._ics.items()
        )

    @cached_property
    def by_sector(self) -> pd.DataFrame:
        """The rank correlation among the stocks of each sector. It is empty where the data has no sectors."""
        codes, names = self._exposures.sectors
        records = []
        for name in sorted(filter(None, names)):
            inside = codes == names.index(name)
            columns = inside.any(axis=0)
            ranked = Ranked(np.where(inside[:, columns], self._ranked.values[:, columns], np.nan))
            for horizon, returns in self._returns.items():
                ics = ranked.correlation(ranked.among(returns.values[:, columns]))
                records.append({"sector": name, "horizon": horizon} | self._measured(ics, horizon))
        return _with_days(records) if records else pd.DataFrame(columns=["sector", "horizon", *_IC])

    @cached_property
    def quantiles(self) -> pd.DataFrame:
        """Each quantile's mean return and turnover. Quantile 1 has the lowest scores."""
        records = []
        for quantile in range(1, self._quantiles + 1):
            shares = self._ranked.shares(quantile, self._quantiles)
            for horizon in self.horizons:
                returns = self._mean_returns(shares, horizon) - self._mean_returns(
                    self._ranked.known, horizon
                )
                mean, error, t, _ = overlapping_mean(returns, self._rows, horizon)
                records.append((quantile, horizon, mean, error, t, self._turnover(shares, horizon)))
        return pd.DataFrame(records, columns=["quantile", "horizon", "return", "error", "t", "turnover"])

    @cached_property
    def turnover(self) -> pd.DataFrame:
        """The share of each end quantile that is new after a horizon, and the ranks' autocorrelation."""
        records = []
        for horizon in self.horizons:
            earlier = self._earlier(horizon)
            past = np.where(earlier[:, None] < 0, np.nan, self._ranked.values[earlier])
            turnovers = (self._turnover(shares, horizon) for shares in self._ends)
            records.append((horizon, *turnovers, mean_of(self._ranked.correlation(Ranked(past)))))
        return pd.DataFrame(records, columns=["horizon", "bottom", "top", "autocorrelation"])

    @cached_property
    def decay(self) -> pd.DataFrame:
        """The rank correlation at the shortest horizon, where the scores are acted on so many bars late."""
        horizon, records = self.horizons[0], []
        for delay in _DELAYS[self._market.about.frequency]:
            ics = (
                self._ranked.correlation(self._forward_returns(horizon, delay))
                if delay
                else self._ics[horizon]
            )
            records.append({"delay": delay, "horizon": horizon} | self._measured(ics, horizon))
        return _with_days(records)

    @cached_property
    def known_factors(self) -> pd.DataFrame:
        """The rank correlation that is left once a known factor, or `all` of them, is taken out.

        `correlation` is the signal's with the factor, and `factor_ic` the factor's own rank correlation.
        """
        ranked, records, panels = self._ranked, [], []

        def add(name: str, correlation: Floats, factor: Ranked | None, left: Floats) -> None:
            added = Ranked(np.where(np.isnan(correlation)[:, None], np.nan, left))
            for horizon, returns in self._returns.items():
                factor_ic = mean_of(factor.correlation(returns)) if factor else np.nan
                records.append(
                    {"factor": name, "horizon": horizon, "correlation": mean_of(correlation)}
                    | {"factor_ic": factor_ic}
                    | self._measured(added.correlation(returns), horizon)
                )

        for name, feature in self._exposures.factors.items():
            panel = ranked.among(self._exposures.panel(feature))
            if not np.isnan(correlation := ranked.correlation(panel)).all():
                panels.append(panel)
                add(name, correlation, panel, residuals(ranked, [panel]))
        if panels:
            left = residuals(ranked, panels)
            add("all", ranked.correlation(Ranked((ranked.ranks() - left).round(8))), None, left)
        return pd.DataFrame(records, columns=["factor", "horizon", "correlation", "factor_ic", *_IC])

    @property
    def size_measure(self) -> str:
        """What the `size` factor is in this data set."""
        return self._exposures.size_measure

    def _measured(self, ics: Floats, horizon: int) -> dict[str, Any]:
        days = np.count_nonzero(~np.isnan(ics))
        return dict(zip(_IC, (*overlapping_mean(ics, self._rows, horizon), days), strict=True))

    def _forward_returns(self, horizon: int, delay: int = 0) -> Ranked:
        market, returns = self._market, np.full(self._ranked.values.shape, np.nan)
        longest_wait = 12 * MarketView(market, 0).bars_a_month + 2  # for a sale; later bars change nothing
        for block in row_blocks(returns, _RETURNS_AT_ONCE):
            starts = self._rows[block] + delay
            view = MarketView(
                market, min(int(starts[-1]) + horizon + longest_wait, len(market.days) - 1), True
            )
            columns = self._columns[self._columns < view.width]
            found = returns_between(view, starts, starts + horizon, self.fill)
            returns[block, : len(columns)] = found if len(columns) == view.width else found.take(columns, 1)
        returns[~self._ranked.known] = np.nan
        return Ranked(returns)

    @cached_property
    def _ends(self) -> list[Floats]:
        return [self._ranked.shares(quantile, self._quantiles) for quantile in (1, self._quantiles)]

    @cached_property
    def _spreads(self) -> dict[int, Floats]:
        bottom, top = self._ends
        return {h: self._mean_returns(top, h) - self._mean_returns(bottom, h) for h in self.horizons}

    def _mean_returns(self, shares: Any, horizon: int) -> Floats:
        """On the days that have a rank correlation, over the stocks that have a return."""
        returns, means = self._returns[horizon].values, np.empty(len(shares))
        for block in row_blocks(returns):
            known = ~np.isnan(returns[block])
            weights = shares[block] * known
            means[block] = ratio(row_sums(weights, np.where(known, returns[block], 0)), weights.sum(axis=1))
        return np.where(np.isnan(self._ics[horizon]), np.nan, means)

    def _earlier(self, horizon: int) -> Ints:
        """The decision that each one replaces, in a book that is rebalanced about once a horizon; or -1."""
        rows = self._rows
        later = rows.searchsorted(rows - horizon)
        before = np.maximum(later - 1, 0)
        is_nearer = rows[later] - (rows - horizon) <= rows - horizon - rows[before]
        nearest = np.where(is_nearer & (later < np.arange(len(rows))), later, later - 1)
        return np.where(rows - horizon < rows[0], -1, nearest)

    def _turnover(self, shares: Floats, horizon: int) -> float:
        earlier, sizes, kept = self._earlier(horizon), shares.sum(axis=1), np.empty(len(shares))
        for block in row_blocks(shares):
            kept[block] = np.minimum(shares[block], shares[earlier[block]]).sum(axis=1)
        return mean_of((1 - ratio(kept, sizes))[(earlier >= 0) & (sizes[earlier] > 0)])


def _with_days(records: Any) -> pd.DataFrame:
    table = pd.DataFrame(records)
    return table[table["days"] > 0].reset_index(drop=True)


def _neutralised(values: Floats, exposures: Exposures, names: Sequence[str]) -> Floats:
    """A day on which no stock has one of the exposures cannot be made neutral, and loses its scores."""
    groups, panels = None, []
    for name in names:
        if name == SECTOR:
            groups, sectors = exposures.sectors
            known = np.array([bool(sector) for sector in sectors])[groups]
        else:
            panels.append(exposures.named(name))
            known = ~np.isnan(panels[-1])
        if not (days := (known & ~np.isnan(values)).any(axis=1, keepdims=True)).any():
            remedy = (
                "Add sectors with `paperdesk data import --sectors FILE`"
                if name == SECTOR
                else "Add more data"
            )
            raise InputError(
                f"No scored stock has a {name} on any decision day. {remedy}, or change --neutral."
            )
        values = np.where(days, values, np.nan)
    scores = Ranked(values)
    return residuals(scores, [scores.among(panel) for panel in panels], groups)


def _usable_days(values: Floats, neutral: Sequence[str]) -> tuple[Any, list[str]]:
    """Which days rank anything, and why the others do not."""
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    few, tied = counts < FEWEST_STOCKS, np.fmax.reduce(values, axis=1) == np.fmin.reduce(values, axis=1)
    reasons = {
        "an exposure of --neutral is not known": counts == 0,
        f"fewer than {FEWEST_STOCKS} members have a score": few & (counts > 0),
        "all scores are equal" + " after --neutral" * bool(neutral): tied & ~few,
    }
    found = {reason: int(days.sum()) for reason, days in reasons.items() if days.any()}
    if (few | tied).all():
        raise InputError(
            f"The signal ranks nothing: on every decision day, {' or '.join(found)}. "
            f"Give scores that differ among {FEWEST_STOCKS} or more stocks."
        )
    return ~(few | tied), [f"Left out {counted(days, 'day')} on which {why}." for why, days in found.items()]
