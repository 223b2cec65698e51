"""Time the two whole commands that import and book one more day, on 30 years of history and on two.

The goal is a ratio of at most 1.25. The account trades `reversal` with default settings.
"""

from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow.dataset as ds
import pyarrow.parquet as pq

import paperdesk
from benchmarks.table.inputs import MadeUp
from benchmarks.table.sizes import Size
from benchmarks.timing import PAPERDESK, compile_package, print_table, run_process

YEARS = (2, 30)


def prepare(folder: Path, size: Size, seed: int, untimed: int, timed: int) -> list[str]:
    """A workspace whose account has booked `untimed` daily imports. Returns the days whose files wait."""
    (folder / "history").mkdir(parents=True)
    market, home = MadeUp(size, seed), folder / "home"
    market.write_prices(folder)
    market.write_listings(folder)
    days = market.days[-1 - untimed - timed : -1].tolist()
    for file in (folder / "bars").iterdir():
        pq.write_table(
            pq.read_table(file, filters=ds.field("date") < days[0]), folder / "history" / file.name
        )
    for day in days:
        bars = pq.read_table(folder / "recent.parquet", filters=ds.field("date") == day)
        pq.write_table(bars, folder / f"{day}.parquet")

    members, events = folder / "membership.csv", folder / "events.csv"
    paperdesk.import_data(folder / "history", name="us", membership=members, events=events, home=home)
    top = {"top": size.holdings // 2}
    paperdesk.create_account("live", "reversal", "us", settings=top, start=days[0], cash=1e8, home=home)
    for day in days[:untimed]:
        paperdesk.import_data(folder / f"{day}.parquet", name="us", home=home)
        if day in (days[0], days[untimed - 1]):
            paperdesk.run_once(day, home=home)
    return list(map(str, days[untimed:]))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--stocks", type=int, default=3000)
    parser.add_argument("--versions", type=int, default=3, help="Days that are imported and booked untimed.")
    parser.add_argument("--days", type=int, default=5, help="Days that are timed.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", type=Path, help="A new folder in which to keep the workspaces.")
    given, rows = parser.parse_args(), []
    compile_package()
    with TemporaryDirectory() as scratch:
        folders = {years: (given.folder or Path(scratch)) / str(years) for years in YEARS}
        with ProcessPoolExecutor(1) as apart:  # or this process's memory would count as its children's
            for years, folder in folders.items():
                size = Size(given.stocks, years, max(given.stocks // 10, 2))
                days = apart.submit(prepare, folder, size, given.seed, given.versions, given.days).result()
        for day in days:
            for years, folder in folders.items():
                home = folder / "home"
                added = run_process(
                    [*PAPERDESK, "data", "import", folder / f"{day}.parquet", "--name=us"], home
                )
                booked = run_process([*PAPERDESK, "run", "--once", "--as-of", day], home)
                if not (paperdesk.status(home=home)["last_day"] == day).all():
                    raise SystemExit(f"{day} was not booked.")
                row = {"years": years, "import": added.seconds, "run": booked.seconds}
                row |= {"seconds": added.seconds + booked.seconds}
                row |= {"CPU seconds": added.cpu_seconds + booked.cpu_seconds}
                rows.append(row | {"MB": max(added.megabytes, booked.megabytes)})
    by_years = pd.DataFrame(rows).groupby("years")
    table = by_years.mean().assign(**{"slowest day": by_years["seconds"].max()})
    table.loc["ratio"] = table.iloc[-1] / table.iloc[0]
    print_table(table.reset_index().to_dict("records"))


if __name__ == "__main__":
    main()
