"""Running a study, and writing what it found.

A study is a module named in `STUDIES`, with one function:

    def study(run: Run) -> Findings:
        years = run.take("side_years", 5)  # a --set key of the study's own; take these first
        run.refuse("pretrain")  # one that the study chooses itself
        settings = ({"epochs": 3} if run.quick else {}) | run.settings
        paper = run.backtest("paper", "takeuchi", settings, **AS_PAPER)
        tradable = run.backtest("tradable", "takeuchi", settings)
        page = Findings("Momentum by deep learning", "One or two sentences on what is tested.")
        page.facts["Paper"] = "Its authors and title"
        table = side_by_side({"sharpe": 1.03}, paper.summary(), tradable.summary())
        page.table("headline", "The paper and ours", table, percent=["annual_return"])
        page.figure("Growth of 1", charts.lines(growth_by_date, log=True), "A caption.")
        page.conclusion = "What reproduced, in words chosen by the figures."
        return page

Parts appear in the order given; `pages.document` has their options. The framework adds the accounts used,
their warnings and the command, and says when a run was quick. A study prints and writes nothing itself. It
raises InputError, before it trains, where the data set cannot serve it.
"""

import importlib
import inspect
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from math import isnan
from pathlib import Path
from typing import Any, Never, TypeAlias, TypeVar

import pandas as pd
from pydantic import TypeAdapter, ValidationError

from paperdesk.data.dataset import DataSet
from paperdesk.dates import DateLike
from paperdesk.docstrings import Function, documented
from paperdesk.engine.settings import AccountSettings
from paperdesk.errors import InputError, unknown_name
from paperdesk.market.market import Market
from paperdesk.progress import say
from paperdesk.reports.account import Account
from paperdesk.reports.caveats import RunIncidents, across_runs
from paperdesk.reports.display import ANNUAL_RETURNS, UNDER_A_YEAR, spans_a_year
from paperdesk.reports.pages.document import Document
from paperdesk.reports.pages.settings import hide_folders
from paperdesk.reports.pages.tables import Table, is_numeric, number
from paperdesk.reports.pages.tables import label as in_words
from paperdesk.research.studies import STUDIES
from paperdesk.scheduler.plan import Plan
from paperdesk.scheduler.replay import run_backtest
from paperdesk.spreadsheets import to_csv
from paperdesk.store.accounts import all_accounts
from paperdesk.store.ledger import Ledger
from paperdesk.strategies.checks import ignored_settings
from paperdesk.workspace import Home, Workspace, atomic_path

Findings: TypeAlias = Document
Measures: TypeAlias = Mapping[str, Any] | pd.Series
AS_PAPER = {"fill": "same-close", "cost": "0", "borrow": 0, "fractional": True, "max_volume": None}
CLEAR_T = 1.96  # two-sided, at 5%
_NAMING = ("source", "gain")  # columns whose cells are names such as ours_as_paper
_T = TypeVar("_T")


def _read(key: str, given: object, kind: type[_T]) -> _T:
    try:
        return TypeAdapter(kind).validate_python(given)
    except ValidationError as error:
        raise InputError(f"Setting {key!r} is {given!r}: {error.errors()[0]['msg']}.") from None


@dataclass
class Run:
    """What the user asked for. `start` and `end` are None unless given; `settings` is `--set`, as text."""

    name: str
    data: str
    workspace: Workspace
    quick: bool = False
    start: date | None = None
    end: date | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    device: str = "auto"
    jobs: int | None = None
    trust_bars: bool = False
    accounts: dict[str, Account] = field(default_factory=dict)  # by label, as they are run
    _markets: dict[str, Market] = field(default_factory=dict)

    @property
    def market(self) -> Market:
        """The whole data set, whatever `start` and `end` say, loaded once."""
        return self.market_of(self.data)

    def take(self, key: str, default: _T) -> _T:
        """Remove a setting that is the study's and not its strategy's, read as the type of its default."""
        return _read(key, self.settings.pop(key, default), type(default))

    def take_seeds(self, default: int) -> range:
        """As many as the `seeds` setting asks for, so far apart that no two ensembles share a member."""
        count = self.take("seeds", default)
        ensemble = _read("ensemble", self.settings.get("ensemble", 1), int)
        for key, value in (("seeds", count), ("ensemble", ensemble)):
            if not 1 <= value <= 100:
                raise InputError(f"Setting {key!r} is {value}. Give a number from 1 to 100.")
        return range(self.seed, self.seed + count * ensemble, ensemble)

    def refuse(self, *keys: str, remedy: str = "use `paperdesk backtest`") -> None:
        """These settings, which the study chooses itself."""
        for key in keys:
            if key in self.settings:
                raise InputError(f"The study chooses {key!r} itself. Leave it out, or {remedy}.")

    def backtest(
        self, label: str, strategy: str, settings: Mapping[str, Any] | None = None, **options: Any
    ) -> Account:
        """Replay into the ledger, or reuse the account of an earlier run with the same settings and data.

        `options` are `paperdesk.backtest`'s, and override the run's data, start, end, seed and device. The
        run's `settings` are not applied: merge them in where they belong.
        """
        given = {key: getattr(self, key) for key in ("data", "start", "end", "trust_bars", "seed", "device")}
        asked = AccountSettings.of(given | options | {"strategy": strategy, "settings": dict(settings or {})})
        # A study gives its settings to every contender, and each takes those that it has a use for.
        market = self.market_of(asked.data)
        ignored = ignored_settings(Plan.stored(asked, self.workspace, market).strategy, market)
        used = {key: value for key, value in asked.settings.items() if key not in ignored}
        asked = asked.model_copy(update={"settings": used})
        plan = Plan.new(asked, self.workspace, market)
        # The name holds all that decides the result, so no account is ever replaced.
        name = f"{self.name}.{label[:60]}.{plan.identity()[:10]}"
        with Ledger.open(self.workspace) as ledger:
            done = any(account.name == name for account in all_accounts(ledger))
        self.say(f"{'Reusing' if done else 'Running'} {label}")
        if not done:
            run_backtest(self.workspace, name, asked, jobs=self.jobs, market=plan.market)
        self.accounts[label] = Account(name, self.workspace)
        return self.accounts[label]

    def say(self, step: str) -> None:
        """A line of progress."""
        say(f"{self.name}: {step}")

    def market_of(self, data: str) -> Market:
        if data not in self._markets:
            self._markets[data] = Market(DataSet(self.workspace, data).version(), None, self.trust_bars)
        return self._markets[data]


def _without_misplaced(function: Function) -> Function:
    """Its last parameter is there only to be refused, so `help()` leaves it out."""
    signature = inspect.signature(function)
    vars(function)["__signature__"] = signature.replace(parameters=[*signature.parameters.values()][:-1])
    return function


@documented
@_without_misplaced
def study(
    name: str,
    data: str,
    *,
    quick: bool = False,
    out: str | Path | None = None,
    start: DateLike = None,
    end: DateLike = None,
    settings: Mapping[str, Any] | None = None,
    trust_bars: bool = False,
    seed: int | None = None,
    device: str | None = None,
    jobs: int | None = None,
    home: Home = None,
    **misplaced: Never,
) -> Findings:
    """Run a paper's study and return its page.

    >>> paperdesk.study("takeuchi", "us", quick=True).tables["headline"]

    Parameters
    ----------
    name, data
        The study (deep-pricing, market-timing, neural-portfolio, sector-lstm or takeuchi) and its data set.
    quick
        Make a small run, which shows only that the study works.
    out
        The folder for `index.html` and a CSV file a table. The default is the workspace's
        `studies/NAME-DATA`, with `-quick` added for a quick run.
    start, end
        The first and last day traded. By default the study chooses them.
    settings
        The strategy's settings and the study's, such as `{"seeds": 3}`.
    trust_bars
        Take every bar as it is, with no check for doubtful ones.
    seed, device
        Training's seed, by default 0, and where it runs: auto, cpu, cuda or mps.
    """
    if name not in STUDIES:
        raise unknown_name("study", name, STUDIES)
    for key in misplaced:
        remedy = f"A setting of the study or its strategy goes in settings={{{key!r}: ...}}."
        raise unknown_name("option", key, inspect.signature(study).parameters, remedy)
    options = {"data": data, "start": start, "end": end, "seed": seed, "device": device}
    asked = AccountSettings.of(options | {"strategy": name, "trust_bars": trust_bars})
    workspace = Workspace.at(home)
    chosen = asked.model_dump(include={"start", "end", "trust_bars", "seed", "device"})
    run = Run(name, data, workspace, quick, settings=dict(settings or {}), jobs=jobs, **chosen)
    span = f"{run.market.date(0)} to {run.market.date(-1)}"
    folder = Path(out or workspace.root / "studies" / f"{name}-{data}{'-quick' * quick}").expanduser()
    _check_folder(folder)

    page: Findings = importlib.import_module(f"{__package__}.{name.replace('-', '_')}").study(run)
    words = [word for key, value in options.items() if value is not None for word in (f"--{key}", str(value))]
    words += [word for key, value in (settings or {}).items() for word in ("--set", f"{key}={value}")]
    words += ["--trust-bars"] * run.trust_bars + ["--quick"] * quick
    page.facts["Command"] = shlex.join(["paperdesk", "study", name, *words])
    page.facts["Data"] = f"{data}, {span}"
    _add_caveats(page, run)
    hide_folders(page, settings)
    page.restate_tables(_for_people)
    page.write(folder / "index.html")  # first, since it marks the folder as a study's
    for table, frame in page.tables.items():
        with atomic_path(folder / f"{table}.csv") as scratch:
            to_csv(frame, scratch)
    run.say(f"Wrote {folder / 'index.html'}, and the tables beside it as CSV")
    return page


def _check_folder(folder: Path) -> None:
    """A study writes tables with names such as sectors.csv, which must not replace a user's."""
    if folder.is_file() or folder.suffix.lower() in (".html", ".htm", ".csv"):
        raise InputError(f"A study writes several files, which {folder} cannot hold. Give --out a folder.")
    page = folder / "index.html"
    if page.is_file() and b"paperdesk study " in page.read_bytes():
        return
    if files := sorted([*folder.glob("*.csv"), *folder.glob(page.name)]):
        raise InputError(
            f"{folder} holds {files[0].name}, and a study could replace such files. "
            "Give --out a new folder, or that of an earlier study."
        )


def _add_caveats(page: Findings, run: Run) -> None:
    records = {label: account.record for label, account in run.accounts.items()}
    page.warnings += [
        f"The account of {label} was liquidated on {record.last_day}, so its figures end there."
        for label, record in records.items()
        if record.status == "liquidated"
    ]
    page.warnings += ["A quick run: it shows that the study works, not what it finds."] * run.quick
    if run.quick and page.conclusion:
        page.conclusion += " That holds for this quick run only."
    if records and not any(spans_a_year([one.start, one.last_day or one.start]) for one in records.values()):
        page.warnings.append(UNDER_A_YEAR)
        for table in [part.name for part in page.parts if isinstance(part, Table)]:
            page.hide(table, [*ANNUAL_RETURNS, "momentum_annual_return"])
    incidents = {}
    for label, account in run.accounts.items():
        with account.read() as rows:
            incidents[label] = RunIncidents.of_account(rows)
    page.warnings += across_runs(incidents)
    if records:
        used = pd.DataFrame({"run": list(records), "account": [record.name for record in records.values()]})
        note = "Look into one with `paperdesk report ACCOUNT`."
        page.table("accounts", "Accounts in the ledger", used, note=note)


def _for_people(table: pd.DataFrame) -> pd.DataFrame:
    """Without the rows that have no figure, and with words in place of the names in `_NAMING` columns."""
    if figures := [name for name, column in table.items() if is_numeric(column)]:
        table = table.dropna(how="all", subset=figures)
    named = [name for name in _NAMING if name in table and name not in figures]
    return table.assign(**{name: table[name].map(in_words) for name in named})


def by_row(rows: Mapping[Any, Measures], *names: str) -> pd.DataFrame:
    """A row an entry. `names` name its key, or the parts of its key."""
    return pd.DataFrame(rows).T.rename_axis(list(names))


def by_year(dated: pd.Series | pd.DataFrame) -> Any:
    """Grouped by calendar year."""
    return dated.groupby(dated.index.year.rename("year"))


def side_by_side(
    paper: Measures, conventions: Measures, tradable: Measures, measures: Sequence[str] | None = None
) -> pd.DataFrame:
    """A row a measure, by default those that the paper gives; a figure that a column lacks is left empty."""
    columns = {"paper": paper, "ours_as_paper": conventions, "ours_tradable": tradable}
    rows = pd.Index(measures or list(paper.keys()), name="measure")
    return pd.DataFrame({key: list(map(side.get, rows)) for key, side in columns.items()}, rows, dtype=float)


def against_zero(t: float) -> str:
    """What a t statistic says of a mean return, to follow "a return that"."""
    if isnan(t):
        return "is too short a record to test"
    said = (
        "cannot be told from luck"
        if abs(t) < CLEAR_T
        else f"is reliably {'above' if t > 0 else 'below'} zero"
    )
    return f"{said} (t = {number(t, '.2f')})"


def reproduction(ours: float, papers: float, t: float) -> str:
    """Of a measure in which more is better. `t` tests the return behind ours."""
    if not t >= CLEAR_T:
        return "The paper's result does not reproduce here."
    return "The paper's result reproduces here" + ("." if ours >= papers else ", but is smaller.")


def seed_spread(by_seed: Mapping[int, Measures]) -> pd.DataFrame:
    """A row a measure: its mean, standard deviation, least and greatest value over the seeds."""
    values = pd.DataFrame({seed: dict(measures) for seed, measures in by_seed.items()}, dtype=float)
    spread = values.agg(["mean", "std", "min", "max"], axis=1).assign(seeds=values.count(axis=1))
    return spread.rename_axis("measure")
