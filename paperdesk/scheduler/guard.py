"""Whether an account may place orders today. A decision that is stopped is owed until one is made."""

from collections.abc import Iterable

from paperdesk.brokers.book import Book
from paperdesk.market.market import Market
from paperdesk.scheduler.gates import thin_days
from paperdesk.scheduler.limits import Limits
from paperdesk.store.standing import Incident, Standing


class Guard:
    def __init__(self, market: Market, limits: Limits, standing: Standing) -> None:
        self.standing = standing
        self.stops = thin_days(market)  # by row
        self._market = market
        self._limits = limits
        self._incidents: dict[tuple[int, str], Incident] = {}

    def stop_on(self, incidents: Iterable[Incident]) -> None:
        self.stops.update({incident.row: incident for incident in incidents})

    def note(self, incident: Incident) -> None:
        self._incidents[incident.row, incident.kind] = incident

    def halt(self, incident: Incident, flatten: bool = False) -> None:
        self.standing.halted, self.standing.flattening = incident.message, flatten
        self.note(incident._replace(stopped=True))

    def postpone(self, row: int, why: Incident | None = None) -> None:
        if self.standing.owed_since is None:
            self.standing.owed_since = self._market.days[row]
        if why:
            self.note(why._replace(stopped=True))

    def watch_losses(self, row: int, book: Book) -> None:
        """Call it once the day is marked."""
        limits, standing, before = self._limits, self.standing, book.overnight[0]
        if standing.halted:
            return
        standing.peak = max(standing.peak, before, book.equity)
        fall, loss = 1 - book.equity / standing.peak, 1 - book.equity / before
        if limits.drawdown and fall > limits.drawdown:
            message = (
                f"On {self._market.date(row)} equity was {fall:.2%} below its peak, past --max-drawdown "
                f"{limits.drawdown:g}, so the account closes its positions and stops trading."
            )
            self.halt(Incident(row, "drawdown", message), flatten=True)
            standing.owe_target()
            standing.peak = 0.0  # after `resume`, the fall counts from there
        elif limits.daily_loss and loss > limits.daily_loss:
            message = (
                f"On {self._market.date(row)} the account lost {loss:.2%}, past --max-daily-loss "
                f"{limits.daily_loss:g}, so it placed no orders."
            )
            self.note(self.stops.setdefault(row, Incident(row, "daily_loss", message)))

    def take_incidents(self) -> list[Incident]:
        incidents, self._incidents = self._incidents, {}
        return list(incidents.values())
