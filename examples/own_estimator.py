"""Your own scikit-learn estimator, refitted each January.

paperdesk backtest examples/own_estimator.py:RidgeDeciles --data us --name ridge --start 2010-01-01
"""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import Ridge

from paperdesk import EstimatorModel, MarketView, Model, ModelRanking, Schedule, ranked_characteristics


@dataclass(frozen=True)
class RidgeModel(EstimatorModel):
    period = "monthly"
    task = "regress"

    penalty: float = 100.0

    def features(self, view: MarketView) -> np.ndarray:
        return ranked_characteristics(view)

    def estimator(self) -> Ridge:
        return Ridge(self.penalty)


class RidgeDeciles(ModelRanking):
    """Each month, long the tenth of the members with the best forecasts and short the worst tenth."""

    schedule: Schedule = "monthly"
    fraction: float = 0.1
    years: int = 5
    penalty: float = 100.0

    def model(self) -> Model:
        return RidgeModel(years=self.years, penalty=self.penalty)
