"""The book-keeper of an account whose orders an outside broker matches. It never invents a fill."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from paperdesk.accounting.bookkeeper import BookKeeper
from paperdesk.accounting.costs import Costs
from paperdesk.accounting.records import Kind, Opening, Orders, Rules, Status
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
            self._book_reports(row, sent)

    def _book_reports(self, row: int, sent: Orders) -> None:
        """In one batch, as a replay books them, so that both round alike. A flip's entry starts another."""
        reports = [self.reports[order_id] for order_id in sent.ids.tolist()]
        fills = np.array([(n, *fill) for n, report in enumerate(reports) for fill in report.fills])
        unfilled = sent.unfilled.copy()
        for batch in np.split(fills, np.flatnonzero(np.diff(fills[:, 0]) == 0) + 1) if len(fills) else ():
            which, quantity, price = batch[:, 0].astype(np.intp), batch[:, 1], batch[:, 2]
            opens = self._market.panel("open")[row, sent.columns[which]]
            if sent.levels is not None:  # a limit that the open was not inside filled at a price of its own
                opens[sent.are(Kind.LIMIT)[which] & ~(quantity * (sent.levels[which] - opens) > 0)] = np.nan
            execution = Execution(price, self._costs.fee(quantity, price))
            self.book.fill(
                row, sent.take(which), quantity, np.where(np.isnan(opens), price, opens), execution
            )
            unfilled[which] -= quantity
        left = replace(sent, unfilled=unfilled)
        for n, report in enumerate(reports):
            self.book.settle(row, left.take(np.array([n])), report.status, report.reason)

    def _liquidate(self, row: int, reason: str) -> None:
        self.margin_call = reason
