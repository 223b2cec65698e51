"""The ten architectures, each from (stocks, months, inputs) to one number a stock, and their loss."""

from collections.abc import Callable, Mapping
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from paperdesk.arrays import Array
from paperdesk.signals.model import Fitted
from paperdesk.signals.training import Batch

_HEADS = 2
_KERNEL = 3
_CELLS = {"rnn": nn.RNN, "rnn-attention": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}
_Values = TypeVar("_Values", Array, Tensor)


class Skip(nn.Sequential):
    """Adds its input to its output."""

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = inputs + super().forward(inputs)  # type: ignore[no-untyped-call]
        return outputs


class Convolution(nn.Conv2d):
    """Over months. As an image one pixel high, the inputs are channels-last already, and are not copied."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, (1, _KERNEL), padding=(0, _KERNEL // 2))

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)


class Pooling(nn.Module):
    """The mean of each pair of months; an odd first month counts twice."""

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.shape[1] % 2:
            inputs = torch.cat([inputs[:, :1], inputs], 1)
        earlier, later = inputs.unflatten(1, (-1, 2)).unbind(2)  # type: ignore[no-untyped-call]
        mean: Tensor = (earlier + later) / 2
        return mean


class Recurrent(nn.Module):
    """The last state, or with attention a weighted mean of all states added to it."""

    def __init__(self, cell: Callable[[int, int], nn.Module], hidden: int, attention: bool) -> None:
        super().__init__()
        self.cell = cell(hidden, hidden)
        self.query = nn.Linear(hidden, hidden) if attention else None

    def forward(self, inputs: Tensor) -> Tensor:
        states: Tensor = self.cell(inputs.transpose(0, 1).contiguous())[0]
        last = states[-1]
        if self.query is None:
            return last
        weights = (states * self.query(last)).sum(2, keepdim=True).softmax(0)
        attended: Tensor = last + (weights * states).sum(0)
        return attended


class LastMonthEncoder(nn.Module):
    """A pre-norm Transformer encoder layer, computed for the last month alone, since only that is read."""

    def __init__(self, months: int, hidden: int) -> None:
        super().__init__()
        self.position = nn.Parameter(0.02 * torch.randn(months, hidden))
        self.norm = nn.LayerNorm(hidden)
        self.query, self.key, self.value, self.mix = (nn.Linear(hidden, hidden) for _ in range(4))
        self.feed_forward = Skip(
            nn.LayerNorm(hidden), nn.Linear(hidden, 2 * hidden), nn.ReLU(), nn.Linear(2 * hidden, hidden)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        placed = inputs + self.position
        normed = self.norm(placed)
        query, keys, values = (
            projected.unflatten(2, (_HEADS, -1))
            for projected in (self.query(normed[:, -1:]), self.key(normed), self.value(normed))
        )
        weights = ((query * keys).sum(3, keepdim=True) / keys.shape[3] ** 0.5).softmax(1)
        state: Tensor = self.feed_forward(placed[:, -1] + self.mix((weights * values).sum(1).flatten(1)))
        return state


def _head(width: int, dropout: float) -> list[nn.Module]:
    linear = nn.Linear(width, 1)
    # At the usual scale the first forecasts are noise ten times the signal, which takes epochs to unlearn.
    nn.init.normal_(linear.weight, std=0.02 / width**0.5)
    nn.init.zeros_(linear.bias)
    return [nn.Dropout(dropout), linear]


def _dense(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU()]


def build_network(learner: str, months: int, inputs: int, hidden: int, dropout: float) -> nn.Module:
    residual = learner.startswith("residual")
    block = Skip if residual else nn.Sequential
    if learner == "ols":
        return nn.Sequential(nn.Flatten(), nn.Linear(months * inputs, 1))
    if learner.endswith("mlp"):
        width = 2 * hidden
        blocks = [block(*_dense(width, width)) for _ in range(4 if residual else 2)]
        return nn.Sequential(nn.Flatten(), *_dense(months * inputs, width), *blocks, *_head(width, dropout))
    if learner.endswith("cnn"):
        layers: list[nn.Module] = [nn.Linear(inputs, hidden)]
        for _ in range(2):
            layers += [
                *(block(Convolution(hidden), nn.ReLU()) for _ in range(2 if residual else 1)),
                Pooling(),
            ]
            months = (months + 1) // 2
        width = months * hidden
        return nn.Sequential(*layers, nn.Flatten(), nn.BatchNorm1d(width), *_head(width, dropout))
    reader = (
        LastMonthEncoder(months, hidden)
        if learner == "transformer"
        else Recurrent(_CELLS[learner], hidden, learner == "rnn-attention")
    )
    # Each month's inputs are first reduced to `hidden`, so that the gates need not each read hundreds.
    return nn.Sequential(nn.Linear(inputs, hidden), reader, nn.LayerNorm(hidden), *_head(hidden, dropout))


def products(characteristics: _Values, factors: _Values) -> _Values:
    """Along the last axis, every characteristic times each factor in turn."""
    return (factors[..., None] * characteristics[..., None, :]).reshape(*characteristics.shape[:-1], -1)


def window_loss(network: nn.Module, batch: Batch, history: int) -> Tensor:
    windows = batch["panel"].unfold(1, history, 1).mT  # a view: stocks, first months, months, characteristics
    factors = batch["factors"].unfold(0, history, 1).mT
    outputs = network(products(windows[batch["stock"], batch["month"]], factors[batch["month"]]))
    return functional.mse_loss(outputs.reshape(-1), batch["label"])


def least_squares(panel: Array, factors: Array, examples: Mapping[str, Array]) -> Fitted:
    """Exact OLS with an intercept, from the normal equations. Collinear inputs share their weight."""
    size = panel.shape[2] * factors.shape[1] + 1
    gram, moments = np.zeros((size, size)), np.zeros(size)
    for month in np.unique(examples["month"]):
        chosen = examples["month"] == month
        inputs = products(panel[examples["stock"][chosen], month].astype(float), factors[month])
        inputs = np.column_stack([inputs, np.ones(len(inputs))])
        gram += inputs.T @ inputs
        moments += inputs.T @ examples["label"][chosen]
    weights = np.linalg.lstsq(gram, moments, rcond=1e-10)[0].astype(np.float32)
    return Fitted({"1.weight": weights[None, :-1], "1.bias": weights[-1:]}, {"device": "cpu"})
