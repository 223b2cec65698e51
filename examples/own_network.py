"""Your own torch.nn.Module, trained by the same loop as the built-in networks.

paperdesk backtest examples/own_network.py:WeeklyPatterns --data us --name patterns --start 2020-01-01
"""

import numpy as np
from torch import Tensor, nn

from paperdesk import MarketView, Model, ModelRanking, NetworkModel, Training


class Network(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, 16), nn.Tanh(), nn.Linear(16, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        log_odds: Tensor = self.layers(inputs)  # of beating tomorrow's median
        return log_odds


class LastWeek(NetworkModel):
    def features(self, view: MarketView) -> np.ndarray:
        return view.array("returns", 5).T  # a row a symbol; one with a NaN is left out

    def network(self, shape: tuple[int, ...]) -> nn.Module:
        return Network(*shape)


class WeeklyPatterns(ModelRanking):
    """Each day, long the ten best scores and short the ten worst."""

    years: int = 2

    def model(self) -> Model:
        return LastWeek(years=self.years, training=Training(epochs=20, patience=3))
