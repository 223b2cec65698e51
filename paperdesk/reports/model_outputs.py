"""What a model forecast when an account decided."""

import numpy as np
import pandas as pd

from paperdesk.arrays import Floats
from paperdesk.market.market import Market
from paperdesk.signals.model import SavedModel
from paperdesk.signals.storage import describe, read_forecasts
from paperdesk.workspace import Workspace


def stored_outputs(
    workspace: Workspace, model: SavedModel, market: Market, fingerprint: str | None = None
) -> dict[int, Floats]:
    """As `read_forecasts`, but an ensemble's is the mean of its members'."""
    if len(model.members) == 1:
        return read_forecasts(workspace, model, market, fingerprint)
    fits = [read_forecasts(workspace, describe(workspace, key), market, fingerprint) for key in model.members]
    return {row: np.mean([fit[row] for fit in fits], axis=0) for row in set(fits[0]).intersection(*fits)}


def outputs_by_date(workspace: Workspace, models: pd.Series, market: Market) -> dict[pd.Timestamp, Floats]:
    """`models` are hashes, by the dates on which they were used."""
    stored = {key: stored_outputs(workspace, describe(workspace, key), market) for key in set(models)}
    return {day: stored[model][market.row(day.date())] for day, model in models.items()}
