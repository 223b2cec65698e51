"""A long-only portfolio of a few assets, from one LSTM's forecast of their returns and risk."""

from dataclasses import replace
from datetime import date
from typing import Any, Literal

import numpy as np

from paperdesk.arrays import Floats, Ints, total
from paperdesk.market.market import Market
from paperdesk.market.view import MarketView
from paperdesk.signals.portfolio.model import HistoricalModel, JointModel, MomentsModel, check_width
from paperdesk.signals.portfolio.moments import Moments, from_forecast, log_returns, shrunk
from paperdesk.strategies.allocators import max_sharpe, optimiser_class, skfolio_weights
from paperdesk.strategies.base import Context, Strategy, Targets
from paperdesk.strategies.settings import (
    LearningRate,
    Patience,
    RefitPace,
    Symbols,
    check_daily,
    check_symbols,
    setting,
    unused,
)


class NeuralPortfolio(Strategy):
    """The highest Sharpe ratio for tomorrow, fully invested. Refitted each January."""

    symbols: Symbols = setting((), "the assets, separated by commas, instead of the members")
    learner: Literal["lstm", "historical"] = setting(
        "lstm", "historical is the baseline: the training years' mean and covariance"
    )
    risk: Literal["forecasts", "heads", "shrunk"] = setting(
        "forecasts", "the forecasts' correlation, the network's own heads, or shrunk history"
    )
    allocator: str = setting(
        "max-sharpe", "or min-variance, risk-parity, hierarchical, or a skfolio optimiser's class"
    )
    years: int = setting(JointModel.years, "the most that a fit learns from", ge=2, le=100)
    train_until: date | None = setting(None, "fit once, up to this day, instead of each January")
    refit: RefitPace = None
    window: int = setting(JointModel.window, "days of input, and of rolling risk", ge=5, le=250)
    history: int = setting(252, "days of returns for shrunk risk and for skfolio", ge=20, le=5000)
    hidden: int = setting(JointModel.hidden, "units in each layer", ge=1, le=1024)
    layers: int = setting(JointModel.layers, "LSTM layers", ge=1, le=10)
    learning_rate: LearningRate = JointModel.learning_rate
    epochs: int = setting(JointModel.epochs, "at most", ge=1, le=10_000)
    patience: Patience = JointModel.patience

    def model_post_init(self, context: Any) -> None:
        if self.learner == "historical" and self.risk == "heads":
            raise ValueError("risk=heads needs the network, so leave out learner=historical")
        if self.history < self.window:
            raise ValueError("history must be at least as long as window")

    def model(self) -> MomentsModel:
        kind = JointModel if self.learner == "lstm" else HistoricalModel
        settings = self.model_dump(include=kind.__dataclass_fields__.keys() - {"refit"})
        settings["symbols"] = tuple(sorted(self.symbols))
        return JointModel(**settings, heads=True) if self.risk == "heads" else kind(**settings)

    def unused_settings(self, market: Market) -> dict[str, str]:
        found = unused("with train_until, which fits once", "refit") if self.train_until else {}
        if self.learner == "historical":
            found |= unused(
                "with learner=historical", "hidden", "layers", "learning_rate", "epochs", "patience"
            )
        if self.risk != "shrunk" and self.allocator == "max-sharpe":
            found |= unused(f"with risk={self.risk} and allocator=max-sharpe", "history")
        return found

    def _only_symbols(self) -> tuple[str, ...]:
        return self.symbols

    def _check_data(self, market: Market) -> None:
        check_daily("neural-portfolio", market)
        check_symbols(self.symbols, market)
        check_width(len(self.symbols) or int((market.members & ~np.isnan(market.close)).sum(1).max()))
        if self.allocator != "max-sharpe":
            optimiser_class(self.allocator)

    def decide(self, view: MarketView, account: Context) -> Targets | None:
        assert account.forecast is not None
        columns, moments = from_forecast(view, account.forecast)
        if not len(columns):
            return None
        weights = self._weights(view, columns, moments)
        closes, held = view.array("close", 1)[0], account.shares != 0
        halted = held & np.isnan(closes)
        if halted.any():
            # A halted holding cannot be sold, so only the rest of the equity is shared out.
            free = account.cash + total((account.shares * closes)[held & ~halted])
            weights *= max(free, 0) / account.equity
        chosen = weights > 0
        return Targets(columns[chosen], weights[chosen], np.flatnonzero(halted) if halted.any() else None)

    def _weights(self, view: MarketView, columns: Ints, moments: Moments) -> Floats:
        past_returns = view.array("returns", self.history)[:, columns]
        if self.risk == "shrunk":
            moments = replace(shrunk(log_returns(past_returns)), mean=moments.mean)
        if self.allocator == "max-sharpe":
            return max_sharpe(moments)
        return skfolio_weights(self.allocator, moments, np.nan_to_num(past_returns))
