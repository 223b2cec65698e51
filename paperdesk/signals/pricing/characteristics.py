"""Deep pricing's inputs: Green, Hand and Zhang's characteristics, ranked; a user's; and macro factors."""

import hashlib
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from paperdesk.arrays import Array, Floats, Ints
from paperdesk.market.view import MarketView
from paperdesk.signals.features import FeatureSet
from paperdesk.signals.inputs import days_months_ago, rows_by, values_at

# Stored fits are found by these sixteen's exact values, and no feature gives the same: the market of `beta`,
# for one, is the past of today's members.
CHARACTERISTICS = (
    *("mom1m", "mom6m", "mom12m", "mom36m", "chmom", "indmom", "dolvol"),
    *("maxret", "retvol", "std_dolvol", "ill", "baspread", "beta", "betasq", "idiovol", "pricedelay"),
)
_WEEKS, _FEWEST_WEEKS, _WEEKLY_LAGS = 156, 52, 4


def ranked_characteristics(view: MarketView) -> Array:
    """Sixteen price and volume characteristics, each ranked from -1 to 1 among the day's members.

    Parameters
    ----------
    view : MarketView
        The market up to the day.

    Returns
    -------
    ndarray of shape (view.width, 16)
        Read-only, with columns in the order of `CHARACTERISTICS`. A missing value is 0. The row of a symbol
        that is not a member, or has less than a month of history, is NaN.

    Examples
    --------
    >>> last_month = ranked_characteristics(view)[:, 0]
    """
    # A month is wanted by a dozen folds, and by a dozen forecasts of a sequence model.
    return view.remembered(_ranked)


def _ranked(view: MarketView) -> Array:
    columns = np.flatnonzero(view.universe)
    values = characteristics(view, columns)
    seasoned = ~np.isnan(values[:, 0])
    ranks = np.full((view.width, len(CHARACTERISTICS)), np.nan, np.float32)
    ranks[columns[seasoned]] = unit_ranks(values[seasoned])
    return ranks


def supplied_fundamentals(view: MarketView) -> FeatureSet | None:
    """The further characteristics whose fields are known by that day, if any."""
    if not (fields := view.field_names):
        return None
    from paperdesk.signals.pricing.fundamentals import supplied_by

    return supplied_by(frozenset(fields))


def ranked_fundamentals(view: MarketView) -> Array:
    """Members by `supplied_fundamentals`, ranked from -1 to 1, with 0 for a missing value."""
    supplied = supplied_fundamentals(view)
    assert supplied
    return unit_ranks(supplied.today(view)[view.universe]).astype(np.float32)


def unit_ranks(values: Floats) -> Floats:
    """Each column's ranks, from -1 to 1, with ties averaged. A missing value gets the median's, 0."""
    ranks = pd.DataFrame(values).rank().to_numpy()
    count = np.isfinite(ranks).sum(0)
    scaled: Floats = np.nan_to_num((2 * ranks - count - 1) / np.maximum(count - 1, 1))
    return scaled


def characteristics(view: MarketView, columns: Ints) -> Floats:
    """Those columns by `CHARACTERISTICS`; NaN where the bars do not give one."""
    ago = rows_by(view, days_months_ago(view, np.arange(37)))
    with np.errstate(divide="ignore", invalid="ignore"):
        found = _momentum(values_at(view, "growth", ago, columns))
        sectors = view.sectors[columns]
        found["indmom"] = pd.Series(found["mom12m"]).groupby(sectors).transform("mean").mask(sectors == "")
        traded = values_at(view, "dollar_volume", np.arange(ago[2], ago[1]) + 1, columns)
        found["dolvol"] = np.log(np.nansum(traded, 0))
        if view.frequency == "daily" and len(columns):
            found |= _last_month(view, np.arange(ago[1], view.row) + 1, columns)
            found |= _market_model(_weekly_returns(view, columns))
    lacking = np.full(len(columns), np.nan)
    values = np.column_stack([found.get(name, lacking) for name in CHARACTERISTICS])
    return np.where(np.isfinite(values), values, np.nan)


def _momentum(growth: Floats) -> dict[str, Floats]:
    """Row k of `growth` is k months before the decision."""
    return {
        "mom1m": growth[0] / growth[1] - 1,
        "mom6m": growth[1] / growth[6] - 1,
        "mom12m": growth[1] / growth[12] - 1,
        "mom36m": growth[12] / growth[36] - 1,
        "chmom": growth[0] / growth[6] - growth[6] / growth[12],
    }


def _last_month(view: MarketView, rows: Ints, columns: Ints) -> dict[str, Floats]:
    daily = partial(values_at, view, rows=rows, columns=columns)
    returns, dollars, high, low = map(daily, ("returns", "dollar_volume", "high", "low"))
    return {
        "maxret": np.fmax.reduce(returns, 0),
        "retvol": _deviation(returns),
        "std_dolvol": _deviation(np.log(dollars)),
        "ill": _mean(np.abs(returns) / dollars),
        "baspread": _mean((high - low) / ((high + low) / 2)),
    }


def _weekly_returns(view: MarketView, columns: Ints) -> Floats:
    rows = rows_by(view, view.dates[-1] - 7 * np.arange(_WEEKS + _WEEKLY_LAGS, -1, -1))
    growth = values_at(view, "growth", rows, columns)
    growth[np.isnan(values_at(view, "close", rows, columns))] = np.nan
    return growth[1:] / growth[:-1] - 1


def _market_model(weekly: Floats) -> dict[str, Floats]:
    """Every stock's regressions at once. By einsum, because BLAS's last bit may depend on its threads."""
    market = np.lib.stride_tricks.sliding_window_view(_mean(weekly.T), _WEEKLY_LAGS + 1)[:, ::-1]
    regressors = np.column_stack([np.ones(_WEEKS), market])
    known = np.isfinite(weekly[_WEEKLY_LAGS:]) & np.isfinite(regressors).all(1, keepdims=True)
    returns, regressors = np.where(known, weekly[_WEEKLY_LAGS:], 0), np.nan_to_num(regressors)
    weeks = known.sum(0)
    outer = regressors[:, :, None] * regressors[:, None]
    gram = np.tile(outer.sum(0), (len(weeks), 1, 1))  # right for the many stocks that have every week
    gram[weeks < _WEEKS] = np.einsum("ws,wij->sij", known[:, weeks < _WEEKS].astype(float), outer)
    moments, squares = np.einsum("ws,wi->si", returns, regressors), np.square(returns).sum(0)

    def regress(terms: int) -> tuple[Floats, Floats]:
        """The coefficients on the first so many terms, and the residuals' variance."""
        solvable = gram[:, :terms, :terms] + 1e-12 * np.eye(terms)
        slopes = np.linalg.solve(solvable, moments[:, :terms, None])[..., 0]
        return slopes, (squares - (slopes * moments[:, :terms]).sum(1)) / (weeks - terms)

    (_, total), (slopes, plain), (_, lagged) = map(regress, (1, 2, 2 + _WEEKLY_LAGS))
    found = {
        "beta": slopes[:, 1],
        "betasq": slopes[:, 1] ** 2,
        "idiovol": np.sqrt(lagged),
        "pricedelay": 1 - (total - plain) / (total - lagged),  # the ratio of the adjusted R2s
    }
    return {name: np.where(weeks >= _FEWEST_WEEKS, values, np.nan) for name, values in found.items()}


def _mean(values: Floats) -> Floats:
    known = np.isfinite(values)
    mean: Floats = np.where(known, values, 0).sum(0) / known.sum(0)
    return mean


def _deviation(values: Floats) -> Floats:
    count = np.isfinite(values).sum(0)
    deviation: Floats = np.sqrt(_mean(np.square(values - _mean(values))) * count / (count - 1))
    return deviation


class UserCharacteristics:
    """Characteristics from a user's table, each usable only after a stated lag.

    `table` has date, symbol and a column a characteristic, and is sorted by date.
    """

    def __init__(self, table: pd.DataFrame, lag_months: int) -> None:
        dated = table[["symbol", "date"]].assign(known=table["date"])  # the lag is applied to the day instead
        self._fields = {
            f"file:{name}": dated.assign(value=table[name]).dropna()
            for name in table.columns.drop(["date", "symbol"])
        }
        self._lag_months = lag_months
        rows = pd.util.hash_pandas_object(table, index=False).to_numpy()
        self._content = hashlib.sha256(rows.tobytes()).hexdigest()[:16]
        self.names = list(self._fields)
        self.symbols: set[str] = set(table["symbol"].unique())

    def __str__(self) -> str:
        """Part of a fit's hash, so that stored forecasts never outlive the values behind them."""
        return f"{', '.join(self.names)}; lag_months={self._lag_months}; content {self._content}"

    def ranked(self, view: MarketView, columns: Ints) -> Floats:
        """Each of those symbols' newest usable values, ranked among them."""
        day = int(days_months_ago(view, [self._lag_months])[0].astype(int))
        fields = view._market.fields
        values = [
            fields.from_table(f"{self._content} {name}", rows, day) for name, rows in self._fields.items()
        ]
        return unit_ranks(np.column_stack(values)[columns])


# Each factor's series: itself, or the two whose log ratio it is.
FACTORS = {"dp": ("d12", "index"), "ep": ("e12", "index")} | {
    name: (name,) for name in ("bm", "ntis", "tbl", "svar", "mkt_rf", "smb", "hml", "rmw", "cma")
}
_STALE = np.timedelta64(366, "D")


def current_factors(view: MarketView) -> list[str]:
    """Those whose series the data set has, with a value from the last year."""
    wanted = {series for needed in FACTORS.values() for series in needed}.intersection(view.macro_names)
    current = {series for series in wanted if view.macro(series).index[-1] > view.dates[-1] - _STALE}
    return [name for name, needed in FACTORS.items() if current.issuperset(needed)]


def factor_values(view: MarketView, names: Sequence[str], rows: Ints) -> Floats:
    """Rising rows by factors; NaN where one was not yet known, and for a row before the data starts."""
    values = np.full((len(rows), len(names)), np.nan)
    inside = rows[rows >= 0] - view.row - 1
    for column, name in enumerate(names):
        known = [view.macro_as_known(series, -inside[0])[inside] for series in FACTORS[name]]
        with np.errstate(divide="ignore", invalid="ignore"):
            values[rows >= 0, column] = np.log(known[0] / known[1]) if known[1:] else known[0]
    return np.where(np.isfinite(values), values, np.nan)
