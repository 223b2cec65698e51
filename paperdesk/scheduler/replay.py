"""The replay clock: history, as fast as it goes."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np

from paperdesk.brokers.registry import is_outside
from paperdesk.engine.records import Journal
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.progress import track
from paperdesk.scheduler.data_feed import skipped_sessions, waiting_days, waiting_revision
from paperdesk.scheduler.deployment import for_backtest, stored_form
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.survivorship import survivorship
from paperdesk.store.accounts import (
    AccountRecord,
    add_account,
    all_accounts,
    check_name,
    find_account,
    set_status,
)
from paperdesk.store.journal import write_journal
from paperdesk.store.ledger import Ledger
from paperdesk.store.trials import add_trial
from paperdesk.strategies.ranking import ModelRanking
from paperdesk.workspace import Workspace


def replay(plan: Plan, jobs: int | None = None) -> Journal:
    """Process the plan's days without touching the ledger. With no start, begin at the first decision."""
    if is_outside(plan.settings.broker):
        raise InputError(
            "An outside broker cannot replay history. Leave out --broker, or use `paperdesk account create`."
        )
    if not any(part.share for part in plan.parts):
        raise InputError("Every sleeve has a share of 0, so the blend would hold nothing. Give one a share.")
    market, handler, rows = plan.market, plan.handler(jobs=jobs), plan.rows()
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
    waiting = waiting_days(plan.workspace, market.source)
    # Whether a revision matters depends on what is held by then.
    revised = {
        max(int(market.dates.searchsorted(np.datetime64(day))), rows.start) for day in waiting.values()
    }
    handler.doubts.last_row = rows[-1]
    if isinstance(plan.strategy, ModelRanking):
        is_due = market.decision_days(plan.strategy.schedule)
        handler.doubts.refuse_ranking([row for row in rows if is_due[row]])
    handler.prepare(rows)
    for row in track(rows, "Replaying", len(rows)):
        if row in revised:
            held = [market.securities[column] for column in np.flatnonzero(handler.keeper.book.shares)]
            if revision := waiting_revision(waiting, market, plan.strategy, held):
                handler.gates.stop_on(revision._replace(row=day) for day in range(revision.row, rows.stop))
        handler.process(row)
        if handler.keeper.liquidated:
            break
    if (early_end := plan.early_end()) and not handler.keeper.liquidated:
        handler.gates.note(early_end)
    journal = handler.take_journal()
    replayed = range(rows.start, journal.activity.days[-1].row + 1)
    journal.incidents.extend([*survivorship(market, replayed), *skipped_sessions(market, replayed)])
    return journal


def run_backtest(
    workspace: Workspace,
    name: str | None,
    settings: AccountSettings,
    *,
    replace: bool = False,
    jobs: int | None = None,
    market: Market | None = None,
) -> AccountRecord:
    """Replay, then write the whole account or nothing. `market` spares loading the data set again."""
    with Ledger.open(workspace) as ledger:
        if name is not None:
            check_name(ledger, name, replace)
        plan = Plan.new(settings, workspace, market)
        journal = replay(plan, jobs)
        start, end = (plan.market.date(journal.activity.days[n].row) for n in (0, -1))
        if not (journal.decisions or any(incident.stopped for incident in journal.incidents)):
            raise InputError(
                f"The strategy makes no decision from {start} to {end}. Change --start or --end: it may "
                "need more history, or have no decision day or dated row in that time."
            )
        settings = plan.with_settings(start=start).settings
        stored = stored_form(for_backtest(settings, workspace))
        with ThreadPoolExecutor(1) as meanwhile, ledger.bulk_transaction():
            meanwhile.submit(plan.market.save_panels)
            name = name or _free_name(ledger)  # under the lock, so that no other backtest takes it
            account = add_account(ledger, name, "backtest", plan.market.about.frequency, stored, replace)
            set_status(ledger, account, "finished", journal.state.halted)
            write_journal(ledger, account, journal)
            add_trial(ledger, settings.model_dump(mode="json"), data_version=plan.data_version)
        return find_account(ledger, name)


def _free_name(ledger: Ledger) -> str:
    taken = {account.name for account in all_accounts(ledger)}
    return next(name for number in count(1) if (name := f"backtest-{number}") not in taken)
