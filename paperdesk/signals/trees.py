"""Gradient-boosted trees on Alpha158 and a data set's fields: the model of `boosted-trees`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from paperdesk.arrays import Array, Floats, Ints
from paperdesk.market.view import MarketView
from paperdesk.signals.cross_section import KEEPS_NAN, CrossSectionalModel, ValidatedModel
from paperdesk.signals.features import FeatureSet, alpha158, field
from paperdesk.signals.labels import rows_before_overlap
from paperdesk.signals.model import Fitted, TrainingRows

_L1, _L2, _PENALTY_ROWS = 205.7, 580.98, 500_000  # Qlib's penalties, for about so many rows
_ROWS_A_THREAD, _MOST_THREADS = 100_000, 8
_LAST_LINE = "end of trees\n"  # what follows it holds the number of threads


@dataclass(frozen=True, kw_only=True)
class TreesModel(ValidatedModel, CrossSectionalModel):
    """LightGBM's regression on each day's z-scores of the return. The defaults follow Qlib's baseline."""

    name = "boosted-trees"
    task = "regress"
    least_years = 1
    ties_allowed = True  # where there is little to learn, it stops after a tree or two
    threaded = True

    years: int = 5
    fields: tuple[str, ...] = ()
    validation: float = 0.2  # the share of the days, the latest, that only chooses the number of trees
    max_rows: int = 3_000_000
    trees: int = 1000
    patience: int = 50
    learning_rate: float = 0.2
    depth: int = 8
    leaves: int = 210
    feature_share: float = 0.8879
    l1: float | None = None
    l2: float | None = None

    @cached_property
    def features(self) -> FeatureSet:
        """A field's level drifts over the years and its rank does not, so the trees get both."""
        levels = {f"field:{name}": field(name) for name in self.fields}
        return FeatureSet(alpha158() | levels | {f"{name}:rank": x.rank() for name, x in levels.items()})

    def keeps_nan(self) -> bool:
        return True

    def labels(self, returns: Floats) -> Floats:
        if not np.ptp(returns):
            return np.full(len(returns), np.nan)
        scores: Floats = (returns - returns.mean()) / returns.std(ddof=1)
        return scores

    def _stride(self, view: MarketView, starts: Ints) -> int:
        if not len(starts):
            return 1
        bars = view.row + 1 - int(starts[0])
        rows = int(np.count_nonzero(view.members(bars) & ~np.isnan(view.array("close", bars))))
        return max(1, -(-rows // self.max_rows))

    def fit(self, rows: TrainingRows, seed: int, device: str) -> Fitted:
        import lightgbm

        inputs, labels, periods = (rows.arrays[name] for name in ("inputs", "labels", "periods"))
        held_out = len(periods) - self.validation_rows(periods)
        split = rows_before_overlap(periods, held_out, self.horizon)
        settings = self._lightgbm_settings(split, seed)
        training = lightgbm.Dataset(inputs[:split], labels[:split], params=settings)
        losses: dict[str, Any] = {}
        booster = lightgbm.train(
            settings,
            training,
            self.trees,
            valid_sets=[training, training.create_valid(inputs[held_out:], labels[held_out:])],
            valid_names=["train_loss", "validation_loss"],
            callbacks=[
                lightgbm.early_stopping(self.patience, verbose=False),
                lightgbm.record_evaluation(losses),
            ],
        )
        text = booster.model_to_string().partition(_LAST_LINE)[0] + _LAST_LINE
        gains = zip(self.features.names, booster.feature_importance("gain").tolist(), strict=True)
        details = {name: list(map(float, loss["l2"])) for name, loss in losses.items()}
        about = {"device": "cpu", KEEPS_NAN: True, "trees": booster.num_trees(), "rows": len(labels)}
        gained = {name: gain for name, gain in sorted(gains, key=lambda pair: -pair[1]) if gain}
        return Fitted({"trees": np.frombuffer(text.encode(), np.uint8)}, details | about | {"gain": gained})

    def _lightgbm_settings(self, rows: int, seed: int) -> dict[str, Any]:
        # L1 is a threshold on a sum of noisy labels, and L2 is added to a count of rows.
        size = rows / _PENALTY_ROWS
        return {
            "objective": "l2",
            "learning_rate": self.learning_rate,
            "max_depth": self.depth,
            "num_leaves": self.leaves,
            "feature_fraction": self.feature_share,
            "lambda_l1": _L1 * size**0.5 if self.l1 is None else self.l1,
            "lambda_l2": _L2 * size if self.l2 is None else self.l2,
            "bin_construct_sample_cnt": 50_000,  # 200 rows a bin are enough, and spare seconds
            "seed": seed % 2**31,
            "deterministic": True,  # with the next, the same trees on any number of threads
            "force_col_wise": True,
            "num_threads": max(1, min(rows // _ROWS_A_THREAD, _threads())),
            "verbosity": -1,
        }

    def scorer(self, fitted: Fitted) -> Callable[[Array], Floats]:
        import lightgbm

        booster = lightgbm.Booster(model_str=fitted.tensors["trees"].tobytes().decode())
        return lambda inputs: np.asarray(booster.predict(inputs, num_threads=1), float)


def _threads() -> int:
    """Joblib gives each worker process its share of the cores through OMP_NUM_THREADS."""
    import joblib

    allowed = os.environ.get("OMP_NUM_THREADS", "")
    return int(allowed) if allowed.isdigit() else min(_MOST_THREADS, int(joblib.cpu_count(True)))
