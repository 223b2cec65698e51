"""The random forest of Fischer and Krauss, which the sector LSTM is compared with."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from paperdesk.arrays import Array, Floats
from paperdesk.signals.cross_section import EstimatorModel

if TYPE_CHECKING:
    from paperdesk.market.view import MarketView

_LAGS = np.array([*range(1, 21), *range(40, 241, 20)])


@dataclass(frozen=True, kw_only=True)
class ForestModel(EstimatorModel):
    """On 31 trailing returns. The original's is 1,000 trees, each on all rows, with leaves of one."""

    name = "sector-lstm-forest"

    trees: int = 100
    tree_share: float = 0.05  # of the training rows, drawn for each tree
    leaf: int = 25  # the fewest rows in one

    def features(self, view: MarketView) -> Array:
        if view.row < _LAGS[-1]:
            return np.full((view.width, len(_LAGS)), np.nan)
        growth = view.array("growth", _LAGS[-1] + 1)
        trailing: Floats = (growth[-1] / growth[-1 - _LAGS] - 1).T
        return trailing

    def estimator(self) -> Any:
        from sklearn.ensemble import RandomForestClassifier

        return RandomForestClassifier(
            self.trees, max_depth=20, min_samples_leaf=self.leaf, max_samples=self.tree_share
        )
