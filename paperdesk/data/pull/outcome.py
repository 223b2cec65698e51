"""What a pull did."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields

import pandas as pd

from paperdesk.data.dataset import Version


@dataclass(frozen=True)
class Outcome:
    kind: str  # symbol, series or members
    status: str = "ok"  # failed; waiting, for `data accept`; or absent: a past member that the vendor lacks
    added: int = 0
    revised: int = 0
    last: pd.Timestamp = None
    detail: str = ""


@dataclass(frozen=True)
class Pulled:
    version: Version
    outcomes: Mapping[str, Outcome]  # by the name of everything asked for

    @property
    def failed(self) -> dict[str, str]:
        """The reason, by symbol, series or universe."""
        return {name: own.detail for name, own in self.outcomes.items() if own.status == "failed"}

    def table(self) -> pd.DataFrame:
        rows = [{"name": name, **asdict(own)} for name, own in self.outcomes.items()]
        table = pd.DataFrame(rows, columns=["name", *(own.name for own in fields(Outcome))])
        return table.assign(last=pd.to_datetime(table["last"]), version=self.version.number)
