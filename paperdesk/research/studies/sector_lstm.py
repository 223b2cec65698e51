"""Döbelt's sector LSTM against its variants, the market, and the two factors that it is said to recover."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from math import nan, sqrt
from typing import Any

import numpy as np
import pandas as pd

from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.reports import metrics
from paperdesk.reports.account import Account
from paperdesk.reports.forecasts import Forecasts, forecasts_by_fit
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.tables import label as in_words
from paperdesk.reports.pages.tables import number
from paperdesk.reports.performance import Performance
from paperdesk.reports.significance import diebold_mariano, holm, newey_west, sharpe_test
from paperdesk.research.studies.framework import (
    AS_PAPER,
    Findings,
    Run,
    against_zero,
    by_row,
    by_year,
    reproduction,
    seed_spread,
    side_by_side,
)
from paperdesk.signals.labels import above_median
from paperdesk.signals.model import SavedModel
from paperdesk.signals.sector_lstm.model import covariate_names
from paperdesk.signals.storage import describe
from paperdesk.strategies.ranking import Ranking
from paperdesk.strategies.registry import configure
from paperdesk.strategies.sector_lstm import SectorLstm

_PAPER_HEADLINE = {
    "gross_daily_bps": 10.0,
    "gross_newey_west_t": 7.81,
    "gross_sharpe": 1.41,
    "daily_cost_bps": 4.7,
    "daily_bps": 5.3,
    "sharpe": 0.69,
    "annual_return": 0.133,
    "volatility": 0.1641,
    "max_drawdown": -0.556,
    "worst_day": -0.0825,
    "positive_days": 0.522,
}
_PAPER_SHARPE = {"sector": 0.69, "base": 0.39, "covariates": 0.27, "forest": 0.53, "market": 0.523}
_PAPER_SHARPE_P = {"base": 0.045, "covariates": 0.009, "forest": 0.204, "market": 0.177}
_PAPER_ACCURACY_P = {"base": 0.0915, "forest": 0.0095}
_PAPER_DEPTHS = {1: 0.34, 2: 0.45, 3: 0.69, 5: 0.55}  # Sharpe ratios, by number of layers
_PAPER_ALIGNMENT = {"paper_r": [0.38, 0.40], "paper_p_value": [0.025, 0.019]}

_PAPER_BOOK = {"long": 1.0, "short": 1.0}
_PAPER_TRADING = AS_PAPER | {"cost": "2bps"}
_VARIANTS: dict[str, dict[str, Any]] = {
    "sector": {},
    "base": {"embedding": 0},
    "covariates": {"embedding": 0, "covariates": True},
    "forest": {"learner": "forest"},
}
_QUICK = {"epochs": 2, "trees": 20}
_PERCENT = [
    *("annual_return", "volatility", "max_drawdown", "worst_day", "positive_days", "daily_turnover"),
    *("accuracy", "traded_accuracy", "accuracy_gain", "tilt"),
]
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
        hashes = self.account.decisions["model_hash"].unique()
        fits = [describe(self.account.workspace, key) for key in hashes]
        return {fit.cutoff.year + 1: fit for fit in fits}

    @cached_property
    def daily_skill(self) -> pd.DataFrame:
        with self.account.read() as rows:
            top = rows.account.settings["settings"]["top"]
            fits = forecasts_by_fit(rows, self.account.workspace, self.market)
            return pd.concat(skill(fit, top) for fit in fits).sort_index()

    def figures(self) -> dict[str, float]:
        """Daily returns are in excess of bills, which the account's cash earns."""
        performance = self.performance
        figures, gross = performance.figures(), performance.gross_returns - performance.bill_returns
        named = ["gross_sharpe", "sharpe", "annual_return", "volatility", "max_drawdown"]
        return {
            "gross_daily_bps": gross.mean() * 1e4,
            "gross_newey_west_t": newey_west(gross).statistic,
            "daily_bps": performance.excess_returns.mean() * 1e4,
            "newey_west_t": newey_west(performance.excess_returns).statistic,
            "daily_cost_bps": (performance.gross_returns - performance.returns).mean() * 1e4,
            **{name: figures[name] for name in named},
            "worst_day": performance.returns.min(),
            "positive_days": figures["hit_rate"],
            "daily_turnover": figures["turnover"] / performance.periods_a_year,
            "break_even_bps": figures["break_even_bps"],
        }

    def sharpe_by_year(self) -> pd.Series:
        excess = self.performance.excess_returns
        return by_year(excess).apply(metrics.sharpe, self.performance.periods_a_year)


def study(run: Run) -> Findings:
    run.refuse("learner", "covariates", "long", "short", "fraction")
    if (side_years := run.take("side_years", 1 if run.quick else 5)) < 1:
        raise InputError("Setting 'side_years' must be 1 or more.")
    seeds = run.take_seeds(2)
    strategy = configure(SectorLstm, (_QUICK if run.quick else {}) | run.settings)
    assert isinstance(strategy, SectorLstm)
    if not strategy.embedding:
        raise InputError(
            "The study is of the embedding, and runs the model without one itself. Leave it out."
        )
    strategy._check_data(run.market)
    settings = strategy.model_dump(exclude_unset=True)
    start, end = _span(run, strategy.years)

    def result(label: str, name: str, chosen: Mapping[str, Any], **options: Any) -> Result:
        return Result(run.backtest(label, name, chosen, **{"start": start, "end": end} | options), run.market)

    covariates = covariate_names(run.market.macro.names(np.datetime64(start, "Y").astype("M8[D]") - 1))
    book = {key: value for key, value in settings.items() if key in Ranking.model_fields}
    learned = [name for name in _VARIANTS if covariates or name != "covariates"]
    contenders = {name: ("sector-lstm", settings | _VARIANTS[name]) for name in learned}
    contenders["industry-momentum"] = "industry-momentum", book
    paper, tradable = {}, {}
    for label, (name, chosen) in contenders.items():
        paper[label] = result(label, name, chosen | _PAPER_BOOK, **_PAPER_TRADING)
        tradable[label] = result(f"{label}-tradable", name, chosen)
    paper["market"] = result("market", "equal-weight", {"schedule": "monthly"}, **_PAPER_TRADING)

    side = _PAPER_TRADING | {"end": min(end, date(start.year + side_years - 1, 12, 31))}
    main = settings | _PAPER_BOOK
    depths = {n: result(f"layers-{n}", "sector-lstm", main | {"layers": n}, **side) for n in _PAPER_DEPTHS}
    reseeded = {seed: result(f"seed-{seed}", "sector-lstm", main, seed=seed, **side) for seed in seeds}

    page = Findings(
        "An LSTM with a sector embedding",
        f"Each day from {start} to {end}, long the {strategy.top} stocks likeliest to beat the median and "
        f"short the {strategy.top} least likely. The paper's figures are for 1998 to 2024, on every member.",
    )
    page.warnings.append(
        "Unless marked tradable, results follow the paper and cannot be traded: fills at the decision's own "
        "close, 100% long and 100% short, 2 bp a half turn, and no borrow fee. Tradable is the strategy's "
        "default: next-open fills, 50% and 50%, the same fee, and borrow."
    )
    page.facts["Paper"] = (
        "Döbelt's LSTM with a sector embedding, after Fischer and Krauss, as a review reports it"
    )
    _returns(page, paper, tradable)
    page.note(
        f"The market is the members in equal weights, restored monthly; the paper's is value-weighted. "
        f"The forest has {strategy.trees} trees, each on {strategy.tree_share:.0%} of the rows. "
        f"Covariates in this data set: {', '.join(covariates) or 'none, so that variant is left out'}."
    )
    _significance(page, paper, learned, run.seed)
    _years(page, paper, learned)
    _sectors(page, paper["sector"], paper["base"], run.seed)
    _side_runs(page, depths, reseeded, f"{start} to {side['end']}")
    page.conclusion = conclusion(
        page.tables["headline"].set_index("measure"),
        page.tables["significance"].set_index("than").loc["base"],
    )
    return page


def conclusion(headline: pd.DataFrame, over_base: pd.Series) -> str:
    """From the headline table, indexed by measure, and the base model's row of the significance table."""
    sharpe, t = headline.loc["sharpe"], headline.loc["newey_west_t"]
    helps = "reliably raises" if over_base["sharpe_p"] < 0.05 else "does not reliably raise"
    return (
        f"{reproduction(sharpe['ours_as_paper'], sharpe['paper'], t['ours_as_paper'])} After costs, the "
        f"Sharpe ratio is {sharpe['ours_as_paper']:z.2f} against the paper's {sharpe['paper']:.2f}, with a "
        f"return that {against_zero(t['ours_as_paper'])}. As tradable it is {sharpe['ours_tradable']:z.2f}, "
        f"with a return that {against_zero(t['ours_tradable'])}. The sector embedding {helps} the Sharpe "
        f"ratio ({over_base['sharpe_lead']:+.2f}, p = {number(over_base['sharpe_p'], '.3f')})."
    )


def _span(run: Run, training_years: int) -> tuple[date, date]:
    """By default the whole years after the first training window; a quick run takes the first two."""
    market = run.market
    # A price history before the first known membership has no labels.
    first, last = market.date(int(market.members.any(axis=1).argmax())), market.date(-1)
    start = run.start or date(first.year + training_years + (first.month > 1), 1, 1)
    whole_year = last.year - ((last.month, last.day) < (12, 29))
    end = run.end or date(min(whole_year, start.year + 1) if run.quick else whole_year, 12, 31)
    if start > min(end, last):
        raise InputError(
            f"The study needs {training_years} years to learn from and one to trade, but members' prices "
            f"run from {first} to {last}. Change --start or --end, or import a longer history."
        )
    return start, end


def _returns(page: Findings, paper: Mapping[str, Result], tradable: Mapping[str, Result]) -> None:
    ours = pd.DataFrame({name: result.figures() for name, result in paper.items()})
    traded = pd.DataFrame({name: result.figures() for name, result in tradable.items()})
    headline = side_by_side(_PAPER_HEADLINE, ours["sector"], traded["sector"], list(ours.index))
    note = "Daily returns are in excess of bills. Turnover is purchases plus sales, over equity."
    page.table("headline", "The sector LSTM: the paper and ours", headline, _PERCENT, note)
    sharpes = side_by_side(_PAPER_SHARPE, ours.loc["sharpe"], traded.loc["sharpe"], list(paper))
    page.table("sharpe", "Sharpe ratio after costs", sharpes.rename_axis("strategy"))
    page.table("strategies", "Every strategy, as in the paper", ours.rename_axis("measure"), _PERCENT)
    page.table("tradable", "Every strategy, as tradable", traded.rename_axis("measure"), _PERCENT)
    for title, runs in (("as in the paper", paper), ("as tradable", tradable)):
        growth = {name: (1 + result.performance.returns).cumprod() for name, result in runs.items()}
        page.figure(
            f"Growth of 1 after costs, {title}", charts.lines(pd.DataFrame(growth), log=True), half=True
        )


def _significance(page: Findings, paper: Mapping[str, Result], learned: list[str], seed: int) -> None:
    sector, rows = paper["sector"], {}
    for name in list(paper)[1:]:
        excess = sector.performance.excess_returns, paper[name].performance.excess_returns
        sharpe = sharpe_test(*excess, block=19, draws=1000, seed=seed, alternative="greater")
        accuracy_p = nan
        if name in learned:
            errors = 1 - paper[name].daily_skill["accuracy"], 1 - sector.daily_skill["accuracy"]
            accuracy_p = diebold_mariano(*errors, alternative="greater").p_value
        rows[name] = {
            "sharpe_lead": sharpe.estimate * sqrt(sector.performance.periods_a_year),
            "sharpe_p": sharpe.p_value,
            "paper_sharpe_p": _PAPER_SHARPE_P.get(name, nan),
            "accuracy_p": accuracy_p,
            "paper_accuracy_p": _PAPER_ACCURACY_P.get(name, nan),
        }
    note = "One-sided: Ledoit-Wolf for Sharpe ratios (block 19, 1,000 draws), Diebold-Mariano for accuracy."
    page.table("significance", "Is the sector LSTM better?", by_row(rows, "than"), note=note)
    skills = {name: paper[name].daily_skill for name in learned}
    hits = by_row({name: daily.mean() for name, daily in skills.items()}, "model")
    hits["rank_correlation_t"] = [
        newey_west(daily["rank_correlation"]).statistic for daily in skills.values()
    ]
    note = "The paper's accuracy is 50.2% to 50.6% on all stocks, and 51.4% to 52.5% on those traded."
    page.table("hit_rates", "Hit rates", hits, _PERCENT, note)


def _years(page: Findings, paper: Mapping[str, Result], learned: list[str]) -> None:
    page.heading("By year")
    sharpes = pd.DataFrame({name: result.sharpe_by_year() for name, result in paper.items()})
    daily = {name: by_year(paper[name].performance.excess_returns).mean() * 1e4 for name in paper}
    ranks = {name: by_year(paper[name].daily_skill["rank_correlation"]).mean() for name in learned}
    page.figure("Sharpe ratio after costs", charts.bars(sharpes[learned]))
    page.table("sharpe_by_year", "Sharpe ratio after costs", sharpes)
    page.table("daily_bps_by_year", "Mean daily excess return after costs, in bp", pd.DataFrame(daily))
    title = "Mean daily rank correlation of forecasts with returns"
    page.table("rank_correlation_by_year", title, pd.DataFrame(ranks))


def _sectors(page: Findings, sector: Result, base: Result, seed: int) -> None:
    page.heading("What the embedding learns")
    sectors = sector_table(sector)
    years = alignment(sectors, sector, base)
    contributions = charts.heat_map(sectors["contribution"].unstack().round(3))
    page.figure("Each sector's contribution to the log odds", contributions)
    correlations = years[["with_trailing", "with_realised"]].rename(columns=in_words)
    page.figure("Its correlation with sector returns", charts.bars(correlations))
    note = (
        f"On average {years['with_trailing'].mean():.2f} with trailing returns and "
        f"{years['with_realised'].mean():.2f} with realised ones; the paper's second figure is 0.08. "
        "Gains are the sector model's over the base."
    )
    page.table("alignment", "Alignment by year", years, _PERCENT, note)
    tests = permutation_tests(years, seed).assign(**_PAPER_ALIGNMENT)
    note = "A one-sided permutation test against alignment with realised returns. It needs four years."
    page.table("alignment_tests", "Does alignment explain the gain?", tests, note=note)
    note = (
        "Trailing is the median of the sector's daily returns over the training window, and realised "
        "their mean over the year. Tilt is its share of the long leg less its share of the short."
    )
    page.table("sectors", "Each fold's sectors", sectors, _PERCENT, note)


def _side_runs(page: Findings, depths: dict[int, Result], reseeded: dict[int, Result], span: str) -> None:
    def row(result: Result) -> dict[str, float]:
        figures = result.figures()
        return {name: figures[name] for name in ("gross_sharpe", "sharpe")} | dict(result.daily_skill.mean())

    page.heading(f"Depth{' and seeds' * (len(reseeded) > 1)}, {span}")
    table = by_row({layers: row(result) for layers, result in depths.items()}, "layers")
    table["validation_loss_less_chance"] = [
        np.mean([min(fit.details["validation_loss"]) for fit in result.fits.values()]) - np.log(2)
        for result in depths.values()
    ]
    table["paper_sharpe"] = pd.Series(_PAPER_DEPTHS)
    note = "The paper's are for its whole span. Lengthen ours with --set side_years=N."
    page.table("layers", "By number of layers", table, _PERCENT, note)
    spread = seed_spread({seed: row(result) for seed, result in reseeded.items()})
    page.table("seeds", "Spread over seeds", spread, note="Add more with --set seeds=N.")
    if len(reseeded) == 1:
        page.hide("seeds")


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
        members = [describe(result.account.workspace, key) for key in saved.members]
        long, short = (
            held["security"][side * held["quantity"] > 0].map(sectors).value_counts(normalize=True)
            for side in (1, -1)
        )
        contribution = pd.DataFrame([member.details["sector_log_odds"] for member in members]).mean()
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
            test = stats.pearsonr(years["with_realised"], years[gain], alternative="greater", method=method)
            tests.loc[gain, ["pearson_r", "p_value"]] = test.statistic, test.pvalue
        tests["holm_p_value"] = holm(tests["p_value"])
    return tests


def _member_returns(market: Market, first_row: int, last_row: int) -> pd.DataFrame:
    """Days by securities, for those who were members the evening before."""
    members = market.members[first_row - 1 : last_row]
    returns = np.where(members, market.panel("returns")[first_row : last_row + 1], np.nan)
    return pd.DataFrame(returns, columns=market.securities)
