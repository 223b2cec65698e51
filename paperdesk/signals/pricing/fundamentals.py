"""Green, Hand and Zhang's characteristics that need fields: a company's accounts or its market value.

Where they use the last fiscal year, lagged six months, these use the latest twelve months that were filed.
No figure per share is read, so a split changes none of them.
"""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from paperdesk.signals.features import Feature, FeatureSet, field, where

Measure = Callable[[int], Feature]  # as of the period so many months before the newest

_QUARTERS, _FEWEST_QUARTERS = 16, 8


def _item(name: str) -> Measure:
    return lambda months: field(name, months_earlier=months)


def _over(amount: Feature, base: Feature) -> Feature:
    """NaN unless the base is positive: a loss over negative equity is no profit."""
    return where(base > 0, amount / base, np.nan)


def _ratio(amount: Measure, base: Measure, base_months_earlier: int = 0) -> Measure:
    return lambda months: _over(amount(months), base(months + base_months_earlier))


def _change(measure: Measure, months: int = 12) -> Feature:
    return measure(0) - measure(months)


def _growth(measure: Measure, months: int = 12) -> Feature:
    return _over(_change(measure, months), measure(months))


def _average(measure: Measure) -> Measure:
    return lambda months: (measure(months) + measure(months + 12)) / 2


def _total(terms: Iterable[Feature]) -> Feature:
    """A term that is missing counts as 0."""
    first, *others = (term.fillna(0) for term in terms)
    return sum(others, first)


def _volatility(measure: Measure) -> Feature:
    """Over fiscal quarters. A rolling window would skip or repeat some, as filings come unevenly."""
    values = [measure(3 * quarter) for quarter in range(_QUARTERS)]
    count = _total(value.notna() for value in values)
    mean = _total(values) / count
    variance = _total((value - mean) ** 2 for value in values) / (count - 1)
    return where(count >= _FEWEST_QUARTERS, variance**0.5, np.nan)


assets, liabilities, equity = map(_item, ("assets", "liabilities", "book_equity"))
current_assets, current_liabilities = map(_item, ("current_assets", "current_liabilities"))
cash, receivables, inventory, plant = map(_item, ("cash", "receivables", "inventory", "fixed_assets"))
revenue, gross_profit, income = map(_item, ("revenue", "gross_profit", "net_income"))
overheads, research, depreciation = map(_item, ("sga_expense", "research_expense", "depreciation"))
cash_flow, capex, debt = map(_item, ("operating_cash_flow", "capital_expenditure", "long_term_debt"))
quarter_revenue, quarter_income = map(_item, ("revenue_quarter", "net_income_quarter"))
quarter_tax, quarter_cash_flow = map(_item, ("income_tax_quarter", "operating_cash_flow_quarter"))
shares, average_assets = _item("split_adjusted_shares"), _average(assets)
market_cap = where(field("market_cap") > 0, field("market_cap"), np.nan)
turnover = field("dollar_volume") / market_cap
accruals = income(0) - cash_flow(0)
current_ratio, quarter_roa = _ratio(current_assets, current_liabilities), _ratio(quarter_income, assets, 3)


def _quick_ratio(months: int) -> Feature:
    return _over(current_assets(months) - inventory(months).fillna(0), current_liabilities(months))


def _dividends(months: int) -> Feature:
    """A statement of cash flows without a line for dividends means that none were paid."""
    return field("dividends_paid", months_earlier=months).fillna(0 * cash_flow(months))


def _long_term_operating_assets(months: int) -> Feature:
    other_liabilities = liabilities(months) - current_liabilities(months) - debt(months).fillna(0)
    return assets(months) - current_assets(months) - other_liabilities


def _quarter_investment(months: int) -> Feature:
    return _over(plant(months) - plant(months + 3), quarter_revenue(months))


def _quarter_accruals(months: int) -> Feature:
    return _over(quarter_income(months) - quarter_cash_flow(months), quarter_revenue(months))


def _earnings_streak() -> Feature:
    rises = [quarter_income(months) > quarter_income(months + 12) for months in range(0, 24, 3)]
    streak = unbroken = rises[0]
    for rise in rises[1:]:
        unbroken = unbroken * rise.fillna(0)
        streak = streak + unbroken
    return streak


def _zero_trading_days() -> Feature:
    """Liu's measure, in which turnover only breaks ties."""
    idle = turnover.equals(0).rolling(months=1)
    tie_break = (1 / turnover.rolling(months=1).sum() / 480_000).fillna(0)
    return (idle.sum() + tie_break) * 21 / idle.count()


def _herfindahl() -> Feature:
    sales = where(revenue(0) > 0, revenue(0), np.nan)
    return (sales**2).across("sector").sum() / sales.across("sector").sum() ** 2


def _piotroski() -> Feature:
    earnings = (income(0) > 0) + (cash_flow(0) > 0) + (accruals < 0) + (_change(_ratio(income, assets)) > 0)
    rising = (current_ratio, _ratio(gross_profit, revenue), _ratio(revenue, assets))
    others = [
        _change(_ratio(debt, assets)) < 0,
        _change(shares) <= 0,
        *(_change(each) > 0 for each in rising),
    ]
    return earnings + _total(others)


def _mohanram() -> Feature:
    """Seven of his eight signals, since no field holds advertising."""

    def leads(values: Feature) -> Feature:
        return values > values.across("sector").median()

    earned, received, *spent = (
        _ratio(item, average_assets)(0) for item in (income, cash_flow, research, capex)
    )
    steady = [-_volatility(each) for each in (quarter_roa, _ratio(quarter_revenue, quarter_revenue, 12))]
    return leads(earned) + leads(received) + (accruals < 0) + _total(map(leads, [*spent, *steady]))


_operating_profit = field("operating_income") + _total([depreciation(0), -field("interest_expense")])
_tangible = cash(0) + 0.535 * plant(0) + _total([0.715 * receivables(0), 0.547 * inventory(0)])

FUNDAMENTALS: dict[str, Feature] = {
    # Size and trading
    "mve": market_cap.log(),
    "mve_ia": market_cap.neutralise(),
    "turn": turnover.rolling(months=3).mean(),
    "std_turn": turnover.rolling(months=1).std(),
    "zerotrade": _zero_trading_days(),
    # Value
    "bm": equity(0) / market_cap,
    "bm_ia": (equity(0) / market_cap).neutralise(),
    "ep": income(0) / market_cap,
    "cfp": cash_flow(0) / market_cap,
    "cfp_ia": (cash_flow(0) / market_cap).neutralise(),
    "sp": revenue(0) / market_cap,
    "dy": _dividends(0) / market_cap,
    "lev": liabilities(0) / market_cap,
    "rd_mve": research(0) / market_cap,
    "cashpr": _over(market_cap + debt(0).fillna(0) - assets(0), cash(0)),
    # Profitability
    "gma": _over(gross_profit(0), assets(12)),
    "operprof": _over(_operating_profit, equity(12)),
    "roic": _over(field("operating_income"), equity(0) + liabilities(0) - cash(0)),
    "roaq": quarter_roa(0),
    "roeq": _over(quarter_income(0), equity(3)),
    "chpmia": _change(_ratio(income, revenue)).neutralise(),
    "chatoia": _change(_ratio(revenue, average_assets)).neutralise(),
    "ps": _piotroski(),
    "ms": _mohanram(),
    # Investment
    "agr": _growth(assets),
    "invest": _over(_change(plant) + _change(inventory).fillna(0), assets(12)),
    "chinv": _over(_change(inventory), average_assets(0)),
    "grcapx": _growth(capex, 24),
    "pchcapx_ia": _growth(capex).neutralise(),
    "grltnoa": _over(_change(_long_term_operating_assets) + depreciation(0), average_assets(0)),
    "cinvest": _quarter_investment(0) - sum(map(_quarter_investment, (3, 6, 9))) / 3,
    "depr": _over(depreciation(0), plant(0)),
    "pchdepr": _growth(_ratio(depreciation, plant)),
    "rd": _growth(_ratio(research, assets)) > 0.05,
    "rd_sale": _over(research(0), revenue(0)),
    # Accruals, and the steadiness of earnings
    "acc": _over(accruals, average_assets(0)),
    "absacc": _over(abs(accruals), average_assets(0)),
    "pctacc": accruals / abs(income(0)),
    "stdacc": _volatility(_quarter_accruals),
    "stdcf": _volatility(_ratio(quarter_cash_flow, quarter_revenue)),
    "roavol": _volatility(quarter_roa),
    # Issuance and payout
    "chcsho": _growth(shares),
    "egr": _growth(equity),
    "lgr": _growth(liabilities),
    "divi": (_dividends(0) > 0) * (_dividends(12) <= 0),
    "divo": (_dividends(0) <= 0) * (_dividends(12) > 0),
    # Surprises
    "sue": _change(quarter_income) / market_cap,
    "rsup": _change(quarter_revenue) / market_cap,
    "chtx": _over(_change(quarter_tax), assets(12)),
    "nincr": _earnings_streak(),
    # Sales
    "sgr": _growth(revenue),
    "pchsale_pchinvt": _growth(revenue) - _growth(inventory),
    "pchsale_pchrect": _growth(revenue) - _growth(receivables),
    "pchsale_pchxsga": _growth(revenue) - _growth(overheads),
    "pchgm_pchsale": _growth(gross_profit) - _growth(revenue),
    "salecash": _over(revenue(0), cash(0)),
    "salerec": _over(revenue(0), receivables(0)),
    "saleinv": _over(revenue(0), inventory(0)),
    "pchsaleinv": _growth(_ratio(revenue, inventory)),
    "herf": _herfindahl(),
    # The balance sheet
    "cash": _over(cash(0), assets(0)),
    "cashdebt": _over(income(0) + depreciation(0), _average(liabilities)(0)),
    "currat": current_ratio(0),
    "pchcurrat": _growth(current_ratio),
    "quick": _quick_ratio(0),
    "pchquick": _growth(_quick_ratio),
    "tang": _over(_tangible, assets(0)),
}


@cache
def fields_read(name: str) -> frozenset[str]:
    """The data set's own fields, without all of which that characteristic is left out."""
    steps = FeatureSet(FUNDAMENTALS[name]).steps
    return frozenset(step.options[0] for step in steps if step.operation == "field") - {"dollar_volume"}


@cache
def supplied_by(fields: frozenset[str]) -> FeatureSet | None:
    """The characteristics that those fields allow, if any."""
    supplied = {name: feature for name, feature in FUNDAMENTALS.items() if fields_read(name) <= fields}
    return FeatureSet(supplied) if supplied else None
