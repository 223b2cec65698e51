"""Halting, resuming, closing, changing and updating a live account. The next day booked applies each."""

import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any

from paperdesk import watchdog
from paperdesk.brokers.registry import is_outside, outside_class
from paperdesk.engine.options import SET_OPTIONS
from paperdesk.engine.records import Change, ChangeKind
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError, PaperdeskError
from paperdesk.scheduler.changes import changes_by, check_broker_allows, current_settings, settings_after
from paperdesk.scheduler.deployment import check_storable, deploy, deployed_reference, with_copies
from paperdesk.scheduler.failures import describe_error
from paperdesk.scheduler.outside.order_manager import cancel_open_orders
from paperdesk.scheduler.plan import Plan
from paperdesk.source import absolute_reference, file_of, forget_given_classes, leave_deployed_code
from paperdesk.store.accounts import RUNNING, AccountRecord, find_live, live_accounts, set_references
from paperdesk.store.changes import add_change, changes_of
from paperdesk.store.copies import add_first_copies, code_files, fed_files, strategy_references
from paperdesk.store.ledger import Ledger
from paperdesk.strategies.blend import TERMS, spelt
from paperdesk.strategies.registry import strategy_class
from paperdesk.workspace import Workspace

_ACTS_ON = {"halt": RUNNING, "resume": ("halted",), "close": ("active", "halted", "liquidated")}


def request(workspace: Workspace, kind: ChangeKind, name: str | None, reason: str) -> list[str]:
    """Halt, resume or close one account, or every one that it can. Returns their names."""
    statuses, failures = _ACTS_ON[kind], []
    with Ledger.open(workspace) as ledger:
        with ledger.transaction():
            chosen = live_accounts(ledger, statuses) if name is None else [find_live(ledger, name, statuses)]
            for account in chosen:
                add_change(ledger, account, kind, {"reason": reason} if kind == "halt" else {})
        for account in chosen:
            if kind != "resume" and is_outside(account.broker):
                try:
                    cancel_open_orders(ledger, workspace, account)
                except Exception as error:  # a user's adapter may raise anything
                    failures.append(
                        f"{account.name!r} sends no more orders, but those at its broker stay open until "
                        f"the runner reaches it: {describe_error(error)}"
                    )
    if failures:
        raise PaperdeskError(" ".join(failures))
    return [account.name for account in chosen]


def set_from(
    workspace: Workspace,
    name: str,
    options: Mapping[str, Any],
    of_strategy: Mapping[str, Any],
    day: date | None,
) -> dict[str, Any]:
    """Returns the new values. None is read as `AccountSettings.of` reads it."""
    if fixed := [key for key in options if key not in SET_OPTIONS]:
        raise InputError(f"An account's {fixed[0]} cannot change. Create another account.")
    if not (options or of_strategy):
        raise InputError("Nothing to change. Give an option, such as --max-position 0.1 or --set top=5.")
    with Ledger.open(workspace) as ledger:
        account = find_live(ledger, name, RUNNING)
        of_strategy = _of_sleeves(account, of_strategy, ("sleeve", "sleeves", "strategy"))
        asked = Change(0, "set", {**options, "settings": dict(of_strategy)}, day, None)
        wanted = settings_after(account, [*changes_by(ledger, account, day or date.min), asked])
        if options.get("cost_model"):
            check_storable(wanted)
        watchdog.set_limits(wanted.time_limit, wanted.training_limit)
        settings = with_copies(_checked(wanted, workspace), workspace)
        check_broker_allows(settings, workspace)
        leave_deployed_code()
        copies = {file: copy for file, copy in settings.copies.items() if file not in wanted.copies}
        stored = settings.model_dump(mode="json")
        options = {key: stored[key] for key in options}
        of_strategy = {key: stored["settings"][key] for key in of_strategy}
        with ledger.transaction():
            last_day = find_live(ledger, name, RUNNING).last_day
            if day and last_day and day <= last_day:
                raise InputError(
                    f"{name!r} is booked through {last_day}, which cannot change. Give a later day."
                )
            add_change(ledger, account, "set", options | {"settings": of_strategy, "copies": copies}, day)
    return options | of_strategy


def update_code(
    workspace: Workspace, name: str, strategy: str | None, broker: str | None, of_strategy: Mapping[str, Any]
) -> dict[str, Any]:
    """Deploy the user's files as they now stand, or those at new places. Returns what changes."""
    with Ledger.open(workspace) as ledger:
        account = find_live(ledger, name, RUNNING)
        before = current_settings(ledger, account)
        watchdog.set_limits(before.time_limit, before.training_limit)
        of_strategy = _of_sleeves(account, of_strategy, ("sleeve", "sleeves"))
        moved = {key: value for key, value in of_strategy.items() if key.endswith(".strategy")}
        originals = _originals(
            name, before.model_copy(update={"settings": before.settings | moved}), strategy, broker
        )
        check_storable(originals)
        # Their files may have been edited since.
        forget_given_classes(*originals.class_references)
        carried = _carried_settings(before, originals, workspace)
        wanted = originals.model_copy(update={"settings": carried | dict(of_strategy)})
        checked = _checked(wanted, workspace)
        check_broker_allows(checked, workspace)
        if is_outside(checked.broker):
            place = absolute_reference(checked.broker, outside_class(checked.broker))
            checked = checked.model_copy(update={"broker": place})
        after = deploy(checked, workspace)
        leave_deployed_code()
        dropped = [key for key in before.settings if key not in after.settings]
        changed = {
            key: value
            for key, value in after.settings.items()
            if key not in before.settings or before.settings[key] != value
        }
        code = {file: after.copies[file] for file in code_files(dict(after))}
        copies = {file: copy for file, copy in after.copies.items() if file not in before.copies} | code
        references = {"strategy": after.strategy, "broker": after.broker}
        same_places = references == {"strategy": before.strategy, "broker": before.broker}
        if same_places and copies.items() <= before.copies.items() and not (changed or dropped):
            _check_files_are_there(name, after)
            return {}
        with ledger.transaction():
            _check_waiting_changes(changes_of(ledger, account), dropped)
            # An account whose file was gone before it could be stored takes this one for its past too.
            for was, now in ((before.strategy, after.strategy), (before.broker, after.broker)):
                if (file := file_of(was)) and file not in before.copies:
                    add_first_copies(ledger, account.id, {file: code[file_of(now) or ""]})
            details = references | {"copies": copies, "settings": changed, "dropped": dropped}
            add_change(ledger, account, "update", details)
            set_references(ledger, account, **references)
    return code | changed | dict.fromkeys(dropped, "dropped")


def _check_files_are_there(name: str, settings: AccountSettings) -> None:
    """Of a file that is gone, nobody can say that the account runs it as it now stands."""
    for file in code_files(dict(settings)):
        if not os.path.isfile(file):
            keys = [
                key
                for key, one in strategy_references(dict(settings)).items()
                if key and file_of(one) == file
            ]
            options = " ".join(f"--set {key}=FILE.py" for key in keys)
            remedy = f"Say where it is: paperdesk account update {name} {options}" if keys else "Put it back."
            raise InputError(f"{file} is gone, so the account still runs its stored copy. {remedy}")


def _of_sleeves(
    account: AccountRecord, settings: Mapping[str, Any], fixed: tuple[str, ...]
) -> Mapping[str, Any]:
    """A blend's settings as they are stored."""
    if account.strategy != "blend":
        return settings
    if any(key.rpartition(".")[2] in fixed for key in settings):
        raise InputError(
            "A blend's sleeves and their strategies cannot change. Change a share or a setting, as in "
            "--set NAME.share=0, deploy a file with `paperdesk account update`, or create another account."
        )
    return spelt(settings)


def _originals(
    name: str, before: AccountSettings, strategy: str | None, broker: str | None
) -> AccountSettings:
    """The settings with the user's own files in place of the stored code."""
    if strategy and before.strategy == "blend":
        raise InputError(
            f"{name!r} is a blend, so name the sleeve whose file has moved: "
            f"paperdesk account update {name} --set SLEEVE.strategy={strategy}"
        )
    references = {}
    for noun, was, given in (("strategy", before.strategy, strategy), ("broker", before.broker, broker)):
        old_file, new_file = file_of(was), file_of(given or was)
        if given and not (old_file and new_file):
            check_storable(before.model_copy(update={noun: given}))
            raise InputError(
                f"`account update` replaces one file of yours by another, and the {noun} of {name!r} would "
                f"go from {was} to {given}. Create another account."
            )
        if old_file and not given and not os.path.isfile(old_file) and not (strategy or broker):
            how = "FILE.py" if noun == "strategy" else "--broker FILE.py"
            raise InputError(f"{old_file} is gone. Say where it is: paperdesk account update {name} {how}")
        references[noun] = given or was
        if old_file and given and given == new_file:  # without a class, that of the same name if it is there
            with suppress(InputError):
                same_class = given + was.removeprefix(old_file)
                (strategy_class if noun == "strategy" else outside_class)(same_class)
                references[noun] = same_class
    if not (files := code_files(dict(before) | references)):
        raise InputError(
            f"{name!r} runs no code of yours. To change its settings, use `paperdesk account set`."
        )
    there = [os.path.abspath(os.path.expanduser(file)) for file in files]
    copies = {
        file: copy for file, copy in before.copies.items() if not (file in there and os.path.isfile(file))
    }
    return before.model_copy(update=references | {"copies": copies})


def _carried_settings(
    before: AccountSettings, after: AccountSettings, workspace: Workspace
) -> dict[str, Any]:
    """Those that each new class still has. One that was at the old class's default takes the new default."""
    carried, references = dict(before.settings), strategy_references(dict(after))
    for named_by, was in strategy_references(dict(before)).items():
        now, prefix = references[named_by], named_by.removesuffix("strategy")
        if not (file := file_of(now)) or not os.path.isfile(os.path.expanduser(file)):
            continue
        defaults = {}
        with suppress(InputError):  # the old code is lost
            old = strategy_class(deployed_reference(was, before, workspace))
            defaults = old.model_construct().model_dump(mode="json", warnings=False)
        fields = strategy_class(now).model_fields
        for key, value in before.settings.items():
            name = key.removeprefix(prefix)
            if not key.startswith(prefix) or (prefix and name in TERMS):
                continue
            if name not in fields or (not fields[name].is_required() and defaults.get(name, ...) == value):
                del carried[key]
    return carried


def _check_waiting_changes(changes: list[Change], dropped: list[str]) -> None:
    for change in changes:
        named = change.details["settings"] if change.kind == "set" and not change.applied_on else ()
        if change.start and (lost := [key for key in dropped if key in named]):
            raise InputError(
                f"The new code has no setting {lost[0]!r}, which is due to change on {change.start}. "
                "Keep that setting in the class until then."
            )


def _checked(settings: AccountSettings, workspace: Workspace) -> AccountSettings:
    """As for a new account, on the fed files that the next run will read."""
    there = set(filter(os.path.isfile, fed_files(dict(settings), settings.copies)))
    copies = {file: copy for file, copy in settings.copies.items() if file not in there}
    plan = Plan.new(settings.model_copy(update={"copies": copies}), workspace)
    return plan.with_settings(copies=settings.copies).settings
