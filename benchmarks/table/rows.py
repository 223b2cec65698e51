"""The rows. Each job is on the 30-year data set `us` unless it says otherwise.

A command that only reads or writes a few records has no row, since it would time little but Python's start.
"""

from collections.abc import Mapping

from benchmarks.table.row import TORCH, Baseline, Call, Row, SetUp
from benchmarks.table.sizes import SLEEVES

_BARE, _ENGINES = "benchmarks.table.bare", "benchmarks.table.engines"
_LOOPS, _SET_UPS = "benchmarks.table.loops", "benchmarks.table.setups"
_TABLES = ("membership", "sectors", "macro", "events")
_TOP = {"top": "$top"}
_LSTM = _TOP | {"epochs": 1, "years": 1}
_FOREST = _TOP | {"learner": "forest", "trees": 10, "years": 1}
_YEAR, _YEARS, _MONTH = "2023-01-01", "2021-01-01", "2023-12-01"
# As the peers trade.
_PAPERS_TERMS = {
    "fill": "same-close",
    "borrow": 0,
    "fractional": False,
    "max_volume": None,
    "trust_bars": True,
}
_FILLS = "result.headline()['fills']"
_PAGES = (
    "",
    "accounts",
    *(f"account/{tab}?name=main" for tab in ("returns", "trading", "attribution", "latest", "blotter")),
    *(f"account/blotter?name=main&{query}" for query in ("page=20", "symbol=S0001&side=sell")),
    "account/why?name=main&symbol=S0000&date=2023-06-01",
    *(f"account/{tab}?name=main" for tab in ("days", "trades", "trips", "risk")),
    "account/day?name=main&date=2023-06-01",
    "account/symbol?name=main&symbol=S0001",
    "account/attribution?name=main&start=2022-03-15&end=2023-06-15",
    "compare?account=main&account=modelled",
    "sweeps",
    "account/backtest?name=live",
    "account/model?name=modelled",
)


def _flag(name: str, value: object) -> str:
    return f"--{'no-' * (not value)}{name}" if isinstance(value, bool) else f"--{name}={value}"


def _trading(command: str, strategy: str, settings: Mapping[str, object], **given: object) -> tuple[str, str]:
    """The same request as a command and as a call."""
    options = {"data": "us", "cash": 1e9, **given}
    flags = [_flag(key.replace("_", "-"), value) for key, value in options.items()]
    flags += [f"--set={key}={value}" for key, value in settings.items()]
    return f"{command} {strategy} {' '.join(flags)}", f"{command}({strategy!r}, {settings=}, **{options})"


def _backtest(strategy: str, settings: Mapping[str, object], **given: object) -> tuple[str, str]:
    return _trading("backtest", strategy, settings, name="main", **given)


def _bare(label: str, expression: str, figure: str = "None", ours: str = "None") -> Baseline:
    return Baseline(label, Call(_BARE, expression, figure), ours, 1e-9)


def _sql(query: str, same_rows: bool = True) -> Baseline:
    label, ours = ("sqlite3, pandas", "len(result)") if same_rows else ("floor: sqlite3, pandas", "None")
    return _bare(label, f"query({query!r})", "printed(result)", ours)


def _vectorbt(expression: str, ours: str = _FILLS) -> Baseline:
    return Baseline("vectorbt", Call(_ENGINES, expression, "result"), ours, 0.03, True, "warm_up()")


def _loop(expression: str, usual_only: bool = False) -> Baseline:
    return Baseline("floor: a plain loop's epoch", Call(_LOOPS, expression), usual_only=usual_only)


def _inspection(name: str, job: str, command: str, function: str, baseline: Baseline) -> Row:
    return Row(name, job, command, function, "ledger", baseline, reads_only=True)


def _breakdown(by: str, query: str, same_rows: bool = True) -> Row:
    command, function = f"pnl main --by {by} --format csv", f"pnl('main', by={by!r})"
    return _inspection(f"pnl-by-{by}", "30 years", command, function, _sql(query, same_rows))


# fmt: off
_STARTING = [
    Row("demo", "20 real stocks", "demo", "run_demo()", baseline=TORCH, usual_only=True),
]
_DATA = [
    Row("data-import", "30 years of Parquet, with four more tables",
        "data import $files/bars --name us " + " ".join(f"--{table} $files/{table}.csv" for table in _TABLES),
        f"import_data('$files/bars', name='us', **{ {table: f'$files/{table}.csv' for table in _TABLES} })",
        baseline=_bare("pyarrow", "store(read('$files/bars'), '$out')")),
    Row("data-import-csv", "3 years, a file a stock",
        "data import $files/csv --name us", "import_data('$files/csv', name='us')",
        baseline=_bare("pyarrow", "store(read('$files/csv'), '$out')", "result", "result['new_rows']")),
    Row("data-import-day", "One more day",
        "data import $files/day.parquet --name us", "import_data('$files/day.parquet', name='us')",
        "data-import", _bare("floor: pyarrow", "store(read('$files/day.parquet'), '$out')")),
    Row("data-import-fields", "30 years of five quarterly fields",
        "data import --name us --fields $files/fields.csv",
        "import_data(name='us', fields='$files/fields.csv')",
        "data-import", _bare("floor: pyarrow", "store(read('$files/fields.csv'), '$out')")),
    Row("data-import-sec", "15 years of eight tags in the SEC's zip",
        "data import --name us --sec $files/facts.zip --sec-tickers $files/tickers.json",
        "import_data(name='us', sec='$files/facts.zip', sec_tickers='$files/tickers.json')",
        "data-import", _bare("floor: zipfile, json", "unzip('$files/facts.zip')")),
    Row("data-export", "30 years, to Parquet", "data export us --out $out.parquet", "export_data('us')",
        "data-import", _bare("pandas", "frame('$files/bars')", "store(result, '$out')", "len(result)")),
    Row("data-export-csv", "3 years, as CSV", "data export us --format csv", "export_data('us')",
        "data-import-csv",
        _bare("pandas, pyarrow", "frame('$files/recent.parquet')", "printed(result)", "len(result)")),
    Row("data-export-fields", "Those fields, as CSV", "data export us --table fields --format csv",
        "export_data('us', 'fields')", "data-import-fields",
        _bare("pandas, pyarrow", "read('$files/fields.csv').to_pandas().melt(['symbol', 'date', 'known'])",
              "printed(result)", "len(result)")),
    Row("data-check", "30 years", "data check us", "check_data('us')",
        "data-import", _bare("floor: one check in NumPy", "jumps('$files/bars')")),
    Row("data-pull", "30 days of every stock, from Alpaca's stand-in",
        "data pull --name us --source alpaca --symbols $all",
        "pull_data('us', source='alpaca', symbols='$all'.split(','))",
        baseline=_bare("floor: urllib, pyarrow", "from_alpaca('$all', '$out')"),
        stand_in="vendors($stocks, $seed)"),
    Row("data-pull-yahoo", "30 days of a tenth of them, from Yahoo's stand-in",
        "data pull --name us --symbols $held", "pull_data('us', symbols='$held'.split(','))",
        baseline=_bare("floor: urllib", "from_yahoo('$held')"), stand_in="vendors($holdings, $seed)"),
]
_BACKTESTS = [
    Row("backtest-weights", "30 years",
        *_backtest("weights", {"file": "$files/weights.csv"}, **_PAPERS_TERMS),
        "used", _vectorbt("weights_in_vectorbt('$files')")),
    Row("backtest-reversal", "3 years", *_backtest("reversal", _TOP, start=_YEARS, **_PAPERS_TERMS),
        "used", _vectorbt(f"reversal_in_vectorbt('$files', {_YEARS!r}, $top)")),
    Row("backtest-first", "The same, as the first use of the data",
        *_backtest("reversal", _TOP, start=_YEARS, **_PAPERS_TERMS),
        "data-import", _vectorbt(f"reversal_in_vectorbt('$files', {_YEARS!r}, $top)")),
    Row("backtest-defaults", "The same again, with the default rules",
        *_backtest("reversal", _TOP, start=_YEARS), "used"),
    Row("backtest-stops", "The same, with stops and market impact",
        *_backtest("reversal", _TOP, start=_YEARS, stop_loss=0.05, take_profit=0.1, impact=1), "used"),
    Row("backtest-neutral", "A year, neutral to beta and sectors at 10% volatility",
        *_backtest("reversal", _TOP | {"neutral": "beta,sector", "target_vol": 0.1}, start=_YEAR), "used"),
    Row("backtest-optimal", "A year, by the optimiser",
        *_backtest("reversal", {"weighting": "optimal"}, start=_YEAR, impact=1), "used"),
    Row("backtest-blend", "3 years of `reversal`, `momentum` and `equal-weight`",
        f"backtest blend --config $files/desk.toml --data us --name main --start {_YEARS} --cash 1e9",
        f"backtest('blend', 'us', 'main', settings={{'sleeve': {SLEEVES}}}, start={_YEARS!r}, cash=1e9)",
        "used"),
    Row("backtest-backtrader", "3 months of weights",
        *_backtest("weights", {"file": "$files/quarter.csv"}, start="2023-10-02", broker="backtrader",
                   **_PAPERS_TERMS),
        "used", Baseline("Cerebro", Call(_ENGINES, "weights_in_cerebro('$files')", "result"),
                                _FILLS, 0.03, peer=True)),
    Row("backtest-sector-lstm", "A week, after an epoch on 1 year",
        *_backtest("sector-lstm", _LSTM, start=_MONTH, end="2023-12-07"),
        "used", _loop("sector_lstm($stocks, 1)", usual_only=True)),
    Row("backtest-forest", "The same, with ten trees",
        *_backtest("sector-lstm", _FOREST, start=_MONTH, end="2023-12-07"), "used"),
    Row("backtest-boosted-trees", "A week, after ten trees on 1 year",
        *_backtest("boosted-trees", _TOP | {"trees": 10, "years": 1}, start=_MONTH, end="2023-12-07"),
        "used"),
    Row("backtest-takeuchi", "A year, after an epoch on 12",
        *_backtest("takeuchi", {"epochs": 1}, start=_YEAR),
        "used", _loop("takeuchi($stocks, 12)")),
    Row("backtest-deep-pricing", "A year, after an epoch on 4",
        *_backtest("deep-pricing", {"epochs": 1, "years": 4}, start=_YEAR),
        "used", _loop("deep_pricing($stocks, 4)")),
    Row("backtest-market-timing", "A year of SPY; 10 candidates",
        *_backtest("market-timing", {"candidates": 10, "epochs": 50}, start=_YEAR), "used", TORCH),
    Row("backtest-neural-portfolio", "A month of 5 or 50 stocks, after an epoch on 10 years",
        *_backtest("neural-portfolio", {"symbols": "$few", "epochs": 1}, start=_MONTH), "used", TORCH),
]
_LIVE = [
    Row("run-catch-up", "The first 3 months of `reversal`", "run --as-of 2023-12-28",
        "run_once('2023-12-28')", "new-account"),
    Row("verify", "Those months", "verify live", "verify('live')", "run-catch-up"),
    Row("run-first-year", "A sector-LSTM day, in a new account",
        "run --as-of $last_day --account young", "run_once('$last_day', account='young')", "live", TORCH),
    Row("run-tenth-year", "The same, in its tenth year",
        "run --as-of $last_day --account old", "run_once('$last_day', account='old')", "live", TORCH),
    Row("run-dry", "The same, with `--dry-run`",
        "run --dry-run --as-of $last_day --account old", "dry_run('$last_day', account='old')",
        "live", TORCH),
    Row("model-retrain", "That model, an epoch on 1 year", "model retrain young", "retrain_model('young')",
        "live", TORCH),
]
_DAYS = "FROM daily_pnl WHERE account = 'main'"
_SIX = "empyrical's six figures"
_CASH_FLOWS = "SELECT total(quantity * price + fee) FROM fills WHERE account_id = MAIN GROUP BY"
_LISTING = f"SELECT * FROM {{}} WHERE account_id = MAIN AND date >= '{_YEARS}'"
_INSPECTING = [
    _inspection("pnl", "30 years", "pnl main", "pnl('main')",
                _bare(_SIX, "with_empyrical('main')", "result[1]", "result['total_return']")),
    _breakdown("day", f"SELECT * {_DAYS}"),
    _breakdown("symbol", f"{_CASH_FLOWS} security", same_rows=False),
    _breakdown("sector", f"{_CASH_FLOWS} security", same_rows=False),
    _breakdown("side", f"{_CASH_FLOWS} position > 0", same_rows=False),
    Row("pnl-by-strategy", "3 years of a blend", "pnl main --by strategy", "pnl('main', by='strategy')",
        "backtest-blend", reads_only=True),
    _inspection("fills", "3 of the 30 years, as CSV", f"fills main --start {_YEARS} --format csv",
                f"fills('main', start={_YEARS!r})", _sql(_LISTING.format("fills"))),
    _inspection("orders", "3 of the 30 years, as CSV", f"orders main --start {_YEARS} --format csv",
                f"orders('main', start={_YEARS!r})", _sql(_LISTING.format("orders"))),
    _inspection("trades", "30 years, as CSV", "trades main --format csv", "trades('main')",
                _sql(f"{_CASH_FLOWS} security", same_rows=False)),
    _inspection("positions", "After 30 years", "positions main", "positions('main')",
                _sql("SELECT * FROM latest_positions WHERE account = 'main'")),
    _inspection("positions-history", "A year, as CSV", "positions modelled --history --format csv",
                "positions('modelled', history=True)",
                _sql("SELECT positions.* FROM accounts JOIN positions ON account_id = id "
                     "WHERE name = 'modelled'")),
    _inspection("risk", "After 30 years", "risk main --format csv", "risk('main').holdings",
                _sql("SELECT * FROM latest_positions WHERE account = 'main'", same_rows=False)),
    _inspection("why", "One fill in 30 years", "why main S0000 2023-06-01",
                "why('main', 'S0000', '2023-06-01')",
                _sql("SELECT * FROM targets WHERE account_id = MAIN AND date = '2023-06-01'",
                     same_rows=False)),
    _inspection("compare", "Two accounts of 30 years", "compare main fund-0", "compare('main', 'fund-0')",
                _bare("floor: empyrical", "with_empyrical('main'), with_empyrical('fund-0')")),
    _inspection("report", "30 years", "report main --out $out.html", "report('main', '$out.html')",
                _bare("QuantStats", "with_quantstats('main', '$out.html')")),
    _inspection("report-model", "A year of daily forecasts", "report modelled --out $out.html",
                "report('modelled', '$out.html')",
                _bare("QuantStats", "with_quantstats('modelled', '$out.html')")),
    Row("serve", f"The start, and {len(_PAGES)} pages", "serve --port 0", "serve(port=0)", "ledger",
        reads_only=True, pages=_PAGES),
]
_MANAGING = [
    Row("account-export", "3 years, as CSV", "account export main --out $out",
        "export_account('main', '$out')",
        "backtest-reversal", _bare("sqlite3, pandas, pyarrow", "export('$out')")),
    Row("account-delete", "3 years", "account delete main", "delete_account('main')",
        "backtest-reversal", _bare("sqlite3", "delete()")),
    Row("doctor", "That account and the data", "doctor", "doctor()", "backtest-reversal", reads_only=True),
    Row("backup", "That account and the data", "backup --out $out", "backup('$out')",
        "backtest-reversal", _bare("floor: copying the folder", "copy('$out')")),
]
_SWEEP = _trading("sweep", "reversal", _TOP, start=_YEAR, **_PAPERS_TERMS)
_RESEARCH = [
    Row("signal", "A year of `reversal`", f"signal reversal --data us --start {_YEAR} --format csv",
        f"signal('reversal', 'us', start={_YEAR!r}).summary", "used"),
    Row("audit", "A year of `reversal`", *_trading("audit", "reversal", _TOP, start=_YEAR), "used"),
    Row("ladder", "A year of `reversal`", *_trading("ladder", "reversal", _TOP, start=_YEAR, recent=1),
        "used"),
    Row("capacity", "A year of `reversal`, at two sizes",
        f"capacity reversal --data us --start {_YEAR} --set top=$top --capital 1e7,1e9",
        f"capacity('reversal', 'us', start={_YEAR!r}, settings={_TOP}, capital=[1e7, 1e9])", "used"),
    Row("sweep", "20 settings of `reversal`, a year each", f"{_SWEEP[0]} --grid lookback=1:20",
        f"{_SWEEP[1][:-1]}, grid={{'lookback': '1:20'}})",
        "used", _vectorbt(f"sweep_in_vectorbt('$files', {_YEAR!r}, $top, 20)", ours="None")),
    Row("expand", "One of those trials", "expand 5 --name main", "expand(5, 'main')",
        "sweep", _vectorbt(f"reversal_in_vectorbt('$files', {_YEAR!r}, $top)", ours="None")),
    Row("study", "`takeuchi`, quick, on a year", f"study takeuchi --data us --quick --start {_YEAR}",
        f"study('takeuchi', 'us', quick=True, start={_YEAR!r})", "used", TORCH),
]
# fmt: on

ROWS = {row.name: row for row in _STARTING + _DATA + _BACKTESTS + _LIVE + _INSPECTING + _MANAGING + _RESEARCH}
WARM = Call(_SET_UPS, "warm()")
SET_UPS = {
    "used": SetUp("data-import", WARM),
    "ledger": SetUp("backtest-weights", Call(_SET_UPS, "more_accounts('$files', $top, $accounts)")),
    "live": SetUp("backtest-sector-lstm", Call(_SET_UPS, f"young_and_old('$files', {_LSTM})")),
    "new-account": SetUp("used", Call(_SET_UPS, "new_account($top)")),
}
# Workspaces whose newest data nothing has used yet. In the others, a backtest has cached its panels.
COLD = ("data-import", "data-import-csv", "data-import-fields", "live")
