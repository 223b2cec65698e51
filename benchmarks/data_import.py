"""`data import` beside a bare pyarrow read of the same files, each as a whole process."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.timing import PAPERDESK, SHARED, print_table, run_process

READ_PARQUET = "import sys, pyarrow.parquet as pq; print(len(pq.ParquetFile(sys.argv[1]).read()))"
READ_FOLDER = (
    "import sys, pathlib, pyarrow.csv as csv;"
    "print(sum(map(len, [csv.read_csv(path) for path in pathlib.Path(sys.argv[1]).iterdir()])))"
)
REPEATS = 3


def write_folder(folder: Path, symbols: int) -> Path:
    """Twenty years of daily bars for each symbol, laid out as Yahoo's downloads are."""
    folder.mkdir()
    random = np.random.default_rng(0)
    dates = pd.bdate_range("2004-01-01", periods=20 * 252).to_numpy().astype("M8[D]")
    for number in range(symbols):
        close = 50 * np.exp(random.normal(0, 0.015, len(dates)).cumsum())
        shares = {"Open": 0.998, "High": 1.01, "Low": 0.99, "Close": 1, "Adj Close": 0.9}
        prices = {name: (close * share).round(6) for name, share in shares.items()}
        bars = pa.table({"Date": dates, **prices, "Volume": random.integers(10**5, 10**7, len(dates))})
        pyarrow.csv.write_csv(bars, folder / f"S{number:03}.csv")
    return folder


def compare(label: str, path: Path, bare_read: str, scratch: Path) -> dict[str, object]:
    command = [*PAPERDESK, "data", "import", path, "--name", "bench", "--format", "csv"]
    ours = min(
        (run_process(command, Path(mkdtemp(dir=scratch))) for _ in range(REPEATS)),
        key=lambda run: run.seconds,
    )
    bare = min(
        (run_process([sys.executable, "-c", bare_read, path]) for _ in range(REPEATS)),
        key=lambda run: run.seconds,
    )
    rows = int(ours.output.split(",")[-2])
    assert rows == int(bare.output), "the import lost rows"
    return {
        "input": label,
        "rows": rows,
        "import_s": ours.seconds,
        "import_mb": ours.megabytes,
        "pyarrow_s": bare.seconds,
        "ratio": ours.seconds / bare.seconds,
    }


def main() -> None:
    with TemporaryDirectory() as name:
        scratch = Path(name)
        cases = [(f"{n} CSV files", write_folder(scratch / str(n), n), READ_FOLDER) for n in (50, 500)]
        if (panel := SHARED / "us_daily.parquet").exists():
            cases.append((panel.name, panel, READ_PARQUET))
        print_table([compare(*case, scratch) for case in cases])


if __name__ == "__main__":
    main()
