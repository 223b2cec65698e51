"""The turn of an account at an outside broker: collect fills, book and reconcile days, and send orders."""

from datetime import date
from functools import cached_property, partial

from paperdesk.accounting.outside_fills import OutsideKeeper
from paperdesk.engine.handler import DayHandler
from paperdesk.engine.incidents import Incident
from paperdesk.errors import PaperdeskError, listed
from paperdesk.market.market import Market
from paperdesk.scheduler.account_run import AccountRun, Trouble
from paperdesk.scheduler.changes import current_settings
from paperdesk.scheduler.data_feed import Snapshot
from paperdesk.scheduler.outside.order_manager import OrderManager
from paperdesk.scheduler.outside.reconciliation import compare
from paperdesk.scheduler.plan import Plan
from paperdesk.store.changes import add_change
from paperdesk.store.checkpoints import load_checkpoint
from paperdesk.store.tables import Link, Ticket
from paperdesk.store.tickets import load_link, save_link, save_tickets


class OutsideAccountRun(AccountRun):
    _agreed: Link | None = None  # once the books have been reconciled

    @cached_property
    def _manager(self) -> OrderManager:
        return OrderManager(self._ledger, self._recovery.workspace, self.account)

    def run(self, data: Snapshot) -> Trouble | None:
        self._check_login()
        self._manager.collect()
        trouble = super().run(data)
        if not self._dry and (day := self.account.last_day):
            self.come_back = self._manager.send(day, partial(self._sized_entries, data, day))
        return trouble

    def _check_login(self) -> None:
        """Under another login nothing is booked: the keys may be the wrong ones, and the fills real."""
        if self._manager.has_same_login():
            return
        reason = f"The keys now open another account at {self._manager.broker.name}, as after a reset"
        if self.account.status != "halted":
            with self._ledger.transaction():
                add_change(self._ledger, self.account, "halt", {"reason": reason})
        raise PaperdeskError(f"{reason}. Set the right keys and `resume`, or run `paperdesk account settle`.")

    def _begin(self, market: Market, rows: range) -> DayHandler:
        """A new handler each day, since its book-keeper takes the orders that were sent from the ledger."""
        self._recovery.handler = None
        return self._recovery.begin(market, rows[0])

    def _process(self, handler: DayHandler, row: int) -> None:
        """Book what the broker filled. Only a day whose orders can still reach the next session decides."""
        manager, keeper, gates, market = self._manager, handler.keeper, handler.gates, handler.market
        assert isinstance(keeper, OutsideKeeper)
        if not self._dry:
            manager.end("its session had passed before it could be sent")
        lapsed = {ticket.order_id for ticket in manager.tickets if manager.has_lapsed(ticket)}
        undone = {t.order_id for t in manager.tickets if t.status in ("unsent", "cancelled", "lost")}
        if undone - lapsed:
            gates.state.owe_target()
        keeper.reports = manager.reports()
        symbols = {ticket.order_id: ticket.symbol for ticket in manager.tickets}
        if short := [
            f"{symbols[order_id]} ({report.reason})"
            for order_id, report in keeper.reports.items()
            if report.status not in ("filled", "shrunk") and order_id not in lapsed
        ]:
            gates.note(Incident(row, "unfilled", f"Not filled in full: {listed(short)}."))
        day = market.date(row)
        if row == len(market.days) - 1 and manager.is_in_time(day):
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
        found = compare(self._manager, ours)
        if found.differences:
            message = (
                f"The account at {self._manager.broker.name} differs from the ledger: "
                f"{'; '.join(found.differences)}. Look at it there, then run `paperdesk account settle`."
            )
            gates.halt(Incident(row, "reconcile", message))
            return
        self._agreed = found.theirs
        if keeper.margin_call and not gates.state.halted:
            gates.halt(Incident(row, "margin", keeper.margin_call), flatten=True)

    def _record(self, handler: DayHandler, row: int) -> None:
        ledger, account, manager, market = self._ledger, self.account, self._manager, handler.market
        if account.status == "closed":
            return
        manager.link = self._agreed or load_link(ledger, account)  # a settlement may have replaced it
        if not self._agreed:
            manager.link.cash -= manager.spent
        save_link(ledger, account, manager.link)
        symbols = market.tickers(row).tolist()
        manager.tickets = list(manager.tickets_for(handler.keeper.book, symbols, market.date(row)))
        save_tickets(ledger, manager.tickets)

    def _sized_entries(self, data: Snapshot, day: date) -> list[Ticket]:
        ledger, account, recovery = self._ledger, self.account, self._recovery
        market = recovery.markets(account.data, data.version.number, day, account.trust_bars)
        plan = Plan.stored(current_settings(ledger, account), recovery.workspace, market)
        checkpoint = load_checkpoint(ledger, account, market)
        assert checkpoint
        return self._manager.size_entries(checkpoint.opening, plan)
