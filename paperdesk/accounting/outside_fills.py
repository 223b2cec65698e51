"""The book-keeper of an account whose orders an outside broker matches. It never invents a fill."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import isnan
from typing import NamedTuple

import numpy as np

from paperdesk.accounting.bookkeeper import BookKeeper
from paperdesk.accounting.costs import Costs
from paperdesk.accounting.records import Opening, Orders, Rules, Status
from paperdesk.brokers.paper import PaperBroker
from paperdesk.brokers.port import Execution
from paperdesk.market.market import Market


class Report(NamedTuple):
    """How an order ended at the broker."""

    fills: Sequence[tuple[float, float]]  # quantity and price
    status: Status
    reason: str | None


class OutsideKeeper(BookKeeper):
    """Set `reports`, by order id, before the open. Orders last one session, so none waits after it."""

    def __init__(self, market: Market, costs: Costs, rules: Rules, opening: Opening) -> None:
        # What is at the broker is out of reach of a split or a halt here.
        super().__init__(market, PaperBroker(costs), costs, rules, replace(opening, waiting=None))
        self.reports: Mapping[int, Report] = {}
        self.margin_call: str | None = None
        self._sent = opening.waiting

    def open(self, row: int, fill_orders: bool) -> None:
        super().open(row, False)
        if sent := self._sent:
            self._sent = None
            for index in range(len(sent.ids)):
                self._book_report(row, sent.take(np.array([index])))

    def _book_report(self, row: int, order: Orders) -> None:
        report = self.reports[int(order.ids[0])]
        opened = float(self._market.panel("open")[row, order.columns[0]])
        for shares, paid in report.fills:
            quantity, price = np.array([shares]), np.array([paid])
            quote = price if isnan(opened) else np.array([opened])
            self.book.fill(row, order, quantity, quote, Execution(price, self._costs.fee(quantity, price)))
            order.unfilled = order.unfilled - quantity
        self.book.settle(row, order, report.status, report.reason)

    def _liquidate(self, row: int, reason: str) -> None:
        self.margin_call = reason
