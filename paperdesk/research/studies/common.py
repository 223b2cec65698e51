"""What several studies share."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd

Measures: TypeAlias = Mapping[str, Any] | pd.Series
AS_PAPER = {"fill": "same-close", "cost": "0", "borrow": 0, "fractional": True}


def by_row(rows: Mapping[Any, Measures], *names: str) -> pd.DataFrame:
    """A row an entry. `names` name its key, or the parts of its key."""
    return pd.DataFrame(rows).T.rename_axis(list(names))


def by_year(dated: pd.Series | pd.DataFrame) -> Any:
    """Grouped."""
    return dated.groupby(dated.index.year.rename("year"))


def side_by_side(
    paper: Measures, conventions: Measures, tradable: Measures, measures: Sequence[str] | None = None
) -> pd.DataFrame:
    """A row a measure, by default those that the paper gives; a figure that a column lacks is left empty."""
    columns = {"paper": paper, "ours_as_paper": conventions, "ours_tradable": tradable}
    rows = pd.Index(measures or list(paper.keys()), name="measure")
    return pd.DataFrame(
        {name: [own.get(row) for row in rows] for name, own in columns.items()}, rows, dtype=float
    )


def seed_spread(by_seed: Mapping[int, Measures]) -> pd.DataFrame:
    """A row a measure: its mean, standard deviation, least and greatest value over the seeds."""
    values = pd.DataFrame({seed: dict(own) for seed, own in by_seed.items()}, dtype=float)
    spread = values.agg(["mean", "std", "min", "max"], axis=1).assign(seeds=values.count(axis=1))
    return spread.rename_axis("measure")
