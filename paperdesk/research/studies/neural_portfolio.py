"""The neural portfolio paper's experiment: its forecasts, its risk, and its portfolios against baselines."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
import pandas as pd

from paperdesk.errors import InputError, counted
from paperdesk.market.market import Market
from paperdesk.reports.account import Account
from paperdesk.reports.model_outputs import outputs_by_date
from paperdesk.reports.pages import charts
from paperdesk.reports.significance import sharpe_test
from paperdesk.research.studies.framework import AS_PAPER, Findings, Run, by_row, side_by_side
from paperdesk.signals.portfolio.moments import log_returns

DAYS_A_YEAR = 252
REALISED_DAYS = 21
_EQUAL, _HISTORICAL, _NEURAL, _HEADS = "equal-weight", "historical", "neural", "neural-heads"
_NETWORKS = {_NEURAL: {}, _HEADS: {"risk": "heads"}, "neural-shrunk": {"risk": "shrunk"}}
_ALLOCATORS = ("min-variance", "risk-parity", "hierarchical")
_TEST_SPAN = (date(2020, 1, 1), date(2023, 12, 31))
_QUICK_DAYS = timedelta(120)
_PAPER_FORECAST = {"rmse": 0.0264, "mae": 0.0177, "direction": 0.5192}
_PAPER_PORTFOLIOS = {_EQUAL: (0.2332, 0.7756), _HISTORICAL: (0.2062, 0.7474), _NEURAL: (0.3641, 0.9125)}
_SUMMARY = ["annual_return", "volatility", "sharpe", "max_drawdown", "turnover"]
_PERCENT = ["log_return", "mean_return", "annual_return", "volatility", "max_drawdown", "largest_weight"]


@dataclass(frozen=True)
class _Accounts:
    """By portfolio, an account for each seed."""

    as_paper: dict[str, list[Account]]
    tradable: dict[str, list[Account]]
    start: date
    end: date


def study(run: Run) -> Findings:
    accounts = _run_accounts(run)
    returns = daily_log_returns(run.market).loc[: pd.Timestamp(accounts.end)]
    returns = returns[decided_weights(accounts.as_paper[_EQUAL][0]).columns]
    page = Findings(
        "Neural portfolio",
        f"One LSTM forecasts the returns and risk of {returns.shape[1]} assets, and the long-only portfolio "
        f"with the highest Sharpe ratio is held, from {accounts.start} to {accounts.end}. The paper's "
        "figures are for ten US large caps from 2020 to 2023.",
    )
    page.facts["Paper"] = (
        "Joint Return and Risk Modeling with Deep Neural Networks for Portfolio Construction"
    )
    _portfolios(page, run, accounts, returns.shift(-1))
    _forecasts(page, run, accounts, returns.shift(-1))
    _assets(page, _by_symbol(returns, run), accounts.start)
    page.conclusion = conclusion(page.tables["seeds"], page.tables["forecasts"].set_index("forecast")["rmse"])
    return page


def conclusion(runs: pd.DataFrame, rmse: pd.Series) -> str:
    """From the table of each account, and the forecasts' errors."""
    tradable = runs[runs["convention"] == "tradable"].set_index("portfolio")
    neural, equal = tradable.loc[[_NEURAL]], tradable.at[_EQUAL, "sharpe"]
    clear = ((neural["sharpe"] > equal) & (neural["p_value"] < 0.05)).sum()
    return (
        f"The paper's lead over equal weights is {'' if clear > len(neural) / 2 else 'not '}confirmed here. "
        f"As tradable, the network's Sharpe ratio is {neural['sharpe'].mean():z.2f} against {equal:z.2f}, "
        f"and is reliably higher in {clear} of {counted(len(neural), 'seed')}. Its forecasts' errors are "
        f"{'smaller' if rmse[_NEURAL] < rmse['zero'] else 'no smaller'} than those of a forecast of zero."
    )


def _span(run: Run) -> tuple[date, date]:
    """The paper's test years where the data has them and three before; else the last third of the data."""
    first, last = run.market.date(0), run.market.date(-1)
    end = min(run.end or last, last)
    if first.year + 3 <= _TEST_SPAN[0].year <= end.year - 1 and not run.start:
        start, end = _TEST_SPAN[0], end if run.end else min(end, _TEST_SPAN[1])
    else:
        start = run.start or date((end - (end - first) / 3).year + 1, 1, 1)
    if not first < start < end - timedelta(60):
        raise InputError(
            f"The study needs two years of prices to train on and two months to test on, and {run.data!r} "
            f"runs from {first} to {last}. Change --start or --end, or import more history."
        )
    return start, min(end, start + _QUICK_DAYS) if run.quick and not run.end else end


def _run_accounts(run: Run) -> _Accounts:
    seed_count = len(run.take_seeds(1 if run.quick else 5))
    run.refuse("learner", "risk", "allocator", "train_until", "schedule")
    start, end = _span(run)
    eve = run.market.date(run.market.row(start - timedelta(1)))
    settings = ({"epochs": 2} if run.quick else {}) | run.settings
    accounts = _Accounts({}, {}, start, end)

    def trade(
        name: str, strategy: str, chosen: dict[str, Any], count: int = 1, as_paper: bool = True
    ) -> None:
        for seed in range(run.seed, run.seed + count):
            label, common = f"{name}-{seed}" if count > 1 else name, {"seed": seed, "end": end}
            tradable = run.backtest(f"tradable-{label}", strategy, chosen, start=start, **common)
            accounts.tradable.setdefault(name, []).append(tradable)
            if as_paper:
                once = chosen if strategy == _EQUAL else chosen | {"train_until": eve}
                paper = run.backtest(f"paper-{label}", strategy, once, start=eve, **AS_PAPER, **common)
                accounts.as_paper.setdefault(name, []).append(paper)

    # First, since it refuses unsuitable data without training anything.
    trade(_HISTORICAL, "neural-portfolio", settings | {"learner": "historical"})
    trade(_EQUAL, _EQUAL, {"symbols": settings.get("symbols", ())})
    for name, risk in _NETWORKS.items():
        trade(name, "neural-portfolio", settings | risk, seed_count)
    for name in _ALLOCATORS[: 1 if run.quick else None]:
        trade(name, "neural-portfolio", settings | {"risk": "shrunk", "allocator": name}, as_paper=False)
    return accounts


def _portfolios(page: Findings, run: Run, accounts: _Accounts, following: pd.DataFrame) -> None:
    records, sides = [], {"as paper": accounts.as_paper, "tradable": accounts.tradable}
    for convention, side in sides.items():
        equal = side[_EQUAL][0].between(accounts.start).performance.excess_returns
        for name, seeds in side.items():
            for seed, account in enumerate(seeds, run.seed):
                weights, performance = decided_weights(account), account.between(accounts.start).performance
                records.append(
                    {"convention": convention, "portfolio": name, "seed": seed}
                    | (averaged_log_measures(weights, following) if convention == "as paper" else {})
                    | {"mean_return": DAYS_A_YEAR * performance.returns.mean()}
                    | pd.Series(performance.figures())[_SUMMARY].to_dict()
                    | {"largest_weight": weights.max(axis=1).mean()}
                    | {"p_value": sharpe_test(performance.excess_returns, equal, seed=run.seed).p_value}
                )
    runs = pd.DataFrame(records).set_index(["convention", "portfolio", "seed"])
    grouped = runs.groupby(["convention", "portfolio"], sort=False)
    means = grouped.mean().drop(columns="p_value")
    means["sharpe_min"], means["sharpe_max"] = grouped["sharpe"].min(), grouped["sharpe"].max()

    headline = {
        name: side_by_side(
            {"return": paper[0], "sharpe": paper[1]},
            means.loc["as paper", name][["log_return", "log_sharpe"]].set_axis(["return", "sharpe"]),
            means.loc["tradable", name][["mean_return", "sharpe"]].set_axis(["return", "sharpe"]),
        ).rename(lambda measure, name=name: f"{name} {measure}")
        for name, paper in _PAPER_PORTFOLIOS.items()
    }
    table = pd.concat(headline.values())
    note = (
        "Returns are 252 times the daily mean, and networks' figures are means over seeds. As paper: one "
        "fit, free fills at the decision's close, and a weighted mean of log returns, which nobody earns. "
        "Tradable: a refit each January, fills at the next price, 2 bp, and the account's own returns."
    )
    page.table("headline", "The paper and ours", table, [f"{name} return" for name in headline], note)
    note = (
        "The log columns are the paper's measures; the rest are the accounts'. Any least and greatest Sharpe "
        "ratios are over seeds. skfolio's allocators work from shrunk history."
    )
    page.table("portfolios", "Every portfolio", means, _PERCENT, note)
    for convention, side in sides.items():
        growth = {
            name: seeds[0].equity / seeds[0].performance.starting_equity for name, seeds in side.items()
        }
        chart = charts.lines(pd.DataFrame(growth), log=True)
        page.figure(f"Growth of 1, {convention}", chart, "The first seed.", half=True)
    held = {name: decided_weights(seeds[0]).mean() for name, seeds in accounts.tradable.items()}
    held_by_symbol = _by_symbol(pd.DataFrame(held).T.fillna(0), run)
    page.figure("Mean weights, tradable", charts.heat_map(held_by_symbol, percent=True), "The first seed.")
    note = "The p-value is Ledoit and Wolf's, two-sided, for a Sharpe ratio that differs from equal weight's."
    page.table("seeds", "Each account", runs, _PERCENT, note)
    if len(accounts.tradable[_NEURAL]) == 1:  # only the p-values are not in the table above
        page.hide("portfolios", ["sharpe_min", "sharpe_max"])
        page.hide("seeds", ["seed", *runs.columns.drop(["sharpe", "p_value"])])


def _forecasts(page: Findings, run: Run, accounts: _Accounts, following: pd.DataFrame) -> None:
    forecasts = {
        name: [means_and_volatilities(account, run.market) for account in accounts.as_paper[name]]
        for name in (_NEURAL, _HEADS, _HISTORICAL)
    }
    errors = {
        name: pd.DataFrame(forecast_errors(means, following) for means, _ in seeds).mean().to_dict()
        for name, seeds in forecasts.items()
    }
    errors = {"paper": _PAPER_FORECAST} | errors | naive_errors(forecasts[_NEURAL][0][0], following)
    page.heading("Forecasts")
    table = by_row(errors, "forecast")
    note = "A forecast shows skill only where it beats zero's errors and the hit rate of always up."
    page.table("forecasts", "The next day's log return", table, ["rmse", "mae", "direction"], note)
    risks = {"rolling": forecasts[_NEURAL], "heads": forecasts[_HEADS], "constant": forecasts[_HISTORICAL]}
    fit = {
        name: pd.DataFrame(volatility_errors(risk, following) for _, risk in seeds).mean()
        for name, seeds in risks.items()
    }
    note = (
        f"Realised is over the next {REALISED_DAYS} days. A lower QLIKE is better. Rolling is "
        "the paper's section 3.3, in which the network plays no part."
    )
    page.table("volatility", "Volatility", by_row(fit, "forecast"), note=note)
    curves = {name: seeds[0][1] for name, seeds in risks.items()}
    curves["realised"] = realised_volatility(following).reindex_like(curves["rolling"])
    annual = pd.DataFrame({name: seeds.mean(axis=1) for name, seeds in curves.items()}) * DAYS_A_YEAR**0.5
    note = "Annual, and the mean over the assets; the first seed."
    page.figure("Predicted and realised volatility", charts.lines(annual, percent=True), note)


def _assets(page: Findings, returns: pd.DataFrame, start: date) -> None:
    page.heading("The assets")
    shared_days = returns.dropna()
    table = shared_days.agg(["mean", "std"]).T.sort_index().rename_axis("symbol")
    note = f"On the {len(shared_days):,} days that all have, up to the end of the test."
    page.table("assets", "Daily log returns", table, note=note)
    correlation = returns[returns.index < pd.Timestamp(start)].corr().round(2)
    page.figure("Correlations before the test", charts.heat_map(correlation))
    page.figure("Growth of 1", charts.lines(np.exp(returns.cumsum()), log=True), half=True)
    rolling = returns[table.index[0]].rolling(30).std() * DAYS_A_YEAR**0.5
    page.figure("30-day volatility", charts.lines(rolling, percent=True), rolling.name, half=True)


def _by_symbol(frame: pd.DataFrame, run: Run) -> pd.DataFrame:
    """A security whose ticker another has since taken keeps its id."""
    tickers = pd.Series(run.market.tickers(-1), run.market.securities)
    return frame.rename(columns=tickers.drop_duplicates(keep=False))


def daily_log_returns(market: Market) -> pd.DataFrame:
    """Dates by securities, as are all the frames that are measured below."""
    dates = pd.DatetimeIndex(market.dates, name="date")
    return pd.DataFrame(log_returns(market.panel("returns")), dates, market.securities)


def decided_weights(account: Account) -> pd.DataFrame:
    return account.targets.pivot(index="date", columns="security", values="weight").fillna(0)


def averaged_log_measures(weights: pd.DataFrame, following: pd.DataFrame) -> dict[str, float]:
    """The paper's table 2. A weighted mean of log returns is less than what the portfolio earns."""
    daily = (weights * following.reindex_like(weights)).sum(axis=1, min_count=1)
    return {
        "log_return": DAYS_A_YEAR * daily.mean(),
        "log_sharpe": DAYS_A_YEAR**0.5 * daily.mean() / daily.std(ddof=0),
    }


def means_and_volatilities(account: Account, market: Market) -> tuple[pd.DataFrame, pd.DataFrame]:
    """By decision date."""
    rows = outputs_by_date(account.workspace, account.decisions.set_index("date")["model_hash"], market)
    means, volatilities = (
        pd.DataFrame({day: pd.Series(outputs[:, output]) for day, outputs in rows.items()})
        .T.rename(columns=market.securities.item)
        .dropna(axis=1, how="all")
        for output in (0, 1)
    )
    return means, volatilities


def forecast_errors(means: pd.DataFrame, following: pd.DataFrame) -> dict[str, float]:
    """The paper's table 1, pooled over days and assets."""
    forecast, actual = _pooled(means, following)
    return {
        "rmse": float(np.sqrt(((forecast - actual) ** 2).mean())),
        "mae": float((forecast - actual).abs().mean()),
        "direction": float((np.sign(forecast) == np.sign(actual)).mean()),
    }


def naive_errors(means: pd.DataFrame, following: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Of forecasts that know nothing, on the days and assets that `means` covers."""
    zero, up = forecast_errors(means * 0, following), forecast_errors(means * 0 + 1, following)
    return {"zero": {"rmse": zero["rmse"], "mae": zero["mae"]}, "always up": {"direction": up["direction"]}}


def realised_volatility(following: pd.DataFrame) -> pd.DataFrame:
    """Over the days after each date, so that it shares none with a forecast made then."""
    return following[::-1].rolling(REALISED_DAYS).std()[::-1]


def volatility_errors(volatilities: pd.DataFrame, following: pd.DataFrame) -> dict[str, float]:
    """QLIKE, against the next day's squared return, is lower where the forecast is better."""
    forecast, actual = _pooled(volatilities, following)
    predicted, realised = _pooled(volatilities, realised_volatility(following))
    return {
        "qlike": float((np.log(forecast**2) + (actual / forecast) ** 2).mean()),
        "correlation": predicted.corr(realised),
        "realised_over_predicted": realised.mean() / predicted.mean(),
    }


def _pooled(forecasts: pd.DataFrame, outcomes: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    pairs = pd.DataFrame({"forecast": forecasts.stack(), "outcome": outcomes.reindex_like(forecasts).stack()})
    pairs = pairs.dropna()
    return pairs["forecast"], pairs["outcome"]
