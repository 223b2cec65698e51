"""The sector LSTM as it would usually be written in PyTorch: the baseline of the training benchmarks."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from paperdesk.arrays import Floats, Ints, Texts
from paperdesk.signals.model import TrainingRows
from paperdesk.signals.sector_lstm.model import LAGS

if TYPE_CHECKING:
    from paperdesk.market.view import MarketView

BATCH = 512


class PlainNetwork(nn.Module):
    def __init__(self, sectors: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(1, 25, 3, batch_first=True, dropout=0.1)
        self.embedding = nn.Embedding(sectors + 1, 2, padding_idx=0)
        self.head = nn.Linear(27, 2)

    def forward(self, windows: Tensor, sectors: Tensor) -> Tensor:
        last = self.lstm(windows[..., None])[0][:, -1]
        return self.head(torch.cat([last, self.embedding(sectors)], dim=1))


class PlainLoop:
    """One label a window, on the same rows and split as ours. It shares no training code with Paperdesk."""

    def __init__(self, rows: TrainingRows, device: str = "cpu") -> None:
        self.device = device
        returns, labels = rows.arrays["returns"], rows.arrays["labels"]
        days, stocks = np.nonzero(~np.isnan(labels))
        self.split = int((days < round(0.8 * len(labels))).sum())
        trained_on = returns[days + LAGS - 1, stocks][: self.split]
        self.mean, self.deviation = trained_on.mean(), trained_on.std()
        self.names = pd.Index(sorted(set(rows.arrays["sectors"]) - {""}))
        self.windows = self.scaled(returns).unfold(0, LAGS, 1)[days, stocks]
        self.sectors = self.codes(rows.arrays["sectors"])[stocks]
        self.labels = torch.tensor(labels[days, stocks], device=device).long()
        self.network = PlainNetwork(len(self.names)).to(device)
        self.optimiser = torch.optim.AdamW(self.network.parameters(), 1e-3, weight_decay=1e-4)

    def scaled(self, returns: Floats) -> Tensor:
        scaled = np.nan_to_num((returns - self.mean) / self.deviation)
        return torch.tensor(scaled, dtype=torch.float32, device=self.device)

    def codes(self, sectors: Texts) -> Tensor:
        return torch.tensor(self.names.get_indexer(sectors) + 1, device=self.device)

    def loss(self, chosen: Tensor) -> Tensor:
        logits = self.network(self.windows[chosen], self.sectors[chosen])
        return nn.functional.cross_entropy(logits, self.labels[chosen], label_smoothing=0.1)

    def learn(self, most_labels: int | None = None) -> None:
        self.network.train()
        for chosen in torch.randperm(self.split)[:most_labels].to(self.device).split(BATCH):
            self.optimiser.zero_grad()
            self.loss(chosen).backward()
            nn.utils.clip_grad_norm_(self.network.parameters(), 2.0)
            self.optimiser.step()

    def fit(self, epochs: int, report: Callable[[str], object] = print) -> None:
        tried = []
        for number in range(1, epochs + 1):
            self.learn()
            self.network.eval()
            with torch.no_grad():
                held_out = torch.arange(self.split, len(self.labels), device=self.device).split(BATCH)
                loss = float(sum(self.loss(chosen) * len(chosen) for chosen in held_out))
            tried.append((loss, copy.deepcopy(self.network.state_dict())))
            report(f"  epoch {number} of {epochs}: validation loss {loss:.4f}")
        self.network.load_state_dict(min(tried, key=lambda epoch: epoch[0])[1])

    @torch.no_grad()
    def forecast(self, view: MarketView, stocks: Ints) -> Floats:
        sectors = self.codes(view.sectors[stocks])
        logits = self.network(self.scaled(view.array("returns", LAGS)[:, stocks].T), sectors)
        return (logits[:, 1] - logits[:, 0]).cpu().numpy()
