"""The turn of an account at Alpaca: collect its fills, book and reconcile its days, and send its orders."""

from dataclasses import replace
from datetime import date
from functools import cached_property, partial

from paperdesk.accounting.outside_fills import OutsideKeeper
from paperdesk.engine.handler import DayHandler
from paperdesk.engine.records import Incident
from paperdesk.errors import PaperdeskError, listed
from paperdesk.market.market import Market
from paperdesk.scheduler.account_run import AccountRun, Trouble
from paperdesk.scheduler.changes import current_settings
from paperdesk.scheduler.data_feed import Snapshot
from paperdesk.scheduler.outside.desk import Desk
from paperdesk.scheduler.outside.reconciling import compare
from paperdesk.scheduler.outside.tickets import reports_of, size_entries, tickets_for
from paperdesk.scheduler.plan import Plan
from paperdesk.store.changes import add_change
from paperdesk.store.checkpoints import load_checkpoint
from paperdesk.store.tickets import Link, Ticket, load_link, save_link, save_tickets

_REMEDY = "Look at it in Alpaca's app, then run `paperdesk account settle`."


class OutsideAccountRun(AccountRun):
    _agreed: Link | None = None  # once the books have been reconciled

    @cached_property
    def _desk(self) -> Desk:
        return Desk(self._ledger, self.account)

    def run(self, data: Snapshot) -> Trouble | None:
        self._check_login()
        self._desk.collect()
        trouble = super().run(data)
        if not self._dry and (day := self.account.last_day):
            self.come_back = self._desk.send(day, partial(self._sized_entries, data, day))
        return trouble

    def _check_login(self) -> None:
        """Under another login nothing is booked: the keys may be the wrong ones, and the fills real."""
        if self._desk.has_same_login():
            return
        reason = "The keys now open another Alpaca account, as after a reset"
        if self.account.status != "halted":
            with self._ledger.transaction():
                add_change(self._ledger, self.account, "halt", {"reason": reason})
        raise PaperdeskError(f"{reason}. Set the right keys and `resume`, or run `paperdesk account settle`.")

    def _begin(self, market: Market, rows: range) -> DayHandler:
        """A new handler each day, since its book-keeper takes the orders that were sent from the ledger."""
        self._recovery.handler = None
        return self._recovery.begin(market, rows[0])

    def _process(self, handler: DayHandler, row: int) -> None:
        """Book what Alpaca filled. Only a day whose orders can still reach the next session decides."""
        desk, keeper, gates, market = self._desk, handler.keeper, handler.gates, handler.market
        assert isinstance(keeper, OutsideKeeper)
        if not self._dry:
            desk.end("its session had passed before it could be sent")
        if any(ticket.status in ("unsent", "canceled", "lost") for ticket in desk.tickets):
            gates.state.owe_target()
        keeper.reports = reports_of(desk.tickets)
        symbols = {ticket.order_id: ticket.symbol for ticket in desk.tickets}
        if short := [
            f"{symbols[order_id]} ({report.reason})"
            for order_id, report in keeper.reports.items()
            if report.status not in ("filled", "shrunk")
        ]:
            gates.note(Incident(row, "unfilled", f"Not filled in full: {listed(short)}."))
        day = market.date(row)
        if row == len(market.days) - 1 and desk.is_in_time(day):
            handler.process(row, self._reconcile)
        else:
            missed = Incident(row, "missed", f"{day} was booked too late for its orders to be sent.")
            gates.note(missed)
            gates.stop_on([missed])
            handler.process(row)

    def _reconcile(self, handler: DayHandler, row: int) -> None:
        keeper, gates = handler.keeper, handler.gates
        assert isinstance(keeper, OutsideKeeper)
        if gates.state.halted and not gates.state.flattening:
            return
        book, symbols = keeper.book, handler.market.tickers(row)
        ours = dict(zip(symbols[book.held].tolist(), book.shares[book.held].tolist(), strict=True))
        found = compare(self._desk, ours)
        if found.differences:
            message = f"Alpaca differs from the ledger: {'; '.join(found.differences)}. {_REMEDY}"
            gates.halt(Incident(row, "reconcile", message))
            return
        self._agreed = found.theirs
        if keeper.margin_call and not gates.state.halted:
            gates.halt(Incident(row, "margin", keeper.margin_call), flatten=True)

    def _record(self, handler: DayHandler, row: int) -> None:
        ledger, account, desk, market = self._ledger, self.account, self._desk, handler.market
        if account.status == "closed":
            return
        link = load_link(ledger, account)  # a settlement may have replaced it meanwhile
        desk.link = self._agreed or replace(link, cash=link.cash - desk.spent)
        save_link(ledger, account, desk.link)
        prefix = f"{desk.prefix}{market.date(row):%Y%m%d}"
        desk.tickets = list(tickets_for(handler.keeper.book, market.tickers(row).tolist(), prefix))
        save_tickets(ledger, account, desk.tickets)

    def _sized_entries(self, data: Snapshot, day: date) -> list[Ticket]:
        ledger, account, recovery = self._ledger, self.account, self._recovery
        market = recovery.markets(account.data, data.version.number, day)
        plan = Plan.stored(current_settings(ledger, account), recovery.workspace, market)
        checkpoint = load_checkpoint(ledger, account, market)
        assert checkpoint
        return size_entries(self._desk.tickets, checkpoint.opening, plan, self._desk.alpaca.why_unshortable)
