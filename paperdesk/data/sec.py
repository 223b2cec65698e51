"""The SEC's company facts as standard fields. A value uses nothing that was filed after it.

`fy`, `fp` and `frame` are never read: the first two describe the filing, and the last marks a later repeat.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from paperdesk.dates import day_number

Period = tuple[int | None, int]  # the first day, which only a flow has, and the last
Facts = dict[tuple[int, int | None, int], float]  # by the day of filing, then the period
Value = tuple[int, int, float]  # the period's end, the day of filing and the value

_YEAR, _QUARTER = range(350, 380), range(75, 126)  # days: years have 52 or 53 weeks, quarters 12 to 17
_SAME_SIZE = 5  # two share counts of one filing within this factor confirm each other
_ONE_CLASS = 0.8  # a count so far below all the others leaves out a class of shares
_MOST_EQUITY_A_SHARE = 20_000  # dollars; beyond it the count is a shell's, or in Berkshire's A shares
_FOREIGN_FORMS = ("20-F", "40-F", "6-K")  # their counts are of home shares, not of the receipts that trade
_REVENUE = (
    "Revenues",
    "RevenueFromContractWithCustomerExcludingAssessedTax",
    "RevenueFromContractWithCustomerIncludingAssessedTax",
    "SalesRevenueNet",
    "RevenuesNetOfInterestExpense",
)
_WITH_MINORITIES = "StockholdersEquityIncludingPortionAttributableToNoncontrollingInterest"
_QUARTERLY = ("revenue", "net_income", "income_tax", "operating_cash_flow")

# Each field's tags, best first. `_flows` and `_balances` add the fields that take arithmetic.
_FLOWS = {
    "net_income": ("NetIncomeLoss", "NetIncomeLossAvailableToCommonStockholdersBasic", "ProfitLoss"),
    "operating_income": ("OperatingIncomeLoss",),
    "income_tax": ("IncomeTaxExpenseBenefit",),
    "interest_expense": ("InterestExpense", "InterestExpenseNonoperating"),
    "depreciation": ("DepreciationDepletionAndAmortization", "DepreciationAndAmortization"),
    "research_expense": ("ResearchAndDevelopmentExpense",),
    "sga_expense": ("SellingGeneralAndAdministrativeExpense",),
    "operating_cash_flow": (
        "NetCashProvidedByUsedInOperatingActivities",
        "NetCashProvidedByUsedInOperatingActivitiesContinuingOperations",
    ),
    "capital_expenditure": (
        "PaymentsToAcquirePropertyPlantAndEquipment",
        "PaymentsToAcquireProductiveAssets",
    ),
    "dividends_paid": ("PaymentsOfDividendsCommonStock", "PaymentsOfDividends"),
    "buybacks": ("PaymentsForRepurchaseOfCommonStock",),
}
_BALANCES = {
    "assets": ("Assets", "LiabilitiesAndStockholdersEquity"),
    "current_assets": ("AssetsCurrent",),
    "cash": ("CashAndCashEquivalentsAtCarryingValue",),
    "receivables": ("AccountsReceivableNetCurrent",),
    "inventory": ("InventoryNet",),
    "fixed_assets": ("PropertyPlantAndEquipmentNet",),
    "current_liabilities": ("LiabilitiesCurrent",),
    "book_equity": ("StockholdersEquity", _WITH_MINORITIES),
}


@cache
def _day(text: str | None) -> int | None:
    return day_number(date.fromisoformat(text)) if text else None


class Company:
    """One company's document. `fields` raises LookupError, TypeError or ValueError if it is malformed."""

    def __init__(self, document: Mapping[str, Any]) -> None:
        facts = document.get("facts") or {}
        self._tags = {**facts.get("us-gaap", {}), **facts.get("dei", {})}
        self._read: dict[str, Facts] = {}

    def tag(self, name: str, unit: str = "USD") -> Facts:
        """Where one day has two values for a period, an amendment wins, and then the later accession."""
        if name not in self._read:
            facts = self._tags.get(name, {}).get("units", {}).get(unit, ())
            if unit == "shares":
                facts = [fact for fact in facts if not fact.get("form", "").startswith(_FOREIGN_FORMS)]
            self._read[name] = {
                (_day(fact["filed"]), _day(fact.get("start")), _day(fact["end"])): float(fact["val"])  # type: ignore[misc]
                for fact in sorted(facts, key=lambda f: (f.get("form", "")[-2:] == "/A", f.get("accn", "")))
                if fact["end"] <= fact["filed"] and fact["val"] is not None
            }
        return self._read[name]

    def fields(self) -> Iterator[tuple[str, list[Value]]]:
        for name, choices in self._flows().items():
            years, quarters = _flow_values(choices, name in _QUARTERLY)
            yield name, years
            yield f"{name}_quarter", quarters
        # A note about a later event, such as new debt, is no balance sheet.
        sheet_dates = {filed: end for filed, _, end in sorted(self.tag("Assets"), key=lambda key: key[2])}
        for name, choices in self._balances().items():
            values = [
                (end, filed, value)
                for filed, news in _filings(choices)
                for (start, end), value in news.items()
                if start is None and end <= sheet_dates.get(filed, end)
            ]
            yield name, _without_repeats(values)
        yield "shares", _without_repeats(list(self._share_counts()))

    def _flows(self) -> dict[str, list[Facts]]:
        flows = {name: list(map(self.tag, tags)) for name, tags in _FLOWS.items()}
        # Any of these tags may be one line of the total, and none is more than it.
        parts = _either_or_sum(self.tag("SalesRevenueGoodsNet"), self.tag("SalesRevenueServicesNet"))
        revenue = _largest(*map(self.tag, _REVENUE), parts)
        cost = _largest(*map(self.tag, ("CostOfRevenue", "CostOfGoodsAndServicesSold", "CostOfGoodsSold")))
        gross = self.tag("GrossProfit")
        return flows | {
            "revenue": [revenue],
            "cost_of_revenue": [cost | _less(revenue, gross)],
            "gross_profit": [_less(revenue, cost) | gross],
        }

    def _balances(self) -> dict[str, list[Facts]]:
        balances = {name: list(map(self.tag, tags)) for name, tags in _BALANCES.items()}
        total = self.tag("Assets") | self.tag("LiabilitiesAndStockholdersEquity")
        equity = self.tag("StockholdersEquity") | self.tag(_WITH_MINORITIES)
        debt, due = self.tag("LongTermDebt"), self.tag("LongTermDebtCurrent")
        return balances | {
            "liabilities": [self.tag("Liabilities"), _less(total, equity)],
            "long_term_debt": [self.tag("LongTermDebtNoncurrent"), debt | _less(debt, due)],
            "short_term_debt": [
                self.tag("DebtCurrent"),
                _either_or_sum(due, self.tag("ShortTermBorrowings")),
            ],
        }

    def _share_counts(self) -> Iterator[Value]:
        """From each filing's cover, else its balance sheet, else its average: the first that is believable.

        Some counts are a thousand or a million times off. The size that most witnesses agree on is right.
        """
        tags = ["EntityCommonStockSharesOutstanding", "CommonStockSharesOutstanding"]
        tags += ["WeightedAverageNumberOfSharesOutstandingBasic"]
        sources = [self.tag(name, "shares") for name in tags]
        sources[2] = self.tag("WeightedAverageNumberOfDilutedSharesOutstanding", "shares") | sources[2]
        income, per_share = self.tag("NetIncomeLoss"), self.tag("EarningsPerShareBasic", "USD/shares")
        sources.append({key: income[key] / eps for key, eps in per_share.items() if eps and key in income})
        by_day: dict[int, list[dict[int, float]]] = defaultdict(lambda: [{} for _ in sources])
        for number, facts in enumerate(sources):
            for filed, start, end in sorted(facts, key=lambda key: (key[2], key[1] or 0)):
                if facts[filed, start, end] > 0:
                    by_day[filed][number][end] = facts[filed, start, end]  # the shortest period stays
        equity = {
            filed: value for (filed, *_), value in sorted(self.tag("StockholdersEquity").items(), key=_end)
        }
        previous: list[float] = []
        for filed, (*counts, implied) in sorted(by_day.items()):
            newest = [each[max(each)] for each in counts if each]
            witnesses = [*previous, *list(implied.values())[-1:], *sorted(newest)]
            size = max(witnesses, key=lambda count: sum(_agree(count, other) for other in witnesses))
            sound = [each for each in counts if each and _agree(each[max(each)], size)]
            if sound[1:] and sound[0][max(sound[0])] < _ONE_CLASS * min(
                each[max(each)] for each in sound[1:]
            ):
                del sound[0]
            if equity.get(filed, 0) > _MOST_EQUITY_A_SHARE * size:
                continue
            if sound:
                previous = [sound[0][max(sound[0])]]
                yield from ((end, filed, count) for end, count in sound[0].items() if _agree(count, size))
            elif newest:  # unless the next filing repeats it, as after a large reverse split
                previous = [*previous[:1], newest[0]]


def _end(fact: tuple[tuple[int, int | None, int], float]) -> int:
    return fact[0][2]


def _agree(count: float, other: float) -> bool:
    return 1 / _SAME_SIZE < count / other < _SAME_SIZE


def _less(facts: Facts, others: Facts) -> Facts:
    return {key: value - others[key] for key, value in facts.items() if key in others}


def _either_or_sum(facts: Facts, others: Facts) -> Facts:
    return others | {key: value + others.get(key, 0) for key, value in facts.items()}


def _largest(*choices: Facts) -> Facts:
    largest: Facts = {}
    for facts in choices:
        largest |= {key: max(value, largest.get(key, value)) for key, value in facts.items()}
    return largest


def _filings(choices: list[Facts]) -> Iterator[tuple[int, dict[Period, float]]]:
    """What each day filed. A period that was once given by a better tag is not restated by a worse one."""
    best = {
        key: (rank, value) for rank in reversed(range(len(choices))) for key, value in choices[rank].items()
    }
    ranks: dict[Period, int] = {}
    for filed, keys in groupby(sorted(best, key=lambda key: key[0]), lambda key: key[0]):
        news = {}
        for key in keys:
            period, (rank, value) = key[1:], best[key]
            if rank <= ranks.get(period, rank):
                ranks[period], news[period] = rank, value
        yield filed, news


def _without_repeats(values: list[Value]) -> list[Value]:
    latest: dict[int, float] = {}
    news = []
    for end, filed, value in values:
        if latest.get(end) != value:
            latest[end] = value
            news.append((end, filed, value))
    return news


class _Sum(NamedTuple):
    """How a year or a quarter follows from periods that were filed."""

    added: tuple[Period, ...]
    subtracted: tuple[Period, ...] = ()


class _Flow:
    """The periods of one flow that have been filed so far."""

    def __init__(self) -> None:
        self.values: dict[Period, float] = {}
        self._starts: dict[int, list[int]] = defaultdict(list)  # by end
        self._ends: dict[int, list[int]] = defaultdict(list)  # by start

    def add(self, news: Mapping[Period, float]) -> None:
        for start, end in news:
            if start is not None and (start, end) not in self.values:
                self._starts[end].append(start)
                self._ends[start].append(end)
        self.values |= news

    def years(self, end: int) -> Iterator[_Sum]:
        """The twelve months as filed; or the year to date, plus last year, less that part of last year."""
        starts = sorted(self._starts[end])
        yield from (_Sum(((start, end),)) for start in starts if end - start in _YEAR)
        for start in starts:
            for last_start in self._starts[start - 1]:
                if start - 1 - last_start in _YEAR:
                    for last_end in self._ends[last_start]:
                        if end - last_end in _YEAR:
                            yield _Sum(((start, end), (last_start, start - 1)), ((last_start, last_end),))

    def quarters(self, end: int) -> Iterator[_Sum]:
        """The quarter as filed, or the difference of two figures for the year to date."""
        starts = sorted(self._starts[end])
        yield from (_Sum(((start, end),)) for start in starts if end - start in _QUARTER)
        for start in starts:
            for earlier in self._ends[start]:
                if end - earlier in _QUARTER:
                    yield _Sum(((start, end),), ((start, earlier),))


def _flow_values(choices: list[Facts], quarterly: bool) -> tuple[list[Value], list[Value]]:
    """By twelve months, and by quarter.

    A sum is restated only by a filing that has all its parts. Else a restated year less its nine months as
    first filed would put the whole restatement into the fourth quarter.
    """
    flow = _Flow()
    found: tuple[list[Value], list[Value]] = [], []
    lengths = [(flow.years, found[0], set[int]()), (flow.quarters, found[1], set[int]())][: 1 + quarterly]
    for filed, news in _filings(choices):
        changed = sorted({period[1] for period, value in news.items() if flow.values.get(period) != value})
        flow.add(news)
        for sums, values, stated in lengths:
            for end in changed:
                for added, subtracted in sums(end):
                    if end not in stated or all(period in news for period in added + subtracted):
                        value = sum(flow.values[p] for p in added) - sum(flow.values[p] for p in subtracted)
                        values.append((end, filed, value))
                        stated.add(end)
                        break
    return _without_repeats(found[0]), _without_repeats(found[1])
