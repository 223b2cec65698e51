"""Sector-LSTM training on a GPU, beside a plain PyTorch loop on the same device.

    python -m benchmarks.cuda_training [--device cuda|mps|cpu]

It runs from a checkout with only torch, numpy, pandas, scipy, scikit-learn and joblib installed. The market
is made up, with a planted signal: three years to learn from, and a fourth to test on. On a CPU the plain
loop takes about a minute an epoch at 500 stocks, so lower --stocks or --plain-epochs there.
"""

import argparse
import gc
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
import torch

from benchmarks.plain_lstm import BATCH, PlainLoop
from benchmarks.timing import print_table
from paperdesk.arrays import Bools, Days, Floats, Ints, Texts
from paperdesk.errors import InputError
from paperdesk.signals.devices import resolve_device
from paperdesk.signals.model import TrainingRows
from paperdesk.signals.sector_lstm.model import SectorModel

_TEST_DAYS = 250
_SECTORS = 11
_REVERSAL = 0.15 * 0.6 ** np.arange(5)  # the share of each of the last days' returns that is undone

Score = Callable[[Any], Floats]  # of a day's view

say = partial(print, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class MadeUpView:
    """As much of a MarketView as the sector LSTM reads. A real one needs pyarrow."""

    dates: Days
    returns: Floats
    sectors: Texts

    @property
    def row(self) -> int:
        return len(self.dates) - 1

    @property
    def width(self) -> int:
        return len(self.sectors)

    @property
    def date(self) -> date:
        return self.dates[-1].item()

    @property
    def securities(self) -> Ints:
        return np.arange(self.width)

    @property
    def universe(self) -> Bools:
        return np.ones(self.width, bool)

    def members(self, bars: int) -> Bools:
        return np.ones((bars, self.width), bool)

    def array(self, field: str, bars: int) -> Floats:
        return {"returns": self.returns}[field][-bars:]

    def up_to(self, row: int) -> "MadeUpView":
        return replace(self, dates=self.dates[: row + 1], returns=self.returns[: row + 1])


def planted_market(stocks: int, seed: int) -> tuple[MadeUpView, Floats]:
    """With each return's true expectation: a reversal of the last week, and a drift for each sector."""
    random, dates = np.random.default_rng(seed), pd.bdate_range("2016-09-01", "2020-12-15")
    sectors = np.arange(stocks) % _SECTORS
    expected = np.tile(random.normal(0, 5e-4, _SECTORS)[sectors], (len(dates), 1))
    returns = random.normal(0, 0.015, expected.shape)
    for day in range(len(_REVERSAL), len(dates)):
        expected[day] -= _REVERSAL[::-1] @ returns[day - len(_REVERSAL) : day]
        returns[day] += expected[day]
    return MadeUpView(dates.to_numpy("M8[D]"), returns, sectors.astype(str).astype(object)), expected


def plain(rows: TrainingRows, device: str, epochs: int, seed: int) -> tuple[int, Score]:
    torch.manual_seed(seed)
    loop = PlainLoop(rows, device)
    loop.fit(epochs, say)
    return epochs * loop.split, lambda view: loop.forecast(view, view.securities)


def ours(rows: TrainingRows, device: str, epochs: int, seed: int) -> tuple[int, Score]:
    model = SectorModel(epochs=epochs)
    fitted = model.fit(rows, seed, device)
    labels = len(fitted.details["train_loss"]) * fitted.details["training_labels"]
    return labels, model.forecaster(fitted)


def measure(fit: Callable[[], tuple[int, Score]], device: str) -> tuple[dict[str, float], Score]:
    """Of a whole fit: the copy to the device, and every epoch with its validation."""
    finish = torch.get_device_module(device).synchronize
    gc.collect()  # the last fit's tensors
    finish()
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    started = perf_counter()
    labels, score = fit()
    finish()
    seconds = perf_counter() - started
    peak = torch.cuda.max_memory_allocated() / 2**20 if device == "cuda" else np.nan
    return {"seconds": seconds, "labels_a_second": labels / seconds, "peak_device_mb": peak}, score


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cuda", "mps", "cpu"], default="cuda")
    parser.add_argument("--stocks", type=int, default=500)
    parser.add_argument("--epochs", type=int, default=SectorModel.epochs, help="Paperdesk's, at most")
    parser.add_argument("--plain-epochs", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.stocks < 2 or min(given.epochs, given.plain_epochs) < 1 or given.seed < 0:
        parser.error("Give at least 2 stocks and 1 epoch, and a seed of 0 or more.")
    try:
        device = resolve_device(given.device)
    except InputError:
        parser.exit(2, f"PyTorch {torch.__version__} finds no {given.device} device. Use --device cpu.\n")

    hardware = torch.cuda.get_device_name() if device == "cuda" else device
    print(f"PyTorch {torch.__version__} on {hardware}; {given.stocks} stocks", flush=True)
    market, expected = planted_market(given.stocks, given.seed)
    cutoff = market.row - _TEST_DAYS
    rows = SectorModel().training_rows(market.up_to(cutoff))

    def correlation(score: Score) -> str:
        scores = pd.DataFrame([score(market.up_to(row)) for row in range(cutoff, market.row)]).rank(axis=1)
        realised = pd.DataFrame(market.returns[cutoff + 1 :]).rank(axis=1)
        return f"{scores.corrwith(realised, axis=1).mean():.4f}"

    def result(name: str, fit: Callable[..., Any], place: str, epochs: int) -> dict[str, Any]:
        say(f"Training on {place}: {name}, at most {epochs} epochs")
        figures, score = measure(partial(fit, rows, place, epochs, given.seed), place)
        say(f"  {figures['seconds']:.1f} s, {figures['labels_a_second']:,.0f} labels a second. Forecasting")
        return {"training": name, "device": place, **figures, "rank_correlation": correlation(score)}

    say("Warming up")  # which opens the device and loads its kernels
    PlainLoop(rows, device).learn(5 * BATCH)
    ours(rows, device, 1, given.seed)

    table = [result("plain loop", plain, device, given.plain_epochs)]
    table += [result("Paperdesk", ours, place, given.epochs) for place in dict.fromkeys([device, "cpu"])]
    for row in table:
        row["ratio"] = row["labels_a_second"] / table[0]["labels_a_second"]
    print_table(table)
    print(f"The planted signal's own rank correlation is {correlation(lambda view: expected[view.row + 1])}.")


if __name__ == "__main__":
    main()
