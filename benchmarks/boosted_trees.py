"""Alpha158 beside Qlib and KunQuant, and the whole `boosted-trees` baseline beside Qlib's.

PAPERDESK_BENCH_QLIB names a Python that has pyqlib and KunQuant. `--only` picks parts, and `--only large`
measures one fold of 5,000 made-up stocks over 30 years.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
import pandas as pd

from benchmarks.peers.with_qlib import END, PENALTIES, SAMPLE, START, TEST
from benchmarks.timing import PAPERDESK, SHARED, Run, compile_package, print_table, run_process

QLIB_PYTHON = os.environ.get("PAPERDESK_BENCH_QLIB", sys.executable)
PARTS = ("features", "qlib-features", "kunquant", "baseline", "qlib-baseline")
ITSELF = [sys.executable, "-m", "benchmarks.boosted_trees"]


def store_prices(folder: Path) -> None:
    """The same ten years for each engine, in its own format."""
    import paperdesk

    bars = pd.read_parquet(SHARED / "us_daily.parquet").astype({"date": "M8[s]", "symbol": str})
    bars = bars[bars["date"].between(START, "2023-12-31")]
    paperdesk.import_data(bars, name="us", home=folder)
    wide = bars.pivot(index="date", columns="symbol").astype(float)
    factor = wide["adj_close"] / wide["close"]
    panels = {name: wide[name] * factor for name in ("open", "high", "low", "close")}
    panels |= {
        "volume": wide["volume"] / factor,
        "vwap": (panels["high"] + panels["low"] + panels["close"]) / 3,
    }
    np.savez(folder / "panels.npz", **{name: np.ascontiguousarray(p, "f4") for name, p in panels.items()})
    days, spells, root = wide.index.strftime("%Y-%m-%d"), [], folder / "qlib"
    for symbol in factor:
        first, last = np.flatnonzero(factor[symbol].notna())[[0, -1]]
        spells.append(f"{symbol}\t{days[first]}\t{days[last]}")
        (place := root / "features" / symbol.lower()).mkdir(parents=True)
        for name, panel in (panels | {"factor": factor}).items():
            values = np.append(first, panel[symbol].iloc[first : last + 1])
            values.astype("<f4").tofile(place / f"{name}.day.bin")
    for name, lines in {"calendars/day.txt": days, "instruments/all.txt": spells}.items():
        (root / name).parent.mkdir()
        (root / name).write_text("\n".join(lines))


def our_features(folder: Path) -> None:
    """Every day's inputs, as a model gets them."""
    from paperdesk.data.dataset import DataSet
    from paperdesk.features import FeatureSet, alpha158
    from paperdesk.market.market import Market
    from paperdesk.market.view import MarketView
    from paperdesk.workspace import Workspace

    market = Market(DataSet(Workspace(folder), "us").version(), trust_bars=True)
    features, column = FeatureSet(alpha158()), market.column_of[SAMPLE]
    views = [MarketView(market, row) for row in range(market.row(pd.Timestamp(END).date()) + 1)]
    features.panels(views[0])  # loads the panels and the compiled code
    started, used = perf_counter(), process_time()
    sample = np.array([features.today(view)[column].copy() for view in views])
    found = {"call seconds": perf_counter() - started, "call CPU-s": process_time() - used}
    np.savez(folder / "ours.npz", **dict(zip(features.names, sample.T, strict=True)))
    print(json.dumps(found | {"rows": sum(int(view.universe.sum()) for view in views)}))


def our_backtest(folder: Path, settings: dict[str, object], *options: str) -> tuple[Run, dict[str, object]]:
    words = [f"--set={name}={value}" for name, value in settings.items()]
    run = run_process(
        [*PAPERDESK, "backtest", "boosted-trees", "--data=us", "--name=trees", *words, *options], folder
    )
    (fit,) = (json.loads(file.read_text())["details"] for file in folder.glob("models/*/model.json"))
    return run, {"rows": fit["rows"], "trees grown": len(fit["validation_loss"])}


def measure(part: str, folder: Path) -> tuple[Run, dict[str, object]]:
    if part == "baseline":
        settings = {"years": 7, "validation": 2 / 7, "train_until": "2020-12-31", "long": 1, "short": 0}
        settings |= {"keep": "true", "l1": PENALTIES["lambda_l1"], "l2": PENALTIES["lambda_l2"]}
        return our_backtest(folder, settings, f"--start={TEST}", f"--end={END}", "--fill=next-close")
    if part == "features":
        run_process([*ITSELF, "--features", folder])  # fills the cache of compiled code
        run = run_process([*ITSELF, "--features", folder])
    elif part == "kunquant":
        run = run_process([QLIB_PYTHON, "-m", "benchmarks.peers.with_kunquant", folder])
    else:
        run = run_process(
            [QLIB_PYTHON, "-m", "benchmarks.peers.with_qlib", part.removeprefix("qlib-"), folder]
        )
    return run, json.loads(run.output.splitlines()[-1])


def compare_values(folder: Path) -> None:
    """Qlib stores float32 prices, and gives 0 or NaN by rules of its own where a range is empty."""
    ours, theirs = np.load(folder / "ours.npz"), np.load(folder / "sample.npz")
    shares = {name: np.isclose(ours[name], theirs[name], 1e-3, 1e-3)[61:].mean() for name in theirs}
    worst = min(shares, key=shares.__getitem__)
    print(f"\n{SAMPLE}'s values agree with Qlib's on {np.mean(list(shares.values())):.2%} of days;", end=" ")
    print(f"the least, {worst}, on {shares[worst]:.2%}.")
    if shares[worst] < 0.98:
        raise SystemExit("The features differ from Qlib's.")


def store_large(folder: Path) -> None:
    from paperdesk.data.dataset import DataSet
    from paperdesk.market.calendar import sessions
    from paperdesk.market.tables import About
    from paperdesk.workspace import Workspace

    days, rng = sessions("XNYS", 1994, 2023), np.random.default_rng(0)
    dataset = DataSet(Workspace(folder), "us")
    for first in range(0, 5000, 500):
        close = 50 * np.exp(rng.normal(0, 0.01, (500, len(days))).cumsum(1)).ravel()
        opens = close * rng.lognormal(0, 0.005, len(close))
        bars = {"symbol": np.repeat([f"S{n:04}" for n in range(first, first + 500)], len(days))}
        bars |= {"date": np.tile(days, 500), "open": opens, "close": close, "adj_close": close}
        bars |= {"high": np.maximum(opens, close) * 1.003, "low": np.minimum(opens, close) * 0.997}
        table = pd.DataFrame(bars | {"volume": rng.lognormal(14, 0.5, len(close)).round()})
        dataset.publish(dataset.stage(append={"bars": table}, about=About("adjusted")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*PARTS, "large"], default=PARTS)
    for step in (steps := {"features": our_features, "prices": store_prices, "large": store_large}):
        parser.add_argument(f"--{step}", type=Path, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    for step, call in steps.items():  # each in a process of its own, whose memory is not counted again
        if folder := getattr(asked, step):
            return call(folder)
    compile_package()
    runs = {}
    if parts := [part for part in asked.only if part != "large"]:
        with TemporaryDirectory() as name:
            run_process([*ITSELF, "--prices", folder := Path(name)])
            runs = {part: measure(part, folder) for part in parts}
            if {"features", "qlib-features"} <= runs.keys():
                compare_values(folder)
    if "large" in asked.only:
        with TemporaryDirectory() as name:
            run_process([*ITSELF, "--large", name])
            runs["large"] = our_backtest(Path(name), {}, "--start=2023-01-01")
    print_table(
        [
            {"whole process": part, "seconds": run.seconds, "CPU-s": run.cpu_seconds, "MB": run.megabytes}
            | found
            for part, (run, found) in runs.items()
        ]
    )
    for part in ("features", "baseline"):
        if {part, f"qlib-{part}"} <= runs.keys():
            ours, qlib = runs[part][0], runs[f"qlib-{part}"][0]
            print(
                f"{part}, against Qlib: {qlib.seconds / ours.seconds:.1f}x by the clock, "
                f"{qlib.cpu_seconds / ours.cpu_seconds:.1f}x in CPU, "
                f"{ours.megabytes / qlib.megabytes:.0%} of its memory"
            )
    return None


if __name__ == "__main__":
    main()
