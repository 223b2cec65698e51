"""The replay clock: history, as fast as it goes."""

from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.progress import track
from paperdesk.scheduler.handler import DayHandler
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.settings import AccountSettings
from paperdesk.store.accounts import AccountRecord, add_account, check_name, find_account, set_status
from paperdesk.store.journal import Journal, write_journal
from paperdesk.store.ledger import Ledger
from paperdesk.workspace import Workspace


def replay(plan: Plan, jobs: int | None = None) -> Journal:
    """Process the plan's days without touching the ledger. With no start, begin at the first decision."""
    market, handler, rows = plan.market, DayHandler(plan, jobs=jobs), plan.rows()
    span = f"Data set {plan.settings.data!r} runs from {market.date(0)} to {market.date(-1)}"
    if not rows:
        raise InputError(f"{span}, and has no trading day in the range asked for. Change --start or --end.")
    if plan.settings.start is None:
        first = handler.first_deciding_row(rows)
        if first is None:
            raise InputError(
                f"{span}, and the strategy makes no decision in that time. It may need more history."
            )
        rows = range(first, rows.stop)
    handler.prepare(rows)
    for row in track(rows, "Replaying", len(rows)):
        handler.process(row)
        if handler.keeper.liquidated:
            break
    return handler.take_journal()


def run_backtest(
    workspace: Workspace,
    name: str,
    settings: AccountSettings,
    *,
    replace: bool = False,
    jobs: int | None = None,
    market: Market | None = None,
) -> AccountRecord:
    """Replay, then write the whole account or nothing. `market` spares loading the data set again."""
    with Ledger.open(workspace) as ledger:
        check_name(ledger, name, replace)
        plan = Plan.new(settings, workspace, market)
        journal = replay(plan, jobs)
        start = plan.market.date(journal.activity.days[0].row)
        stored = plan.with_settings(start=start).settings.model_dump(mode="json")
        with ledger.transaction():
            account = add_account(ledger, name, "backtest", plan.market.about.frequency, stored, replace)
            set_status(ledger, account, "finished")
            write_journal(ledger, account, journal)
        return find_account(ledger, name)
