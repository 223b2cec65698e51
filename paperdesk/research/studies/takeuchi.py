"""Takeuchi and Lee's experiment, as the tutorial runs it and as the original did."""

from collections.abc import Mapping
from datetime import date, timedelta

import numpy as np
import pandas as pd

from paperdesk.errors import counted
from paperdesk.reports.forecasts import Forecasts
from paperdesk.reports.metrics import annual_return
from paperdesk.reports.pages import charts
from paperdesk.reports.pages.tables import label
from paperdesk.reports.significance import newey_west, sharpe_test
from paperdesk.research.studies import spreads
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
from paperdesk.research.studies.spreads import Spread
from paperdesk.signals.labels import above_median
from paperdesk.signals.takeuchi.model import LEAST_YEARS

_PAPER = (
    "Takeuchi and Lee, Applying Deep Learning to Enhance Momentum Trading Strategies in Stocks (2013), "
    "and Quantitativo's tutorial on it"
)
_TUTORIAL = {"accuracy": 0.52, "annual_return": 0.128, "sharpe": 1.03, "max_drawdown": -0.24}
_TUTORIAL_DECILES = {1: -0.0064, 10: 0.13}
_ORIGINAL = {"accuracy": 0.5336, "annual_return": 0.4593, "momentum_annual_return": 0.1053}
# It learnt from 25 of its 45 years, of which the last 7 were held out, and its two blocks of inputs adjoin.
_ORIGINAL_SHARE = 25 / 45
_ORIGINAL_SETTINGS = {"pretrain": True, "years": 200, "validation": 7 / 25, "skip_months": 1}
_QUICK_MONTHS = 36
_SIDES = ("as paper", "tradable")
_PERCENT = [*spreads.PERCENT, "accuracy", "momentum_annual_return"]

Seeds = Mapping[int, Spread]
Sides = tuple[Seeds, Seeds]  # as the paper, and tradable


def study(run: Run) -> Findings:
    run.refuse("schedule", "train_until", "pretrain")
    seeds = run.take_seeds(1 if run.quick else 5)
    months = spreads.labelled_months(run)
    start = run.start
    if run.quick and not start and len(months) > _QUICK_MONTHS + 12 * (LEAST_YEARS + 2):
        start = months[-_QUICK_MONTHS - 1].item()
    yearly = _both_ways(run, "yearly", run.settings, seeds, start)
    first = yearly[0][run.seed]
    began = first.account.record.start
    book = {key: value for key, value in run.settings.items() if key in ("top", "fraction", "long", "short")}
    book = book if "top" in book else {"fraction": 0.1} | book
    momentum = [
        Spread.run(run, f"momentum-{side}", "momentum", book, start=began, **options)
        for side, options in (("paper", AS_PAPER), ("tradable", {}))
    ]
    until = max(months[round(len(months) * _ORIGINAL_SHARE)].item(), began - timedelta(1))
    once = _ORIGINAL_SETTINGS | run.settings | {"train_until": until}
    original = _both_ways(run, "original", once, seeds, until + timedelta(1))

    page = Findings(
        "Momentum by deep learning",
        "A small network reads each stock's last 12 monthly and 20 daily returns. Its top decile is bought "
        f"and its bottom decile sold, from {first.returns.index[0]} to {first.returns.index[-1]}.",
    )
    page.facts["Paper"] = _PAPER
    _headlines(page, yearly, original, momentum)
    page.conclusion = conclusion(page.tables["headline"].set_index("measure"))
    _against_benchmarks(page, run, yearly, momentum)
    _forecasts(page, yearly[0])
    return page


def _both_ways(run: Run, name: str, settings: dict[str, object], seeds: range, start: date | None) -> Sides:
    def side(convention: str, **options: object) -> Seeds:
        return {
            seed: Spread.run(run, f"{name}-{convention}-{seed}", "takeuchi", settings, seed=seed, **options)
            for seed in seeds
        }

    return side("paper", start=start, **AS_PAPER), side("tradable", start=start)


def _measures(seeds: Seeds) -> pd.DataFrame:
    rows = {seed: spreads.return_measures(spread.returns) for seed, spread in seeds.items()}
    for seed, spread in seeds.items():
        rows[seed]["accuracy"] = np.trace(confusion(spread.forecasts))
        rows[seed]["rank_correlation"] = spread.forecasts.rank_correlation().mean()
    return seed_spread(rows)


def confusion(forecasts: Forecasts) -> pd.DataFrame:
    """The share of all stock-months, by which side of the median they ended on and were predicted to."""
    scores = forecasts.scores.to_numpy()
    given = ~np.isnan(scores)
    cells = 2 * above_median(forecasts.returns.to_numpy())[given] + (scores[given] > 0.5)
    shares = np.bincount(cells.astype(int), minlength=4).reshape(2, 2) / given.sum()
    sides = ["below", "above"]
    return pd.DataFrame(shares, pd.Index(sides, name="realised"), [f"predicted_{side}" for side in sides])


def _headlines(page: Findings, yearly: Sides, original: Sides, momentum: list[Spread]) -> None:
    measured = {
        (name, side): _measures(seeds)
        for name, sides in (("yearly", yearly), ("original", original))
        for side, seeds in zip(_SIDES, sides, strict=True)
    }
    means = {key: table["mean"].copy() for key, table in measured.items()}

    def beside(paper: Mapping[str, float], fits: str) -> pd.DataFrame:
        as_paper, tradable = (means[fits, side] for side in _SIDES)
        return side_by_side(paper, as_paper, tradable, list(as_paper.index))

    count = counted(len(yearly[0]), "seed")
    note = (
        f"Refitted each January; {'the mean of ' * (len(yearly[0]) > 1)}{count}. The t is Newey and West's. "
        f"{spreads.CONVENTIONS} The tutorial's universe has small stocks, where such effects are strongest."
    )
    headings = {"paper": "Tutorial", "ours_as_paper": "Ours, as the tutorial"}
    page.table(
        "headline", "The tutorial and ours", beside(_TUTORIAL, "yearly"), _PERCENT, note, headings=headings
    )
    tested = next(iter(original[0].values())).returns.index
    for side, plain in zip(_SIDES, momentum, strict=True):
        same_months = plain.returns[plain.returns.index.isin(tested)]
        means["original", side]["momentum_annual_return"] = annual_return(same_months, 12)
    note = (
        f"One fit, its encoder pretrained as stacked Boltzmann machines, tested from {tested[0]} to "
        f"{tested[-1]}. The original tested on all US stocks above $5, from 1990 to 2009."
    )
    table, headings = beside(_ORIGINAL, "original"), {"paper": "Takeuchi and Lee"}
    page.table("original", "The original paper and ours", table, _PERCENT, note, headings=headings)
    by_seed = pd.concat(measured, names=["fits", "convention"]).reorder_levels([2, 0, 1])
    page.table("seeds", "The spread over seeds", by_seed, _PERCENT)
    if len(yearly[0]) == 1:
        page.hide("seeds")


def conclusion(headline: pd.DataFrame) -> str:
    """From the headline table, indexed by measure."""
    sharpe, t = headline.loc["sharpe"], headline.loc["t"]
    return (
        f"{reproduction(sharpe['ours_as_paper'], sharpe['paper'], t['ours_as_paper'])} As the tutorial "
        f"trades it, the spread has a Sharpe ratio of {sharpe['ours_as_paper']:z.2f} against the tutorial's "
        f"{sharpe['paper']:.2f}, and a return that {against_zero(t['ours_as_paper'])}. As tradable it has "
        f"{sharpe['ours_tradable']:z.2f}, and a return that {against_zero(t['ours_tradable'])}."
    )


def _against_benchmarks(page: Findings, run: Run, yearly: Sides, momentum: list[Spread]) -> None:
    page.heading("Against plain momentum and the market")
    market = spreads.market_returns(yearly[0][run.seed])
    rows = {}
    for side, seeds, plain in zip(_SIDES, yearly, momentum, strict=True):
        series = {f"seed {seed}": spread.returns for seed, spread in seeds.items()}
        series |= {"momentum": plain.returns, market.name: market}
        for name, returns in series.items():
            rows[side, name] = spreads.return_measures(returns) | {
                "market_correlation": returns.corr(market),
                "p_value": sharpe_test(returns, plain.returns, seed=run.seed).p_value,
            }
        chart = charts.lines(spreads.growth(pd.DataFrame(series)), log=True)
        page.figure(f"Growth of 1 over bills, {side}", chart, half=True)
    del rows["tradable", market.name]
    note = (
        "Momentum is the same decile spread on the last year's return, less its latest month. The p-value is "
        "Ledoit and Wolf's, two-sided, for a Sharpe ratio that differs from momentum's."
    )
    page.table("benchmarks", "Each account", by_row(rows, "convention", "portfolio"), _PERCENT, note)


def _forecasts(page: Findings, seeds: Seeds) -> None:
    page.heading("The forecasts")
    forecasts = [spread.forecasts for spread in seeds.values()]
    annual = 12 * pd.concat([each.by_decile() for each in forecasts]).mean()
    deciles = pd.DataFrame({"ours": annual, "tutorial": pd.Series(_TUTORIAL_DECILES)}).rename_axis("decile")
    note = (
        "12 times the monthly mean, over seeds. Ours are over the bill rate. Decile 10 has the best scores."
    )
    page.table("deciles", "Return by decile", deciles, list(deciles), note, half=True)
    page.figure("Return by decile", charts.bars(deciles["ours"], percent=True, x="Decile"), half=True)

    shares = pd.concat(map(confusion, forecasts)).groupby("realised", sort=False).mean()
    shares /= shares.sum()
    note = "Against the month's median. Each column sums to 100%, as in the tutorial, whose diagonal is 52%."
    page.table("confusion", "Confusion matrix", shares, list(shares), note, half=True)
    chart = charts.heat_map(shares.rename(columns=label) - 0.5, percent=True)
    page.figure("Confusion matrix, less chance", chart, half=True)

    correlation = pd.concat([each.rank_correlation() for each in forecasts], axis=1).mean(axis=1)
    returns = pd.concat([spread.returns for spread in seeds.values()], axis=1)
    earned = (by_year(1 + returns).prod() - 1).mean(axis=1)
    years = pd.DataFrame({"rank_correlation": by_year(correlation).mean(), "return": earned})
    overall = newey_west(correlation)
    note = f"As paper; means over seeds. In all months: {overall.estimate:.4f} (t = {overall.statistic:.2f})."
    page.table("years", "By year", years, ["return"], note, half=True)
    page.figure("Rank correlation with returns", charts.bars(years["rank_correlation"]), half=True)
