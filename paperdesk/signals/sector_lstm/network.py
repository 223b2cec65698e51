"""The sector LSTM's architecture and loss."""

from math import ceil

import torch
from torch import Tensor, nn
from torch.nn import functional

from paperdesk.signals.training import Batch

_STOCKS_AT_ONCE = 512  # in a forecast; the states of thousands would not fit the processor's cache


class SectorNetwork(nn.Module):
    """An LSTM whose last hidden state is joined by a sector embedding before the linear layer."""

    replayable = True

    def __init__(self, inputs: int, hidden: int, layers: int, sectors: int, embedding: int, dropout: float):
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, layers, dropout=dropout if layers > 1 else 0.0)
        self.dropout = nn.Dropout(dropout)
        self.embedding = nn.Embedding(sectors + 1, embedding, padding_idx=0)  # row 0, no sector, stays zero
        self.embedding.requires_grad_(embedding > 0)
        self.head = nn.Linear(hidden + embedding, 2)
        # Torch's usual start shrinks the input at each layer, and its random head outweighs a faint signal.
        # So each layer starts with a gain near 1, and the first forecast is an even chance.
        for layer, (from_input, _, *biases) in enumerate(self.lstm.all_weights):
            nn.init.normal_(from_input, std=(2.0 if layer else 0.5) / from_input.shape[1] ** 0.5)
            for bias in biases:
                nn.init.zeros_(bias)
        for start_at_zero in (self.embedding.weight, self.head.weight[:, :hidden], self.head.bias):
            nn.init.zeros_(start_at_zero)

    def forward(self, inputs: Tensor, sectors: Tensor, last: int = 1) -> Tensor:
        """From (days, stocks, inputs) to the log odds of beating the median, for the last few days."""
        states = self.dropout(self._states(inputs, last))
        # The head is linear, so the two logits' difference splits into a temporal and a sector term.
        weights, hidden = self.head.weight[1] - self.head.weight[0], self.lstm.hidden_size
        sector_terms = (self.head.bias[1] - self.head.bias[0]).expand(len(sectors))
        if self.embedding.embedding_dim:  # not every device's kernels take an empty table
            sector_terms = self.embedding(sectors) @ weights[hidden:] + sector_terms
        odds: Tensor = states @ weights[:hidden] + sector_terms
        return odds

    def _states(self, inputs: Tensor, last: int) -> Tensor:
        if self.training or not inputs.is_cpu:
            states: Tensor = self.lstm(inputs)[0][-last:]
            return states
        parts = inputs.tensor_split(ceil(inputs.shape[1] / _STOCKS_AT_ONCE), 1)
        # Placed as in the whole output, since an address's alignment can change the head's last bit.
        states = inputs.new_empty((*inputs.shape[:2], self.lstm.hidden_size))[-last:]
        return states.copy_(torch.cat([self.lstm(part)[0][-last:].clone() for part in parts], 1))


def stretch_loss(network: nn.Module, batch: Batch, lags: int, smoothing: float) -> Tensor:
    """Cross-entropy at each labelled step of a stretch, whose inputs are gathered from the shared panel."""
    stocks, labelled = batch["stock"], batch["label"].shape[1]
    days = batch["first_day"] + torch.arange(lags - 1 + labelled, device=stocks.device)[:, None]
    inputs = batch["returns"][days, stocks][..., None]
    if batch["covariates"].shape[1]:
        inputs = torch.cat([inputs, batch["covariates"][days]], dim=2)
    odds = network(inputs, batch["sectors"][stocks], labelled).T
    targets = batch["label"] * (1 - smoothing) + smoothing / 2
    summed = functional.binary_cross_entropy_with_logits(odds, targets, batch["weight"], reduction="sum")
    return summed / batch["weight"].sum()
