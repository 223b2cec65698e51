"""The deep-pricing study's statistics."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from paperdesk.reports.forecasts import Forecasts
from paperdesk.reports.significance import diebold_mariano
from paperdesk.research.studies.spreads import Spread, return_measures

_MEMORY = ["rnn-attention", "gru", "lstm", "transformer"]
_CONVOLUTIONAL = ["cnn", "residual-cnn"]


def r_squared(scores: pd.DataFrame, returns: pd.DataFrame) -> float:
    """Gu, Kelly and Xiu's: pooled, and against a forecast of zero rather than the mean."""
    return float(1 - np.nansum((returns - scores) ** 2) / np.nansum(returns**2))


def model_measures(spread: Spread, months: pd.PeriodIndex | None = None) -> dict[str, float]:
    frames = (spread.forecasts.scores, spread.forecasts.returns, spread.returns)
    scores, returns, earned = (own if months is None else own[own.index.isin(months)] for own in frames)
    level = (0 * scores).add(scores.mean(axis=1), axis=0)
    return {
        "r2": r_squared(scores, returns) if len(scores) else np.nan,
        "r2_of_level": r_squared(level, returns) if len(scores) else np.nan,
        "rank_correlation": Forecasts(scores, returns).rank_correlation().mean(),
    } | return_measures(earned)


def pairwise_tests(models: Mapping[str, Sequence[Spread]]) -> pd.DataFrame:
    """On each month's mean squared error, over its stocks and over the model's seeds."""
    errors = {
        name: pd.concat([(own.forecasts.returns - own.forecasts.scores).pow(2).mean(axis=1) for own in seeds])
        .groupby("month")
        .mean()
        for name, seeds in models.items()
    }
    names = list(errors)
    table = pd.DataFrame(np.nan, pd.Index(names[:-1], name="model"), names[1:])
    for row, column in combinations(names, 2):
        table.loc[row, column] = diebold_mariano(errors[row], errors[column]).statistic
    return table


def decile_table(forecasts: Forecasts) -> pd.DataFrame:
    predicted, realised = (
        own.assign(spread=own[10] - own[1]).rename(columns=str)
        for own in (forecasts.by_decile(forecasts.scores), forecasts.by_decile())
    )
    table = pd.DataFrame(
        {"predicted": predicted.mean(), "realised": realised.mean(), "deviation": realised.std()}
    )
    return table.assign(sharpe=table["realised"] / table["deviation"] * 12**0.5).rename_axis("decile")


def claims(long: pd.DataFrame, short: pd.DataFrame) -> pd.DataFrame:
    """Each of the paper's findings as a difference in R2. The frames are indexed by model and seed."""
    r2, short_r2 = (own["r2"].unstack("model") for own in (long, short))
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
