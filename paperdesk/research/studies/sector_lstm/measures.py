"""What the sector-LSTM study measures: returns, hit rates, and what the embedding has learnt."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from paperdesk.market.market import Market
from paperdesk.reports import metrics
from paperdesk.reports.account import Account
from paperdesk.reports.forecasts import Forecasts, forecasts_by_fit
from paperdesk.reports.performance import Performance
from paperdesk.reports.significance import holm, newey_west
from paperdesk.research.studies.common import by_year
from paperdesk.signals.cross_section import above_median
from paperdesk.signals.model import SavedModel
from paperdesk.signals.saved import describe

_PERMUTATIONS = 9999
_FEWEST_FOLDS = 4


@dataclass(frozen=True)
class Result:
    """An account of the study. Each figure is computed once."""

    account: Account
    market: Market

    @cached_property
    def performance(self) -> Performance:
        return self.account.performance

    @cached_property
    def fits(self) -> dict[int, SavedModel]:
        """By the year that each traded."""
        saved = [
            describe(self.account.workspace, own) for own in self.account.decisions["model_hash"].unique()
        ]
        return {own.cutoff.year + 1: own for own in saved}

    @cached_property
    def daily_skill(self) -> pd.DataFrame:
        with self.account.read() as rows:
            top = rows.account.settings["settings"]["top"]
            fits = forecasts_by_fit(rows, self.account.workspace, self.market)
            return pd.concat(skill(own, top) for own in fits).sort_index()

    def figures(self) -> dict[str, float]:
        """Daily returns are in excess of bills, which the account's cash earns."""
        own = self.performance
        figures = own.figures()
        gross = own.gross_returns - own.bill_returns
        named = ["gross_sharpe", "sharpe", "annual_return", "volatility", "max_drawdown"]
        return {
            "gross_daily_bps": gross.mean() * 1e4,
            "gross_newey_west_t": newey_west(gross).statistic,
            "daily_bps": own.excess_returns.mean() * 1e4,
            "newey_west_t": newey_west(own.excess_returns).statistic,
            "daily_cost_bps": (own.gross_returns - own.returns).mean() * 1e4,
            **{name: figures[name] for name in named},
            "worst_day": own.returns.min(),
            "positive_days": figures["hit_rate"],
            "daily_turnover": figures["turnover"] / own.periods_a_year,
            "break_even_bps": figures["break_even_bps"],
        }

    def sharpe_by_year(self) -> pd.Series:
        excess = self.performance.excess_returns
        return by_year(excess).apply(metrics.sharpe, self.performance.periods_a_year)


def skill(forecasts: Forecasts, top: int) -> pd.DataFrame:
    """By date: the share of all stocks, and of the two legs, on the predicted side of the median."""
    scores = forecasts.scores
    above = pd.DataFrame(above_median(forecasts.returns.to_numpy()), scores.index, scores.columns)
    ranks, count = scores.rank(axis=1, method="first"), scores.count(axis=1)
    leg = np.minimum(top, count // 2)
    in_legs = above.where(ranks.gt(count - leg, axis=0), (1 - above).where(ranks.le(leg, axis=0)))
    return pd.DataFrame(
        {
            "accuracy": above.where(scores > 0.5, 1 - above).mean(axis=1),
            "traded_accuracy": in_legs.mean(axis=1),
            "rank_correlation": forecasts.rank_correlation(),
        }
    )


def sector_table(result: Result) -> pd.DataFrame:
    """By year and sector: the embedding's log odds, returns before and during that year, and the tilt."""
    market, frames = result.market, {}
    traded = result.performance.days.index
    for year, saved in result.fits.items():
        cutoff = market.row(saved.cutoff)
        sectors = pd.Series(market.sectors(cutoff), market.securities)
        training = _member_returns(market, market.row(saved.train_start), cutoff)
        last_day = traded[traded.year == year][-1].date()
        realised = _member_returns(market, cutoff + 1, market.row(last_day))
        held = result.account.between(f"{year}-01-01", last_day).positions
        members = [describe(result.account.workspace, own) for own in saved.members]
        long, short = (
            held["security"][side * held["quantity"] > 0].map(sectors).value_counts(normalize=True)
            for side in (1, -1)
        )
        contribution = pd.DataFrame([own.details["sector_log_odds"] for own in members]).mean()
        columns = {
            "contribution": contribution - contribution.mean(),
            "trailing_bps": training.T.groupby(sectors).mean().median(axis=1) * 1e4,
            "realised_bps": realised.T.groupby(sectors).mean().mean(axis=1) * 1e4,
            "tilt": long.sub(short, fill_value=0).reindex(contribution.index, fill_value=0),
        }
        frames[year] = pd.DataFrame(columns).reindex(contribution.index)
    return pd.concat(frames, names=["year", "sector"])


def alignment(sectors: pd.DataFrame, sector: Result, base: Result) -> pd.DataFrame:
    """By year: the contribution's correlation with sector returns, and the lead over the base model."""
    correlations = sectors.groupby("year").corr().xs("contribution", level=1)
    return pd.DataFrame(
        {
            "with_trailing": correlations["trailing_bps"],
            "with_realised": correlations["realised_bps"],
            "accuracy_gain": by_year(sector.daily_skill["accuracy"] - base.daily_skill["accuracy"]).mean(),
            "sharpe_gain": sector.sharpe_by_year() - base.sharpe_by_year(),
        }
    )


def permutation_tests(years: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Whether alignment with realised returns goes with a gain: one-sided, and with Holm's adjustment."""
    from scipy import stats

    gains = pd.Index(["accuracy_gain", "sharpe_gain"], name="gain")
    tests = pd.DataFrame(np.nan, gains, ["pearson_r", "p_value", "holm_p_value"])
    years = years.dropna()
    if len(years) >= _FEWEST_FOLDS:
        method = stats.PermutationMethod(_PERMUTATIONS, random_state=np.random.default_rng(seed))
        for gain in gains:
            found = stats.pearsonr(years["with_realised"], years[gain], alternative="greater", method=method)
            tests.loc[gain, ["pearson_r", "p_value"]] = found.statistic, found.pvalue
        tests["holm_p_value"] = holm(tests["p_value"])
    return tests


def _member_returns(market: Market, first_row: int, last_row: int) -> pd.DataFrame:
    """Days by securities, for those who were members the evening before."""
    members = market.members[first_row - 1 : last_row]
    returns = np.where(members, market.panel("returns")[first_row : last_row + 1], np.nan)
    return pd.DataFrame(returns, columns=market.securities)
