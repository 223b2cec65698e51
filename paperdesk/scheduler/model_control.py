"""Retraining, pinning and importing a live account's model. Each is checked now, and applied as a change."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from paperdesk import watchdog
from paperdesk.data.dataset import DataSet
from paperdesk.engine.records import Change
from paperdesk.errors import InputError, listed, unknown_name
from paperdesk.market.calendar import sessions
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.scheduler.changes import changes_by, settings_after
from paperdesk.scheduler.fed_files import read_fed_files
from paperdesk.scheduler.model_state import choice, concerning, latest_choice
from paperdesk.scheduler.plan import Plan
from paperdesk.signals import transfer
from paperdesk.signals.model import Model, SavedModel
from paperdesk.signals.storage import UnusableModelError, find_fit
from paperdesk.signals.walk_forward import WalkForward
from paperdesk.source import enter_code_of, leave_deployed_code
from paperdesk.store.accounts import RUNNING, AccountRecord, find_live
from paperdesk.store.changes import add_change, changes_of
from paperdesk.store.ledger import Ledger
from paperdesk.store.models import add_model
from paperdesk.store.sleeves import sleeve_names
from paperdesk.workspace import Workspace


class Chosen(NamedTuple):
    """A fit that an account will decide with."""

    fit: SavedModel
    first_day: date  # the first session on which it may


@dataclass(frozen=True)
class _Recipient:
    """An account as it will be on the first session after both its last booked day and a fit's cutoff."""

    account: AccountRecord
    changes: list[Change]
    plan: Plan  # its market ends on the eve of `first_day`, or where the data does
    model: Model
    first_day: date
    waits: bool  # for days that the fit has learnt from
    sleeve: str

    @classmethod
    def of(
        cls, ledger: Ledger, workspace: Workspace, name: str, sleeve: str | None, learnt: date = date.min
    ) -> "_Recipient":
        account = find_live(ledger, name, RUNNING)
        version = DataSet(workspace, account.data).version()
        booked = account.last_day or account.start - timedelta(1)
        eve = max(booked, learnt)
        market = Market(version, max(eve, account.start), account.trust_bars)
        if learnt > max(date.today(), market.date(-1)):
            raise InputError(f"The cutoff {learnt} is in the future. Give the last day that was trained on.")
        days = sessions(version.about.calendar, eve.year, eve.year + 1)
        first_day = days[days.searchsorted(np.datetime64(eve), "right")].item()
        changes = changes_by(ledger, account, first_day)
        settings = settings_after(account, changes)
        watchdog.set_limits(settings.time_limit, settings.training_limit)
        copies = read_fed_files(settings, workspace)  # as the next run will read them
        plan = Plan.stored(settings.adding_copies(copies), workspace, market)
        models, sleeve = plan.models(), _sleeve_named(account, sleeve)
        enter_code_of(next(type(part.strategy) for part in plan.parts if part.name == sleeve))
        if sleeve not in models:
            subject, other = (f"Sleeve {sleeve!r}", "a sleeve") if sleeve else ("The strategy", "an account")
            raise InputError(f"{subject} of {name!r} has no model. Name {other} whose strategy learns.")
        return cls(account, changes, plan, models[sleeve], first_day, learnt > booked, sleeve)

    def check(self, members: Sequence[transfer.Fit], subject: str) -> None:
        with watchdog.limited("The model's trial forecast", "loading"):
            reason = transfer.mismatch(self.model, members, self.plan.market)
        if reason:
            raise InputError(
                f"{subject} does not suit {self.account.name!r}: {reason}. Choose another fit, "
                "or first give the account the settings and code that made this one."
            )

    def choose(self, ledger: Ledger, action: str, fit: SavedModel) -> Chosen:
        leave_deployed_code()
        with ledger.transaction():
            account = find_live(ledger, self.account.name, RUNNING)
            add_model(ledger, fit)
            # Dated by the calendar, since a data set may hold a day on which the exchange was shut.
            start = fit.learnt_until + timedelta(1) if self.waits else None
            add_change(ledger, account, "model", choice(action, fit, self.changes, self.sleeve), start)
        return Chosen(fit, self.first_day)


def _sleeve_named(account: AccountRecord, sleeve: str | None) -> str:
    names = sleeve_names(account)
    if names == [""]:
        if sleeve:
            raise InputError(f"{account.name!r} is no blend, so it has no sleeves. Leave out --sleeve.")
    elif not sleeve:
        raise InputError(f"{account.name!r} is a blend. Say whose model with --sleeve: {listed(names)}.")
    elif sleeve not in names:
        raise unknown_name("sleeve", sleeve, names)
    return sleeve or ""


def retrain(
    workspace: Workspace, name: str, device: str | None, jobs: int | None, sleeve: str | None = None
) -> Chosen:
    with Ledger.open(workspace) as ledger:
        recipient = _Recipient.of(ledger, workspace, name, sleeve)
        if (last_day := recipient.account.last_day) is None:
            raise InputError(f"{name!r} has booked no day to learn up to. Run it first: `paperdesk run`.")
        settings, market = recipient.plan.settings, recipient.plan.market
        walk = WalkForward(
            recipient.model,
            market,
            workspace,
            seed=settings.seed,
            device=device or settings.device,
            jobs=jobs,
        )
        with watchdog.limited(f"Fitting the model of {last_day}", "training"):
            fit = walk.fit_until(last_day)
        return recipient.choose(ledger, "retrain", fit)


def pin(workspace: Workspace, name: str, prefix: str, sleeve: str | None = None) -> Chosen:
    with Ledger.open(workspace) as ledger:
        find_live(ledger, name, RUNNING)
        try:
            fit = find_fit(workspace, prefix)
            members = transfer.members_of(workspace, fit)
        except UnusableModelError as error:
            raise InputError(str(error)) from None
        recipient = _Recipient.of(ledger, workspace, name, sleeve, fit.learnt_until)
        recipient.check(members, f"Model {fit.hash}")
        return recipient.choose(ledger, "use", fit)


def unpin(workspace: Workspace, name: str, sleeve: str | None = None) -> None:
    with Ledger.open(workspace) as ledger, ledger.transaction():
        account = find_live(ledger, name, RUNNING)
        sleeve = _sleeve_named(account, sleeve)
        asked = latest_choice(concerning(changes_of(ledger, account), sleeve))
        if asked is None or "hash" not in asked.details:
            raise InputError(f"{name!r} has no pinned model: it follows its scheduled refits already.")
        add_change(ledger, account, "model", choice("unpin", None, [], sleeve))


def import_file(
    workspace: Workspace, path: Path, name: str | None, cutoff: date | None, sleeve: str | None = None
) -> tuple[list[SavedModel], Chosen | None]:
    """Store the file's models, oldest first, and pin the newest for that account. All is checked first."""
    if sleeve and name is None:
        raise InputError("--sleeve names a sleeve of an account. Give --account too, or leave it out.")
    with Ledger.open(workspace) as ledger:
        if transfer.is_archive(path):
            models = sorted(transfer.read_archive(path), key=lambda fits: fits[0].saved.learnt_until)
            if cutoff:
                raise InputError(f"{path} states its models' cutoffs itself. Leave out --cutoff.")
            learnt = models[-1][0].saved.learnt_until
            recipient = None if name is None else _Recipient.of(ledger, workspace, name, sleeve, learnt)
        elif name is None or cutoff is None:
            raise InputError(
                f"{path} was not written by `paperdesk model export`. For your own safetensors file, give "
                "--account, whose model it is for, and --cutoff, the last day that the weights learnt from."
            )
        else:
            recipient = _Recipient.of(ledger, workspace, name, sleeve, cutoff)
            view = MarketView(recipient.plan.market, len(recipient.plan.market.days) - 1)
            models = [[transfer.read_users_weights(path, recipient.model, cutoff, view)]]
            transfer.check_cutoff_is_new(workspace, models[0][0])
        if recipient:
            recipient.check(models[-1], str(path))
        stored = [transfer.store(workspace, members) for members in models]
        with ledger.transaction():
            for fit in stored:
                add_model(ledger, fit)
        return stored, recipient.choose(ledger, "import", stored[-1]) if recipient else None
