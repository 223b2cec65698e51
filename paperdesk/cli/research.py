"""`audit`, `ladder`, `sweep`, `expand` and `study`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import paperdesk
from paperdesk.cli.arguments import ClusterOption, DataOption, JobsOption, StrategyArgument, page_in_workspace
from paperdesk.cli.options import with_options
from paperdesk.cli.output import Format, FormatOption, records, show, show_document, show_summary
from paperdesk.engine.options import BACKTEST_OPTIONS, LADDER_OPTIONS, OPTIONS
from paperdesk.errors import InputError
from paperdesk.progress import say
from paperdesk.research.studies import STUDIES

app = typer.Typer()
_SHOWN_TRIALS = 20


@app.command()
@with_options(BACKTEST_OPTIONS)
def audit(
    strategy: StrategyArgument,
    data: DataOption,
    cuts: Annotated[int, typer.Option(min=1, help="How many dates to cut at.")] = 3,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
    form: FormatOption = Format.table,
    **options: Any,
) -> None:
    """Look for look-ahead, in training too. Exits 1 where it finds a leak."""
    found = paperdesk.audit(strategy, data, cuts=cuts, jobs=jobs, **options)
    show(found.checks, form)
    if found.passed:
        say("\nNo leak was found.")
    else:
        first = found.faults.sort_values("date", kind="stable").iloc[0].dropna()
        where = ", ".join(str(first[key]) for key in ("date", "symbol", "stage") if key in first)
        say(f"\nFailed ({first['result']}){f' at {where}' if where else ''}: {first['detail']}.")
    say("\n".join([*found.warnings, "\n- ".join(["The audit cannot see:", *found.blind_spots])]))
    raise typer.Exit(0 if found.passed else 1)


@app.command()
@with_options(LADDER_OPTIONS)
def ladder(
    strategy: StrategyArgument,
    data: DataOption,
    recent: Annotated[int, typer.Option(min=1, help="Years in the last step.")] = 5,
    out: Annotated[
        Path | None, typer.Option(help="The page with the chart (default: in the workspace).")
    ] = None,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
    form: FormatOption = Format.table,
    **options: Any,
) -> None:
    """Walk from a paper's conventions to a tradable account."""
    out = out or page_in_workspace("ladder", strategy, data)
    show_document(paperdesk.ladder(strategy, data, recent=recent, out=out, jobs=jobs, **options), form)
    say(f"Wrote {out}")


@app.command()
@with_options(BACKTEST_OPTIONS)
def sweep(
    strategy: StrategyArgument,
    data: DataOption,
    grid: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUES", help="What to vary, as in top=5,10 or lookback=1:20; repeatable."),
    ] = None,
    random: Annotated[
        int | None, typer.Option(min=1, help="Draw so many settings instead of trying all.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Seeds to run each setting with.")] = 1,
    benchmark: Annotated[str | None, typer.Option(help="A symbol to beat (default: cash).")] = None,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
    form: FormatOption = Format.table,
    **options: Any,
) -> None:
    """Search settings and seeds, and say how much of the winner is luck. Run it again to resume."""
    if malformed := [axis for axis in grid or [] if "=" not in axis]:
        raise InputError(f"Write --grid {malformed[0]} as --grid KEY=VALUES.")
    axes = dict(axis.split("=", 1) for axis in grid or [])
    if len(axes) < len(grid or []):
        raise InputError("Give each --grid key once, with all its values, as in top=5,10.")
    found = paperdesk.sweep(
        strategy, data, axes, random=random, seeds=seeds, benchmark=benchmark, jobs=jobs, **options
    )
    for remark in found.notes:
        say(remark)
    if form is Format.json:
        print(
            json.dumps({"verdict": records(found.verdict.to_frame().T)[0], "trials": records(found.trials)})
        )
    elif form is Format.csv:
        show(found.trials, form)
        say(found.verdict.to_string())
    else:
        from paperdesk.reports.display import PERCENT, UNDER_A_YEAR, under_a_year

        trials, verdict = found.trials, found.verdict
        shown = trials[(trials.index < _SHOWN_TRIALS) | trials["error"].notna()]
        if under_a_year(verdict):
            shown = shown.drop(columns="annual_return")
            shown.insert(
                shown.columns.get_loc("volatility"),
                "total_return",
                shown["trial"].map((1 + found.returns).prod() - 1),
            )
            say(UNDER_A_YEAR)
        show(shown, form, PERCENT)
        print()
        show(verdict, form)
        judged = "is more than" if verdict["significant"] else "could be"
        say(f"\nThe winner's result {judged} luck, given all the settings tried in this workspace.")
        if not grid and seeds == 1:
            say("Nothing was varied. Name what to try, as in --grid top=5,10,20.")
        say(f"For the winner's full ledger: paperdesk expand {verdict['winner']} --name ACCOUNT")


@app.command()
def expand(
    trial: Annotated[int, typer.Argument(help="A trial's number, as `sweep` prints it.")],
    name: Annotated[str, typer.Option(help="The new account's name.")],
    jobs: JobsOption = None,
    form: FormatOption = Format.table,
) -> None:
    """Replay a sweep's trial into a full account."""
    show_summary(paperdesk.expand(trial, name, jobs=jobs).headline(), form)


@app.command()
@with_options({name: OPTIONS[name] for name in ("start", "end", "trust_bars", "seed", "device")})
def study(
    name: Annotated[
        str, typer.Argument(help=f"One of {', '.join(STUDIES)}.", autocompletion=lambda: list(STUDIES))
    ],
    data: DataOption,
    quick: Annotated[bool, typer.Option("--quick", help="A small run that shows the study works.")] = False,
    out: Annotated[Path | None, typer.Option(help="The folder for the page and the CSV files.")] = None,
    jobs: JobsOption = None,
    cluster: ClusterOption = None,
    form: FormatOption = Format.table,
    **options: Any,
) -> None:
    """Run a paper's experiment: its figures, ours under its conventions, and ours as tradable."""
    page = paperdesk.study(name, data, quick=quick, out=out, jobs=jobs, **options)
    show_document(page, form, page_headings=True)
