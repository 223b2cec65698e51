"""100 settings of `reversal` on 500 stocks by ten years, beside vectorbt. `--noise`: false alarms instead."""

import json
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import PAPERDESK, PEERS_PYTHON, PLAIN_RULES, compile_package, print_table, run_process

LOOKBACKS, TOPS, FIRST_ROW, CASH = range(1, 21), (5, 10, 15, 20, 25), 20, 10_000_000
NOISE_SWEEPS = 100


def against_vectorbt(home: Path, seed: int) -> None:
    from tests.markets import random_closes

    closes, file = random_closes(2520 + FIRST_ROW, 500, seed, start="2010-01-04"), home / "closes.parquet"
    closes.to_parquet(file)
    run_process([*PAPERDESK, "data", "import", file, "--name", "made-up"], home)
    grid = [f"--grid=lookback={','.join(map(str, LOOKBACKS))}", f"--grid=top={','.join(map(str, TOPS))}"]
    options = [f"--start={closes.index[FIRST_ROW]:%F}", f"--cash={CASH}", "--fill=same-close", "--borrow=0"]
    options += PLAIN_RULES
    ours = run_process(
        [*PAPERDESK, "sweep", "reversal", "--data=made-up", *grid, *options, "--format=json"], home
    )
    peer = [PEERS_PYTHON, "-m", "benchmarks.peers.sweep_vectorbt", file]
    theirs = min((run_process(peer) for _ in range(2)), key=lambda run: run.seconds)  # the first may compile

    sharpe = {(int(t["lookback"]), int(t["top"])): t["sharpe"] for t in json.loads(ours.output)["trials"]}
    gap = max(abs(sharpe[lookback, top] - value) for lookback, top, value in json.loads(theirs.output))
    if gap > 0.01:
        raise SystemExit(f"The Sharpe ratios differ by up to {gap}.")
    print_table(
        [{"sweep": name, "seconds": run.seconds} for name, run in (("paperdesk", ours), ("vectorbt", theirs))]
    )
    print(f"Against vectorbt: {theirs.seconds / ours.seconds:.1f}x; Sharpe ratios agree within {gap:.4f}")


def false_alarms(home: Path) -> None:
    import paperdesk
    from paperdesk.workspace import Workspace
    from tests.markets import random_closes, store

    verdicts = []
    for seed in range(NOISE_SWEEPS):
        store(Workspace(home), random_closes(260, 20, seed), f"noise-{seed}")
        grid = {"lookback": [1, 2, 5, 10], "top": [2, 5]}
        found = paperdesk.sweep("reversal", f"noise-{seed}", grid, home=home, jobs=1, cost="0", borrow=0)
        verdicts.append(found.verdict)
    print(f"Of {NOISE_SWEEPS} sweeps over noise, without costs:")
    print(f"  called significant: {sum(verdict['significant'] for verdict in verdicts)}")
    print(f"  deflated Sharpe ratio of 0.95 or more: {sum(v['deflated_sharpe'] >= 0.95 for v in verdicts)}")
    print(f"  reality check at 5% or less: {sum(v['reality_check_p'] <= 0.05 for v in verdicts)}")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--noise", action="store_true")
    parser.add_argument("--seed", type=int, default=0, help="Makes other prices for the timed sweep.")
    given = parser.parse_args()
    compile_package()
    with TemporaryDirectory() as folder:
        if given.noise:
            false_alarms(Path(folder))
        else:
            against_vectorbt(Path(folder), given.seed)
