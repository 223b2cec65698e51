"""Qlib's Alpha158, and its LightGBM baseline with a top-50 backtest: `features|baseline FOLDER`."""

import json
import os
import sys
from pathlib import Path

import numpy as np

START, VALIDATION, TEST, END = "2014-01-01", "2019-01-01", "2021-01-01", "2023-12-28"
TREES = {"learning_rate": 0.2, "max_depth": 8, "num_leaves": 210, "colsample_bytree": 0.8879}
PENALTIES = {"lambda_l1": 205.7, "lambda_l2": 580.98}
SAMPLE = "AAPL"  # whose features are compared


def features(folder: Path) -> dict[str, object]:
    from qlib.contrib.data.handler import Alpha158
    from qlib.data import D

    expressions, names = Alpha158.get_feature_config(None)
    table = D.features(D.instruments("all"), expressions, START, END).set_axis(names, axis=1)
    np.savez(folder / "sample.npz", **{name: table.loc[SAMPLE][name].to_numpy() for name in names})
    return {"rows": len(table)}


def baseline(folder: Path) -> dict[str, object]:
    import pandas as pd
    from qlib.backtest import backtest
    from qlib.contrib.data.handler import Alpha158
    from qlib.contrib.model.gbdt import LGBModel
    from qlib.contrib.strategy import TopkDropoutStrategy
    from qlib.data.dataset import DatasetH
    from qlib.workflow import R

    R.log_metrics = lambda **_: None  # spares it an MLflow run
    segments = {"train": (START, "2018-12-31"), "valid": (VALIDATION, "2020-12-31"), "test": (TEST, END)}
    dataset = DatasetH(Alpha158("all", START, END), segments)
    model, losses = LGBModel(**TREES, **PENALTIES, num_threads=os.cpu_count()), {}
    model.fit(dataset, evals_result=losses, verbose_eval=0)
    costs = {"open_cost": 0.0002, "close_cost": 0.0002, "min_cost": 0}
    backtest(
        TEST,
        END,
        TopkDropoutStrategy(signal=model.predict(dataset), topk=50, n_drop=50),
        {
            "class": "SimulatorExecutor",
            "module_path": "qlib.backtest.executor",
            "kwargs": {"time_per_step": "day", "generate_portfolio_metrics": True},
        },
        benchmark=pd.Series(0.0, pd.date_range(TEST, END)),
        exchange_kwargs={"deal_price": "close", "limit_threshold": None, "trade_unit": None, **costs},
    )
    learnt = dataset.handler._learn.loc[:"2020-12-31"]
    return {"rows": len(learnt), "trees grown": len(losses["valid"]["l2"])}


if __name__ == "__main__":
    import qlib

    task, place = sys.argv[1], Path(sys.argv[2])
    qlib.init(provider_uri=str(place / "qlib"), region="us", kernels=os.cpu_count())
    found = {"features": features, "baseline": baseline}[task](place)
    print(json.dumps(found))
