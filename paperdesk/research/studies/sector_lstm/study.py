"""Döbelt's sector LSTM against its variants, the market, and the two factors that it is said to recover."""

from collections.abc import Mapping
from datetime import date
from math import nan, sqrt
from typing import Any

import numpy as np
import pandas as pd

from paperdesk.errors import InputError
from paperdesk.reports.pages import charts
from paperdesk.reports.significance import diebold_mariano, newey_west, sharpe_test
from paperdesk.research.studies.common import by_row, by_year, seed_spread, side_by_side
from paperdesk.research.studies.framework import Findings, Run
from paperdesk.research.studies.sector_lstm import measures
from paperdesk.research.studies.sector_lstm.measures import Result
from paperdesk.signals.sector_lstm.covariates import covariate_names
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
_PAPER_SHARPE_BY_LAYERS = {1: 0.34, 2: 0.45, 3: 0.69, 5: 0.55}
_PAPER_ALIGNMENT = {"paper_r": [0.38, 0.40], "paper_p_value": [0.025, 0.019]}

_PAPER_BOOK = {"long": 1.0, "short": 1.0}
_PAPER_TRADING = {"fill": "same-close", "cost": "2bps", "borrow": 0}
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
    strategy.check(run.market)
    settings = strategy.model_dump(exclude_unset=True)
    start, end = _span(run, strategy.years)

    def result(label: str, name: str, own: Mapping[str, Any], **options: Any) -> Result:
        return Result(run.backtest(label, name, own, **{"start": start, "end": end} | options), run.market)

    covariates = covariate_names(run.market.macro.names(np.datetime64(start, "Y").astype("M8[D]") - 1))
    book = {key: value for key, value in settings.items() if key in Ranking.model_fields}
    learned = [name for name in _VARIANTS if covariates or name != "covariates"]
    contenders = {name: ("sector-lstm", settings | _VARIANTS[name]) for name in learned}
    contenders["industry-momentum"] = "industry-momentum", book
    paper, tradable = {}, {}
    for label, (name, own) in contenders.items():
        paper[label] = result(label, name, own | _PAPER_BOOK, **_PAPER_TRADING)
        tradable[label] = result(f"{label}-tradable", name, own)
    paper["market"] = result("market", "equal-weight", {"schedule": "monthly"}, **_PAPER_TRADING)

    side = _PAPER_TRADING | {"end": min(end, date(start.year + side_years - 1, 12, 31))}
    depths = {
        layers: result(f"layers-{layers}", "sector-lstm", settings | _PAPER_BOOK | {"layers": layers}, **side)
        for layers in _PAPER_SHARPE_BY_LAYERS
    }
    reseeded = {
        seed: result(f"seed-{seed}", "sector-lstm", settings | _PAPER_BOOK, seed=seed, **side)
        for seed in seeds
    }

    found = Findings(
        "An LSTM with a sector embedding",
        f"Each day from {start} to {end}, long the {strategy.top} stocks likeliest to beat the median and "
        f"short the {strategy.top} least likely. The paper's figures are for 1998 to 2024, on every member.",
    )
    found.warnings.append(
        "Unless marked tradable, results follow the paper and cannot be traded: fills at the decision's own "
        "close, 100% long and 100% short, 2 bp a half turn, and no borrow fee. Tradable is the strategy's "
        "default: next-open fills, 50% and 50%, the same fee, and borrow."
    )
    _returns(found, paper, tradable)
    found.note(
        f"The market is the members in equal weights, restored monthly; the paper's is value-weighted. "
        f"The forest has {strategy.trees} trees, each on {strategy.tree_share:.0%} of the rows. "
        f"Covariates in this data set: {', '.join(covariates) or 'none, so that variant is left out'}."
    )
    _significance(found, paper, learned, run.seed)
    _years(found, paper, learned)
    _sectors(found, paper["sector"], paper["base"], run.seed)
    _side_runs(found, depths, reseeded, f"{start} to {side['end']}")
    return found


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


def _returns(found: Findings, paper: Mapping[str, Result], tradable: Mapping[str, Result]) -> None:
    ours, traded = (
        pd.DataFrame({name: own.figures() for name, own in runs.items()}) for runs in (paper, tradable)
    )
    headline = side_by_side(_PAPER_HEADLINE, ours["sector"], traded["sector"], list(ours.index))
    note = "Daily returns are in excess of bills. Turnover is purchases plus sales, over equity."
    found.table("headline", "The sector LSTM: the paper and ours", headline, _PERCENT, note)
    sharpes = side_by_side(_PAPER_SHARPE, ours.loc["sharpe"], traded.loc["sharpe"], list(paper))
    found.table("sharpe", "Sharpe ratio after costs", sharpes.rename_axis("strategy"))
    found.table("strategies", "Every strategy, as in the paper", ours.rename_axis("measure"), _PERCENT)
    found.table("tradable", "Every strategy, as tradable", traded.rename_axis("measure"), _PERCENT)
    for title, runs in (("as in the paper", paper), ("as tradable", tradable)):
        growth = pd.DataFrame({name: (1 + own.performance.returns).cumprod() for name, own in runs.items()})
        found.figure(f"Growth of 1 after costs, {title}", charts.lines(growth, log=True), half=True)


def _significance(found: Findings, paper: Mapping[str, Result], learned: list[str], seed: int) -> None:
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
    found.table("significance", "Is the sector LSTM better?", by_row(rows, "than"), note=note)
    skills = {name: paper[name].daily_skill for name in learned}
    hits = by_row({name: own.mean() for name, own in skills.items()}, "model")
    hits["rank_correlation_t"] = [newey_west(own["rank_correlation"]).statistic for own in skills.values()]
    note = "The paper's accuracy is 50.2% to 50.6% on all stocks, and 51.4% to 52.5% on those traded."
    found.table("hit_rates", "Hit rates", hits, _PERCENT, note)


def _years(found: Findings, paper: Mapping[str, Result], learned: list[str]) -> None:
    found.heading("By year")
    sharpes = pd.DataFrame({name: own.sharpe_by_year() for name, own in paper.items()})
    daily = {name: by_year(own.performance.excess_returns).mean() * 1e4 for name, own in paper.items()}
    ranks = pd.DataFrame(
        {name: by_year(paper[name].daily_skill["rank_correlation"]).mean() for name in learned}
    )
    found.figure("Sharpe ratio after costs", charts.bars(sharpes[learned]))
    found.table("sharpe_by_year", "Sharpe ratio after costs", sharpes)
    found.table("daily_bps_by_year", "Mean daily excess return after costs, in bp", pd.DataFrame(daily))
    found.table("rank_correlation_by_year", "Mean daily rank correlation of forecasts with returns", ranks)


def _sectors(found: Findings, sector: Result, base: Result, seed: int) -> None:
    found.heading("What the embedding learns")
    sectors = measures.sector_table(sector)
    years = measures.alignment(sectors, sector, base)
    found.figure(
        "Each sector's contribution to the log odds",
        charts.heat_map(sectors["contribution"].unstack().round(3)),
    )
    found.figure(
        "Its correlation with sector returns", charts.bars(years[["with_trailing", "with_realised"]])
    )
    note = (
        f"On average {years['with_trailing'].mean():.2f} with trailing returns and "
        f"{years['with_realised'].mean():.2f} with realised ones; the paper's second figure is 0.08. "
        "Gains are the sector model's over the base."
    )
    found.table("alignment", "Alignment by year", years, _PERCENT, note)
    tests = measures.permutation_tests(years, seed).assign(**_PAPER_ALIGNMENT)
    note = "A one-sided permutation test against alignment with realised returns. It needs four years."
    found.table("alignment_tests", "Does alignment explain the gain?", tests, note=note)
    note = (
        "Trailing is the median of the sector's daily returns over the training window, and realised "
        "their mean over the year. Tilt is its share of the long leg less its share of the short."
    )
    found.table("sectors", "Each fold's sectors", sectors, _PERCENT, note)


def _side_runs(
    found: Findings, depths: Mapping[int, Result], reseeded: Mapping[int, Result], span: str
) -> None:
    def row(result: Result) -> dict[str, float]:
        figures = result.figures()
        return {name: figures[name] for name in ("gross_sharpe", "sharpe")} | dict(result.daily_skill.mean())

    found.heading(f"Depth and seeds, {span}")
    table = by_row({layers: row(own) for layers, own in depths.items()}, "layers")
    table["validation_loss_less_chance"] = [
        np.mean([min(fit.details["validation_loss"]) for fit in own.fits.values()]) - np.log(2)
        for own in depths.values()
    ]
    table["paper_sharpe"] = pd.Series(_PAPER_SHARPE_BY_LAYERS)
    note = "The paper's are for its whole span. Lengthen ours with --set side_years=N."
    found.table("layers", "By number of layers", table, _PERCENT, note)
    spread = seed_spread({seed: row(own) for seed, own in reseeded.items()})
    found.table("seeds", "Spread over seeds", spread, note="Add more with --set seeds=N.")
