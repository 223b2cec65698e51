"""An epoch of a plain PyTorch loop on random inputs of a model's shape: no features, forecasts or replay."""

import torch
from torch import Tensor, nn

_TRAINED_ON = 0.8 * 0.8  # about four stocks in five are listed, and a fifth of the rows validate


class _Recurrent(nn.Module):
    def __init__(self, inputs: int, hidden: int, layers: int) -> None:
        super().__init__()
        self.lstm, self.head = nn.LSTM(inputs, hidden, layers, batch_first=True), nn.Linear(hidden, 1)

    def forward(self, windows: Tensor) -> Tensor:
        scores: Tensor = self.head(self.lstm(windows)[0][:, -1])
        return scores


def _epoch(network: nn.Module, rows: float, shape: tuple[int, ...], batch_size: int) -> None:
    torch.set_num_threads(1)  # as each of our folds has
    inputs, labels = torch.randn(batch_size, *shape), torch.randn(batch_size, 1)
    optimiser = torch.optim.AdamW(network.parameters())
    for _ in range(round(rows * _TRAINED_ON / batch_size)):
        optimiser.zero_grad()
        nn.functional.mse_loss(network(inputs), labels).backward()
        optimiser.step()


def sector_lstm(stocks: int, years: int) -> None:
    _epoch(_Recurrent(1, 25, 3), stocks * years * 252, (60, 1), 512)


def takeuchi(stocks: int, years: int) -> None:
    layers = [nn.Linear(33, 40), nn.ReLU(), nn.Linear(40, 4), nn.ReLU(), nn.Linear(4, 50), nn.ReLU()]
    _epoch(nn.Sequential(*layers, nn.Linear(50, 1)), stocks * years * 12, (33,), 512)


def deep_pricing(stocks: int, years: int) -> None:
    _epoch(_Recurrent(16, 16, 1), stocks * years * 12, (12, 16), 1024)
