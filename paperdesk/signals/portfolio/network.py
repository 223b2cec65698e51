"""The multivariate LSTM, its optional risk heads, and their losses. Returns are in standard units."""

import numpy as np
import torch
from torch import Tensor, nn

from paperdesk.arrays import Floats
from paperdesk.signals.portfolio.moments import Moments
from paperdesk.signals.training import Batch

FACTORS = 3
_USUAL_SIZE = 0.7  # of a daily move, in deviations
_LEAST_NOISE = 0.05  # of an asset's variance, left to itself by the factors that training starts from


class JointNetwork(nn.Module):
    """From (days, windows, assets) to (windows, assets, outputs).

    The first output is the mean. Risk heads add the log volatility and loadings B, and the correlation
    is B B' + I scaled to a unit diagonal, which is valid whatever the weights.
    """

    def __init__(self, assets: int, hidden: int, layers: int, heads: bool, start: Moments | None = None):
        super().__init__()
        self.heads = heads
        self.shape = (assets, 2 + FACTORS if heads else 1)
        self.lstm = nn.LSTM(2 * assets if heads else assets, hidden, layers)
        self.head = nn.Linear(hidden, assets * self.shape[1])
        if start:
            # A random head's noise would outweigh so faint a signal, so it starts as the best constant.
            volatility = np.where(start.volatility > 0, start.volatility, 1)
            constant = np.column_stack([start.mean, np.log(volatility), _loadings(start)])
            nn.init.zeros_(self.head.weight)
            self.head.bias.data.copy_(torch.tensor(constant[:, : self.shape[1]].ravel()))

    def forward(self, windows: Tensor) -> Tensor:
        if self.heads:  # a few thousand days are too few to learn the size of a move from its signed value
            windows = torch.cat([windows, windows.abs() - _USUAL_SIZE], dim=2)
        outputs: Tensor = self.head(self.lstm(windows)[0][-1])
        return outputs.view(-1, *self.shape)


def squared_error(network: nn.Module, batch: Batch, window: int) -> Tensor:
    """The paper's loss, over the assets that have a return. "scale" undoes their different units."""
    errors = (batch["label"] - _outputs(network, batch, window)[..., 0]) * batch["scale"]
    return (errors**2 * batch["weight"]).sum() / batch["weight"].sum()


def gaussian_loss(network: nn.Module, batch: Batch, window: int) -> Tensor:
    """Minus the log likelihood, less its constant, for each return. An asset without one is marginalised."""
    outputs, present = _outputs(network, batch, window), batch["weight"]
    log_volatility, loadings = outputs[..., 1], outputs[..., 2:] * present[..., None]
    log_specific = (log_volatility - 0.5 * torch.log1p((loadings**2).sum(-1))) * present
    errors = (batch["label"] - outputs[..., 0]) * torch.exp(-log_specific) * present
    # By Woodbury's identity, only a matrix of factors by factors is decomposed.
    root = torch.linalg.cholesky_ex(loadings.mT @ loadings + torch.eye(FACTORS, device=errors.device))[0]
    common = torch.linalg.solve_triangular(root, loadings.mT @ errors[..., None], upper=False)
    half_log_determinant = log_specific.sum() + root.diagonal(dim1=1, dim2=2).log().sum()
    loss: Tensor = (0.5 * ((errors**2).sum() - (common**2).sum()) + half_log_determinant) / present.sum()
    return loss


def _outputs(network: nn.Module, batch: Batch, window: int) -> Tensor:
    days = batch["day"] + torch.arange(-window, 0, device=batch["day"].device)[:, None]
    outputs: Tensor = network(batch["inputs"][days])
    return outputs


def _loadings(start: Moments) -> Floats:
    """Probabilistic principal components of the correlation."""
    values, vectors = np.linalg.eigh(start.correlation)
    count = min(FACTORS, len(values) - 1)
    rest = len(values) - count
    noise = max(values[:rest].mean(), _LEAST_NOISE)
    loadings = vectors[:, rest:] * np.sqrt(np.maximum(values[rest:] / noise - 1, 0))
    return np.pad(loadings, ((0, 0), (0, FACTORS - count)))
