"""The table, as Markdown: a line for each command, and under it one for its function."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from benchmarks.table.measuring import Costs
from benchmarks.table.processes import Cost
from benchmarks.table.row import Row

Results = Mapping[tuple[str, str], Costs]  # by row and size
_NOTHING = Cost(problem="none")


def markdown(rows: Iterable[Row], sizes: Sequence[str], results: Results, clock: str) -> str:
    """`clock` is "seconds" or "cpu"."""
    unit = "CPU s" if clock == "cpu" else "s"
    header = ["Row", "Job", *(f"{size.capitalize()}: {name}" for size in sizes for name in (unit, "MB"))]
    header += ["Time grows", "Memory grows"] * (len(sizes) == 2)
    header += ["Beside", *(f"{size.capitalize()}: its {unit}, over ours" for size in sizes)]
    lines, notes = [header, ["---"] * len(header)], []
    for row in rows:
        measured = [results.get((row.name, size), {}) for size in sizes]
        lines.append([row.name, row.job, *_cells(measured, "command", "process", row.baseline.label, clock)])
        if row.function:
            function = f"`{row.function.partition('(')[0]}()`"
            lines.append(["", function, *_cells(measured, "function", "call", "", clock)])
        for size, costs in zip(sizes, measured, strict=True):
            notes += [f"- {row.name}, {size}: {note}" for note in _notes(costs)]
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), "", *notes]).strip()


def _cells(measured: Sequence[Costs], ours: str, theirs: str, label: str, clock: str) -> Iterator[str]:
    costs = [by_name.get(ours, _NOTHING) for by_name in measured]
    for cost in costs:
        yield from (_gap(cost), "") if cost.problem else (_time(cost, clock), f"{cost.megabytes:,.0f}")
    if len(costs) == 2:
        yield from (_ratio(costs[1], costs[0], measure) for measure in (clock, "megabytes"))
    yield label
    for cost, by_name in zip(costs, measured, strict=True):
        other = by_name.get(theirs, _NOTHING)
        yield _gap(other) or f"{_time(other, clock)}, {_ratio(other, cost, clock)}".rstrip(", ")


def _gap(cost: Cost) -> str:
    return "" if cost.problem == "none" else cost.problem.partition(":")[0]


def _time(cost: Cost, clock: str) -> str:
    seconds = getattr(cost, clock)
    return "" if cost.problem else f"{seconds:.{3 if seconds < 0.1 else 2 if seconds < 10 else 1}f}"


def _ratio(above: Cost, below: Cost, measure: str) -> str:
    if above.problem or below.problem:
        return ""
    ratio = getattr(above, measure) / getattr(below, measure)
    return f"{ratio:.{2 if ratio < 1 else 1}f}x"


def _notes(costs: Costs) -> Iterator[str]:
    yield from dict.fromkeys(cost.problem for cost in costs.values() if ":" in cost.problem)
    if pages := costs.get("command", _NOTHING).pages:
        slowest = max(pages, key=pages.__getitem__)
        yield f"the slowest page, `/{slowest}`, took {pages[slowest]:.2f} s"
