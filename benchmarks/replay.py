"""The reference replay beside vectorbt, bt and backtrader's Cerebro. Needs the `bench` extra."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.peers.reference import CASH, END, PRICES, START, WEIGHTS
from benchmarks.timing import (
    PAPERDESK,
    PEERS_PYTHON,
    PLAIN_RULES,
    Run,
    best_seconds,
    compile_package,
    print_table,
    run_process,
)

OPTIONS = {"start": START, "end": END, "cash": CASH, "cost": "2bps", "borrow": 0, "fill": "same-close"}
REPEATS = 5
# vectorbt rounds the order, and bt fits the fee inside it, where the others round the target.
TOLERANCE = {"vectorbt": 1e-3, "bt": 1e-3, "cerebro": 1e-8}


def ours(home: Path, broker: str, number: int) -> Run:
    flags = [f"--{key}={value}" for key, value in OPTIONS.items()] + PLAIN_RULES
    words = ["backtest", "weights", f"--set=file={WEIGHTS}", "--data=us", f"--name={broker}-{number}", *flags]
    return run_process([*PAPERDESK, *words, f"--broker={broker}", "--format=json"], home)


def peer(name: str, *flags: str) -> Run:
    return run_process([PEERS_PYTHON, "-m", f"benchmarks.peers.with_{name}", *flags])


def simulation_seconds(home: Path) -> float:
    from paperdesk.api.options import account_settings
    from paperdesk.scheduler.plan import Plan
    from paperdesk.scheduler.replay import replay
    from paperdesk.workspace import Workspace

    options = OPTIONS | {"fractional": False, "max_volume": None, "trust_bars": True}
    plan = Plan.new(account_settings("weights", "us", {"file": WEIGHTS}, options), Workspace(home))
    return best_seconds(lambda: replay(plan))


def main() -> None:
    compile_package()
    with TemporaryDirectory() as folder:
        home = Path(folder)
        run_process([*PAPERDESK, "data", "import", PRICES, "--name", "us"], home)
        # The first runs fill the caches: vectorbt's of compiled code, and ours of the price panel.
        warm = float(peer("vectorbt", "--warm").output.split()[1])
        runs = {"first in a workspace": [ours(home, "paper", REPEATS)]}
        runs |= {name: [] for name in ("paperdesk", "vectorbt", "via backtrader")}
        for number in range(REPEATS):
            runs["paperdesk"].append(ours(home, "paper", number))
            runs["vectorbt"].append(peer("vectorbt"))
            runs["via backtrader"].append(ours(home, "backtrader", number))
        runs |= {name: [peer(name)] for name in ("bt", "cerebro")}
        simulation = simulation_seconds(home)

    best = {name: min(repeats, key=lambda run: run.seconds) for name, repeats in runs.items()}
    equity = {
        name: float(run.output) if name in TOLERANCE else json.loads(run.output)["final_equity"]
        for name, run in best.items()
    }
    for name, value in equity.items():
        if abs(value / equity["paperdesk"] - 1) > TOLERANCE.get(name, 1e-9):
            raise SystemExit(f"{name} ends at {value:,.2f}, and paperdesk at {equity['paperdesk']:,.2f}.")
    print_table(
        [
            {"whole process": name, "seconds": run.seconds, "MB": run.megabytes, "final equity": equity[name]}
            for name, run in best.items()
        ]
    )
    seconds = {name: run.seconds for name, run in best.items()}
    print(f"\nWhole command against vectorbt: {seconds['vectorbt'] / seconds['paperdesk']:.1f}x")
    print(f"The first in a workspace: {seconds['vectorbt'] / seconds['first in a workspace']:.1f}x")
    print(f"Simulation, {simulation:.3f} s, against vectorbt's warm {warm:.3f} s: {warm / simulation:.1f}x")
    print(f"--broker backtrader against Cerebro: {seconds['cerebro'] / seconds['via backtrader']:.1f}x")


if __name__ == "__main__":
    main()
