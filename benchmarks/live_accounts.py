"""Time the whole command with which 100 live accounts without models book one day. The goal is 5 seconds."""

import resource
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import paperdesk
from benchmarks.timing import PAPERDESK, SHARED, compile_package, print_table, run_process

STRATEGIES = ("reversal", "momentum", "equal-weight", "buy-and-hold")
DAYS = ("2023-06-01", "2023-06-02", "2023-06-05", "2023-06-06", "2023-06-07")


def cpu_seconds() -> float:
    """Of the finished commands, with their workers."""
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--accounts", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--home", type=Path, help="A new folder in which to keep the workspace.")
    given, rows = parser.parse_args(), []
    compile_package()
    with TemporaryDirectory() as folder:
        home = given.home or Path(folder)
        paperdesk.import_data(SHARED / "us_daily.parquet", name="us", home=home)
        paperdesk.backtest(
            "equal-weight", "us", start=DAYS[0], end=DAYS[1], quiet=True, home=home
        )  # caches panels
        for number in range(given.accounts):
            strategy = STRATEGIES[number % len(STRATEGIES)]
            options = {"start": DAYS[0], "decide_now": True, "cash": 1e8, "home": home}
            paperdesk.create_account(f"{strategy}-{number}", strategy, "us", **options)
        for day in DAYS:
            before = cpu_seconds()
            run = run_process([*PAPERDESK, "run", "--as-of", day, "--jobs", given.jobs], home)
            cpu = cpu_seconds() - before
            booked = int((paperdesk.status(home=home)["last_day"] == day).sum())
            rows.append({"day": day, "accounts booked": booked, "seconds": run.seconds, "CPU seconds": cpu})
    print_table(rows)
    raise SystemExit(any(row["accounts booked"] != given.accounts for row in rows))


if __name__ == "__main__":
    main()
