"""What a model forecast when an account decided."""

import numpy as np

from paperdesk.arrays import Floats
from paperdesk.market.market import Market
from paperdesk.signals.forecasts import read_forecasts
from paperdesk.signals.model import SavedModel
from paperdesk.signals.saved import describe
from paperdesk.workspace import Workspace


def stored_outputs(
    workspace: Workspace, model: SavedModel, market: Market, fingerprint: str | None = None
) -> dict[int, Floats]:
    """As `read_forecasts`, but an ensemble's is the mean of its members'."""
    if len(model.members) == 1:
        return read_forecasts(workspace, model, market, fingerprint)
    each = [read_forecasts(workspace, describe(workspace, own), market, fingerprint) for own in model.members]
    return {row: np.mean([own[row] for own in each], axis=0) for row in set(each[0]).intersection(*each)}


def scores_in(outputs: Floats) -> Floats:
    """Of several outputs a security, the first is its score."""
    return outputs if outputs.ndim == 1 else outputs[:, 0]
