"""Squared error on inputs that are formed a batch at a time, and never stored."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from paperdesk.arrays import Array
from paperdesk.signals.model import Fitted
from paperdesk.signals.training import Batch

_Values = TypeVar("_Values", Array, Tensor)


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
        own = examples["month"] == month
        inputs = products(panel[examples["stock"][own], month].astype(float), factors[month])
        inputs = np.column_stack([inputs, np.ones(len(inputs))])
        gram += inputs.T @ inputs
        moments += inputs.T @ examples["label"][own]
    weights = np.linalg.lstsq(gram, moments, rcond=1e-10)[0].astype(np.float32)
    return Fitted({"1.weight": weights[None, :-1], "1.bias": weights[-1:]}, {"device": "cpu"})
