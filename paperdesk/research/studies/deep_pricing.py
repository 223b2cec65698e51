"""Zhang's comparison of ten models, on a long and a short span, and as accounts that refit yearly.

With `compare=fields` it asks instead what the characteristics from fields add to those from prices.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from paperdesk.arrays import Days
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.view import MarketView
from paperdesk.reports.forecasts import Forecasts
from paperdesk.reports.pages import charts
from paperdesk.reports.significance import diebold_mariano, holm, newey_west
from paperdesk.research.studies import spreads
from paperdesk.research.studies.framework import (
    AS_PAPER,
    CLEAR_T,
    Findings,
    Run,
    against_zero,
    by_row,
    by_year,
    side_by_side,
)
from paperdesk.research.studies.spreads import Spread, return_measures
from paperdesk.signals.pricing.characteristics import supplied_fundamentals
from paperdesk.signals.pricing.model import LEARNERS, PricingModel

_PAPER = "Chen Zhang, Asset Pricing and Deep Learning, after Gu, Kelly and Xiu"
_MEMORY = ["rnn-attention", "gru", "lstm", "transformer"]
_CONVOLUTIONAL = ["cnn", "residual-cnn"]
_SHORT_MONTHS, _QUICK_MONTHS = 60, 120
_PERCENT = [*spreads.PERCENT, "r2", "r2_of_level", "r2_min", "r2_max"]

Models = Mapping[str, Mapping[int, Spread]]  # by learner, then by seed


@dataclass(frozen=True)
class _Accounts:
    long: Models
    short: Models
    yearly: Mapping[str, Spread]


def study(run: Run) -> Findings:
    if (compare := run.take("compare", "models")) not in ("models", "fields"):
        raise unknown_name("comparison", compare, ["models", "fields"])
    run.refuse("schedule", "train_until", "learner")
    if compare == "fields":
        return _with_and_without_fields(run)
    run.refuse("learners", remedy="add --set compare=fields")
    accounts = _run_accounts(run)
    ols = accounts.long["ols"][run.seed], accounts.short["ols"][run.seed], accounts.yearly["ols"]
    long, short, yearly = (f"{spread.returns.index[0]} to {spread.returns.index[-1]}" for spread in ols)
    page = Findings(
        "Asset pricing and deep learning",
        "Ten models predict each stock's next monthly excess return from its characteristics and their "
        f"products with macro series. The long span is tested from {long}, the short span from "
        f"{short}, and accounts that refit yearly from {yearly}.",
    )
    page.facts["Paper"] = _PAPER
    _models(page, accounts, ols[0].returns.index)
    page.conclusion = conclusion(page.tables["claims"], page.tables["yearly"].set_index("model"))
    _comparisons(page, accounts)
    _portfolios(page, run, accounts)
    return page


def conclusion(findings: pd.DataFrame, yearly: pd.DataFrame) -> str:
    """From the table of claims, and that of the tradable accounts by model."""
    earning, best = yearly.index[yearly["t"] >= CLEAR_T], yearly["sharpe"].fillna(-np.inf).idxmax()
    return (
        f"Of the paper's {len(findings)} findings, {(findings['margin'] > 0).sum()} have the right sign "
        f"here. As tradable, the spread's return is reliably above zero for {len(earning)} of the "
        f"{len(yearly)} models, before allowing for their number. The best, {best}, has a Sharpe ratio of "
        f"{yearly.at[best, 'sharpe']:z.2f} and a return that {against_zero(yearly.at[best, 't'])}."
    )


def _run_accounts(run: Run) -> _Accounts:
    seeds = run.take_seeds(1 if run.quick else 3)
    months = spreads.labelled_months(run)
    settings = ({"epochs": 1} if run.quick else {}) | run.settings

    def split(name: str, ends: Days) -> Models:
        """80/10/10. The month between validation and test is in neither, so no label reaches a decision."""
        tested = round((len(ends) - 2) / 10)
        until, start = ends[-tested - 2 : -tested].tolist()
        once = settings | {"train_until": until, "years": (len(ends) - tested - 2) / 12, "validation": 1 / 9}
        return {
            learner: {
                seed: _spread(run, f"{name}-{seed}", learner, once, start=start, seed=seed, **AS_PAPER)
                for seed in (seeds[:1] if learner == "ols" else seeds)
            }
            for learner in LEARNERS
        }

    long = split("long", months[-_QUICK_MONTHS - 2 :] if run.quick else months)
    short = split("short", months[-_SHORT_MONTHS - 2 :])
    start = run.start or (long["ols"][run.seed].account.record.start if run.quick else None)
    yearly = {str(name): _spread(run, "yearly", name, settings, start=start) for name in LEARNERS}
    return _Accounts(long, short, yearly)


def _spread(run: Run, label: str, learner: str, settings: dict[str, Any], **options: Any) -> Spread:
    return Spread.run(run, f"{learner}-{label}", "deep-pricing", settings | {"learner": learner}, **options)


def _by_seed(models: Models) -> pd.DataFrame:
    runs = {(name, seed): spread for name, seeds in models.items() for seed, spread in seeds.items()}
    return by_row({key: model_measures(spread) for key, spread in runs.items()}, "model", "seed")


def _over_seeds(by_seed: pd.DataFrame) -> pd.DataFrame:
    grouped = by_seed.groupby("model", sort=False)
    ranges = grouped[["r2", "sharpe"]].agg(["min", "max"])
    return grouped.mean().join(ranges.set_axis(list(map("_".join, ranges.columns)), axis=1))


def _models(page: Findings, accounts: _Accounts, tested: pd.PeriodIndex) -> None:
    long, short = _by_seed(accounts.long), _by_seed(accounts.short)
    default = PricingModel.learner
    same_months = model_measures(accounts.yearly[default], tested)
    table = side_by_side({}, long.loc[default].mean(), same_months, list(same_months))
    title = f"Ours: {default}, on the long span's test months"
    note = (
        "The paper's tables were not available, only its rankings, which the next table tests. Gu, Kelly and "
        "Xiu, whom it follows, found an R² of 0.33% to 0.40% for their networks, on all US stocks. As "
        f"paper is one fit, and the mean over seeds; tradable refits each January. {spreads.CONVENTIONS}"
    )
    page.table("headline", title, table, _PERCENT, note)
    page.hide("headline", ["paper"])  # which has no figures
    note = (
        "The margin is in out-of-sample R², and is the mean over seeds. A claim holds where it is positive."
    )
    page.table("claims", "The paper's findings", claims(long, short), ["margin"], note)

    page.heading("Out of sample")
    note = (
        "R² is against a forecast of zero. R² of level is what the month's average forecast earns alone: "
        "only the rest comes from telling stocks apart. Returns are the decile spread's, and t is theirs."
    )
    means = {"long": _over_seeds(long), "short": _over_seeds(short)}
    page.table("long_span", "Long span, as paper", means["long"], _PERCENT, note)
    note = "Five years, of which the test is six months: too few to tell models apart."
    page.table("short_span", "Short span, as paper", means["short"], _PERCENT, note)
    yearly = by_row({name: model_measures(spread) for name, spread in accounts.yearly.items()}, "model")
    page.table("yearly", "Refitted yearly, tradable", yearly, _PERCENT, "One seed.")
    r2 = pd.DataFrame({span: table["r2"] for span, table in (means | {"yearly": yearly}).items()})
    page.figure("R² of the networks", charts.bars(r2.drop("ols"), percent=True), "OLS is off this scale.")
    page.table("seeds", "Each seed", pd.concat({"long": long, "short": short}, names=["span"]), _PERCENT)
    for name in ("short_span", "seeds", *("headline", "long_span") * (len(tested) < 12)):  # under a year
        page.hide(name, ["annual_return"])
    if len(accounts.long[default]) == 1:
        page.hide("seeds")
        page.hide("claims", ["holds_in_seeds", "seeds"])
        for name in ("long_span", "short_span"):
            page.hide(name, ["r2_min", "r2_max", "sharpe_min", "sharpe_max"])


def _comparisons(page: Findings, accounts: _Accounts) -> None:
    page.heading("Diebold-Mariano statistics")
    page.note("Positive where the column's model beats the row's. Beyond 1.96 is significant at 5%.")
    page.table("diebold_mariano_long", "Long span", pairwise_tests(accounts.long))
    yearly = {name: {0: spread} for name, spread in accounts.yearly.items()}
    page.table("diebold_mariano_yearly", "Refitted yearly", pairwise_tests(yearly))
    correlations = {name: spread.forecasts.rank_correlation() for name, spread in accounts.yearly.items()}
    page.heading("Rank correlation of forecasts with returns")
    page.table("years", "Refitted yearly, by year", by_year(pd.DataFrame(correlations)).mean())


def _portfolios(page: Findings, run: Run, accounts: _Accounts) -> None:
    page.heading("Portfolios")
    legs = {}
    for name, seeds in accounts.long.items():
        realised = pd.concat(each.forecasts.by_decile() for each in seeds.values()).groupby("month").mean()
        legs[f"{name} long"], legs[f"{name} short"] = realised[10], realised[1]
    market = spreads.market_returns(accounts.long["ols"][run.seed])
    chart = charts.lines(np.log(spreads.growth(pd.DataFrame(legs | {market.name: market}))))
    for number, trace in enumerate(chart.data[:-1]):
        colour = f"hsl({360 * (number // 2) // len(LEARNERS)}, 60%, 50%)"
        trace.update(line={"dash": "dash" if number % 2 else "solid", "color": colour})
    chart.data[-1].update(line={"width": 4, "color": "grey"})
    note = "Over the bill rate, on the long span, over seeds. Solid is the top decile and dashed the bottom."
    page.figure("Cumulative log return of each leg", chart.update_layout(height=520), note)
    returns = pd.DataFrame({name: spread.returns for name, spread in accounts.yearly.items()})
    page.figure("Growth of 1 over bills, refitted yearly", charts.lines(spreads.growth(returns), log=True))
    _deciles(page, run, accounts.long, "on the long span", ["model"])


def _deciles(
    page: Findings, run: Run, models: Mapping[Any, Mapping[int, Spread]], span: str, keys: list[str]
) -> None:
    weightings = [("deciles", "equally weighted", False), ("deciles_by_value", "value-weighted", True)]
    for name, weighting, by_value in weightings[: 1 + spreads.has_market_caps(run.market)]:
        tables = {
            model: pd.concat(decile_table(spread, by_value) for spread in seeds.values())
            for model, seeds in models.items()
        }
        table = pd.concat(tables, names=keys).groupby([*keys, "decile"], sort=False).mean()
        note = "Monthly excess returns before costs, and the annual Sharpe ratio; means over seeds."
        page.table(name, f"Deciles {span}, {weighting}", table, ["predicted", "realised", "deviation"], note)


def _with_and_without_fields(run: Run) -> Findings:
    """Both sides learn from and trade the same stocks, since merely having filings may show survival."""
    run.refuse("use_fields")
    learners = list(dict.fromkeys(run.take("learners", ",".join(LEARNERS)).replace(",", " ").split() or [""]))
    if unknown := [name for name in learners if name not in LEARNERS]:
        raise unknown_name("learner", unknown[0], LEARNERS)
    seeds = run.take_seeds(1 if run.quick else 3)
    last = run.market.row(spreads.labelled_months(run)[-1].item())
    if not supplied_fundamentals(MarketView(run.market, last)):
        raise InputError(
            f"compare=fields needs fields such as assets or market_cap, and {run.data!r} has none by "
            f"{run.market.date(last)}. Add them with `paperdesk data import --sec PATH` or --fields FILE."
        )
    settings = {"require": "assets"} | ({"epochs": 1} if run.quick else {}) | run.settings
    sides = {"prices": settings | {"use_fields": False}, "fields": settings}
    models = {
        (learner, side): {
            seed: _spread(run, f"{side}-{seed}", learner, sides[side], seed=seed)
            for seed in (seeds[:1] if learner == "ols" else seeds)
        }
        for learner in learners
        for side in sides
    }
    first = models[learners[0], "fields"][run.seed]
    page = Findings(
        "Deep pricing with and without fields",
        "Each model predicts next month's excess return twice: from prices alone, and with the "
        "characteristics from fields too. Both learn from and trade the members that have a value of "
        f"{settings['require']}, {first.forecasts.scores.count(axis=1).mean():.0f} in an average month. They "
        f"refit each January, and are tested from {first.returns.index[0]} to {first.returns.index[-1]}.",
    )
    runs = {(*key, seed): spread for key, by_seed in models.items() for seed, spread in by_seed.items()}
    table = by_row({key: model_measures(spread) for key, spread in runs.items()}, "model", "inputs", "seed")
    means = table.groupby(["model", "inputs"], sort=False).mean()
    note = "Means over seeds. Returns are the tradable decile spread's, over the bill rate and after costs."
    page.table("headline", "With and without fields", means, _PERCENT, note)
    gains = {
        learner: field_gains(models[learner, "prices"], models[learner, "fields"]) for learner in learners
    }
    note = (
        "The gain is the mean of the monthly differences. Its Newey-West error allows for chance in the "
        "months, but not in the seeds. Holm's p-value allows for the number of rows. Spreads are yearly, "
        "and before costs."
    )
    tests = pd.concat(gains, names=["model"])
    tests["p_holm"] = holm(tests["p_value"])
    page.table("gains", "What the fields add", tests, ["prices", "fields", "gain", "error"], note)
    _deciles(page, run, models, "refitted yearly", ["model", "inputs"])
    page.table("seeds", "Each seed", table, _PERCENT)
    if len(seeds) == 1:
        page.hide("seeds")
    page.facts["Paper"] = _PAPER
    clear = tests["gain"][tests["p_holm"] < 0.05]
    page.conclusion = (
        f"The fields give {'a' if (clear > 0).any() else 'no'} reliable gain. Of {len(tests)} tests, "
        f"{(clear > 0).sum()} show a gain and {(clear < 0).sum()} a loss, at 5% after Holm's adjustment."
    )
    return page


def field_gains(without: Mapping[int, Spread], with_fields: Mapping[int, Spread]) -> pd.DataFrame:
    """A row a measure: its mean on each side, over the months and seeds, and a test of the difference."""
    any_run = next(iter(without.values()))
    error_of_zero = any_run.forecasts.returns.pow(2).sum(axis=1).mean()

    def yearly_spread(spread: Spread, by_value: bool) -> pd.Series:
        deciles = spread.deciles(spread.forecasts.returns, by_value)
        return 12 * (deciles[10] - deciles[1])

    monthly: dict[str, Callable[[Spread], pd.Series]] = {
        "r2": lambda spread: 1 - _squared_errors(spread).sum(axis=1) / error_of_zero,
        "rank_correlation": lambda spread: spread.forecasts.rank_correlation(),
        "equal_weighted_spread": lambda spread: yearly_spread(spread, False),
    }
    if spreads.has_market_caps(any_run.market):
        monthly["value_weighted_spread"] = lambda spread: yearly_spread(spread, True)
    rows = {}
    for name, measure in monthly.items():
        prices, fields = (
            pd.concat(map(measure, side.values())).groupby("month").mean() for side in (without, with_fields)
        )
        test = newey_west(fields - prices)
        rows[name] = {"prices": prices.mean(), "fields": fields.mean(), "gain": test.estimate}
        rows[name] |= {"error": test.estimate / test.statistic, "t": test.statistic, "p_value": test.p_value}
    return by_row(rows, "measure")


def _squared_errors(spread: Spread) -> pd.DataFrame:
    return (spread.forecasts.returns - spread.forecasts.scores).pow(2)


def r_squared(scores: pd.DataFrame, returns: pd.DataFrame) -> float:
    """Gu, Kelly and Xiu's: pooled, and against a forecast of zero rather than the mean."""
    return float(1 - np.nansum((returns - scores) ** 2) / np.nansum(returns**2))


def model_measures(spread: Spread, months: pd.PeriodIndex | None = None) -> dict[str, float]:
    frames = (spread.forecasts.scores, spread.forecasts.returns, spread.returns)
    scores, returns, earned = frames if months is None else (f[f.index.isin(months)] for f in frames)
    level = (0 * scores).add(scores.mean(axis=1), axis=0)
    return {
        "r2": r_squared(scores, returns) if len(scores) else np.nan,
        "r2_of_level": r_squared(level, returns) if len(scores) else np.nan,
        "rank_correlation": Forecasts(scores, returns).rank_correlation().mean(),
    } | return_measures(earned)


def pairwise_tests(models: Models) -> pd.DataFrame:
    """On each month's mean squared error, over its stocks and over the model's seeds."""
    errors = {
        name: pd.concat(map(_squared_errors, seeds.values())).mean(axis=1).groupby("month").mean()
        for name, seeds in models.items()
    }
    names = list(errors)
    table = pd.DataFrame(np.nan, pd.Index(names[:-1], name="model"), names[1:])
    for row, column in combinations(names, 2):
        table.loc[row, column] = diebold_mariano(errors[row], errors[column]).statistic
    return table


def decile_table(spread: Spread, by_value: bool) -> pd.DataFrame:
    forecasts = spread.forecasts
    predicted, realised = (
        means.assign(spread=means[10] - means[1]).rename(columns=str)
        for means in (spread.deciles(forecasts.scores, by_value), spread.deciles(forecasts.returns, by_value))
    )
    table = pd.DataFrame(
        {"predicted": predicted.mean(), "realised": realised.mean(), "deviation": realised.std()}
    )
    return table.assign(sharpe=table["realised"] / table["deviation"] * 12**0.5).rename_axis("decile")


def claims(long: pd.DataFrame, short: pd.DataFrame) -> pd.DataFrame:
    """Each of the paper's findings as a difference in R². The frames are indexed by model and seed."""
    r2, short_r2 = (span["r2"].unstack("model") for span in (long, short))
    networks = r2.drop(columns="ols")

    def lead(names: list[str]) -> pd.Series:
        return networks[names].mean(axis=1) - networks.drop(columns=names).mean(axis=1)

    margins = pd.DataFrame(
        {
            "Every network beats OLS": networks.min(axis=1) - r2["ols"].mean(),
            "Memory and attention beat the other networks": lead(_MEMORY),
            "CNNs trail the other networks": -lead(_CONVOLUTIONAL),
            "Skip connections help": (r2["residual-mlp"] - r2["mlp"] + r2["residual-cnn"] - r2["cnn"]) / 2,
            "The short span beats the long": (short_r2[networks.columns] - networks).mean(axis=1),
        }
    )
    table = {"margin": margins.mean(), "holds_in_seeds": (margins > 0).sum(), "seeds": margins.count()}
    return pd.DataFrame(table).rename_axis("claim")
