"""What must stand beside a result: how it traded, how it ended, and a summary of its incidents."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

from paperdesk.engine.incidents import KINDS, Incident, Kind
from paperdesk.engine.records import Journal
from paperdesk.errors import counted, listed
from paperdesk.market.market import Market
from paperdesk.scheduler.survivorship import survivorship
from paperdesk.store.earlier_books import last_earlier_day
from paperdesk.store.queries.account import AccountRows

NOT_TRADABLE = "Not tradable: same-close fills use the very close that the decision saw."


def warnings_about(rows: AccountRows) -> list[str]:
    """Of an account's range of days. It reads the ledger alone."""
    account = rows.account
    warnings = [NOT_TRADABLE] if account.fill == "same-close" else []
    if account.status == "liquidated":
        warnings.append(f"Liquidated on {account.last_day} ({account.reason}).")
    elif account.reason:
        warnings.append(f"{account.status.capitalize()}: {account.reason.rstrip('.')}.")
    incidents = [(day, one) for day, one in rows.dated_incidents() if one.message != account.reason]
    return [*warnings, *summarise_incidents(incidents, account.cash).values()]


def account_caveats(rows: AccountRows) -> dict[str, str]:
    """The part of those that comes from incidents, by kind."""
    return summarise_incidents(rows.dated_incidents(), rows.account.cash)


def replay_caveats(journal: Journal, cash: float) -> dict[str, str]:
    """The same, for a replay that is not in the ledger."""
    dates = journal.market.iso_dates
    return summarise_incidents(((dates[one.row], one) for one in journal.incidents), cash)


def survivorship_caveats(market: Market, rows: range) -> list[str]:
    """For a result on those days that has no account to record it."""
    dated = ((market.iso_dates[one.row], one) for one in survivorship(market, rows))
    return list(summarise_incidents(dated, 0).values())


def signal_caveats(market: Market, rows: range, fill: str) -> list[str]:
    """For a signal that was measured on those days, without an account."""
    return [NOT_TRADABLE] * (fill == "same-close") + survivorship_caveats(market, rows)


def unrecorded_survivorship(rows: AccountRows, market: Market) -> list[str]:
    """For an account that was made before the ledger recorded it, where the data is loaded anyway."""
    account = rows.account
    if not (account.last_day and last_earlier_day(rows.ledger, account)):
        return []
    first, last = max(rows.start or account.start, account.start), rows.end or account.last_day
    return survivorship_caveats(market, range(max(market.row(first), 0), market.row(last) + 1))


def across_runs(runs: Mapping[str, Mapping[str, str]]) -> list[str]:
    """From several runs' caveats by label: each kind once, in the words of the last run that has it."""
    warnings = []
    for kind in dict.fromkeys(chain(*runs.values())):
        labels = [label for label, caveats in runs.items() if kind in caveats]
        text, others = runs[labels[-1]][kind], labels[:-1]
        if any(caveats.get(kind) != text for caveats in runs.values()):
            text += f" That is in {labels[-1]!r}" + (
                f", and the like in {len(others)} more." if others else "."
            )
        warnings.append(text)
    return warnings


def labelled_warnings(*accounts: AccountRows) -> list[str]:
    """With each account's name, if there are several."""
    prefix = "{}: " if len(accounts) > 1 else ""
    return [prefix.format(rows.account.name) + text for rows in accounts for text in warnings_about(rows)]


def caveat_fields(*accounts: AccountRows) -> dict[str, Any]:
    """`tradable` and `warning`, for a record about one account or several together."""
    tradable = all(rows.account.fill != "same-close" for rows in accounts)
    return {"tradable": tradable, "warning": " ".join(labelled_warnings(*accounts)) or None}


def summarise_incidents(incidents: Iterable[tuple[str, Incident]], cash: float) -> dict[str, str]:
    """One text for each kind that matters, from incidents with their dates."""
    by_kind: dict[str, dict[str, Incident]] = defaultdict(dict)
    for day, incident in incidents:
        by_kind[incident.kind][day] = incident
    texts = {name: _summary(kind, by_kind[name], cash) for name, kind in KINDS.items() if name in by_kind}
    return {name: text for name, text in texts.items() if text}


def _summary(kind: Kind, by_day: dict[str, Incident], cash: float) -> str | None:
    ranked = sorted((by_day[day] for day in sorted(by_day)), key=lambda incident: -abs(incident.amount))
    if kind.summary is None or sum(abs(incident.amount) for incident in ranked) < kind.least * cash:
        return None
    others, unit = len(ranked) - 1, "such year" if kind.yearly else "such day"
    sized = any(incident.amount for incident in ranked[1:])
    return kind.summary.format(
        message=ranked[0].message,
        more=f" The same on {counted(others, 'more day')}." * (others > 0),
        worst_of=f" That is the worst of {counted(len(ranked), unit)}." * sized,
        days=counted(len(ranked), "day"),
        first=min(by_day),
        symbols=listed(list(dict.fromkeys(symbol for one in ranked for symbol in one.symbols)), 5),
        amount=f"{sum(incident.amount for incident in ranked):,.0f}",
    )
