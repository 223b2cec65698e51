"""One table, saved in many ordinary ways, reads the same."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest

from paperdesk.data.files.prices import read_prices
from paperdesk.data.files.reference_data import read_membership, read_sectors
from paperdesk.data.files.sheet import ReadOptions
from paperdesk.data.files.weights import read_values
from paperdesk.errors import InputError
from paperdesk.market.symbols import canonical

DAYS = pd.bdate_range("2023-01-03", periods=12).as_unit("s")
SYMBOLS = ["BRK.B", "NA"]
KEYS = {"date": DAYS.repeat(2), "symbol": SYMBOLS * 12}
TABLES = {
    "prices": (
        lambda path: pd.DataFrame(read_prices(path).bars.whole()),
        {**KEYS, "close": np.arange(24) * 100.25 + 5, "volume": 1234e3},
    ),
    "weights": (read_values, {**KEYS, "weight": np.arange(24) / 8 - 1}),
    "membership": (read_membership, {"symbol": SYMBOLS * 6, "start": DAYS, "end": [*DAYS[1:], pd.NaT]}),
    "sectors": (read_sectors, {"symbol": SYMBOLS, "sector": ["Financials", "Food, Drink"]}),
}
DATES = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%y",
    "%Y%m%d",
    "%b %d, %Y",
    "%d-%b-%y",
    "%d%b%Y",
    "%y-%m-%d",
]
DATES += ["%A, %B %d, %Y", "%Y/%m/%d", "%Y-%m-%dT00:00:00-05:00", "%m/%d/%Y 4:00 PM"]
NUMBERS = [
    repr,
    "{:,}".format,
    "{:e}".format,
    "{:+}".format,
    lambda value: f"{value:,}".translate(str.maketrans(",.", ".,")),
    lambda value: f"{value:,}".replace(",", "\u00a0").replace(".", ",").replace("-", "\u2212"),
    lambda value: f"(${-value:,})" if value < 0 else f"${value:,}",
    lambda value: f"{value * 100}%",
]


def saved(table, random):
    def pick(choices):
        return choices[random.integers(len(choices))]

    date_format, number, case = pick(DATES), pick(NUMBERS), pick([str.lower, str.upper, str.title])
    space = pick(["", "", " "])

    def cell(name, value):
        if value is pd.NaT:
            return pick(["", "N/A", "present", "9999-12-31"])
        if isinstance(value, pd.Timestamp):
            return value.strftime(date_format)
        if name == "symbol":
            return case(value).replace(".", pick(".-")) + space
        return value if isinstance(value, str) else number(value)

    rows = [[cell(*item) for item in row.items()] for row in table.to_dict("records")]
    rows.insert(random.integers(len(rows)), pick([[], [""] * table.shape[1]]))
    titles = pick([[], [["My portfolio"], []], [["Symbol:", "all"], ["Saved", "2023-02-01"]]])
    footer = pick([[], [[], ["Source: my broker"]]])
    text = io.StringIO()
    quoting = pick([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(
        text, delimiter=pick(",;\t|"), lineterminator=pick(["\n", "\r\n", "\r"]), quoting=quoting
    )
    writer.writerows([*titles, [case(name) + space for name in table], *rows, *footer])
    return text.getvalue().encode(pick(["utf-8", "utf-8-sig"]))


@pytest.mark.parametrize("kind", TABLES)
def test_any_ordinary_way_of_saving_reads_the_same(kind, tmp_path):
    read, columns = TABLES[kind]
    table, path, random = pd.DataFrame(columns), tmp_path / "saved.csv", np.random.default_rng(0)
    expected = read(table)
    assert len(expected) == len(table)
    for _ in range(60):
        path.write_bytes(saved(table, random))
        pd.testing.assert_frame_equal(read(path), expected, obj=path.read_text())


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx", ".json", ".csv.gz"])
def test_other_containers(suffix, tmp_path):
    table, path = pd.DataFrame(TABLES["prices"][1]), tmp_path / f"prices{suffix}"
    {
        ".parquet": lambda: table.set_index("date").to_parquet(path),
        ".xlsx": lambda: table.to_excel(path, startrow=2),
        ".json": lambda: table.to_json(path, orient="records", date_format="iso"),
        ".csv.gz": lambda: path.write_bytes(gzip.compress(table.to_csv().encode())),
    }[suffix]()
    pd.testing.assert_frame_equal(*(pd.DataFrame(read_prices(given).bars.whole()) for given in (path, table)))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", None])
@pytest.mark.parametrize("symbol_first", [False, True])
def test_yfinance_columns_for_each_field_and_symbol(suffix, symbol_first, tmp_path):
    long = pd.DataFrame(
        {"Date": KEYS["date"], "Ticker": ["LOW", "OPEN"] * 12, "Close": np.arange(1.0, 25), "Open": 0.5}
    )
    wide = long.pivot(index="Date", columns="Ticker").rename_axis(columns=["Price", "Ticker"])
    source = wide = wide.swaplevel(axis=1).sort_index(axis=1) if symbol_first else wide
    if suffix:
        source = tmp_path / f"download{suffix}"
        {".csv": wide.to_csv, ".xlsx": wide.to_excel, ".parquet": wide.to_parquet}[suffix](source)
    pd.testing.assert_frame_equal(
        *(pd.DataFrame(read_prices(given).bars.whole()) for given in (source, long))
    )


@pytest.mark.parametrize(
    ("text", "message", "options", "day", "close"),
    [
        (
            "date,close\n01/02/2024,5\n01/03/2024,6",
            "row 2.*ambiguous.*--date-order",
            {"date_order": "dmy"},
            "2024-02-01",
            5,
        ),
        ("date;close\n2024-01-02;1.234", "row 2.*'1.234'.*--decimal", {"decimal": ","}, "2024-01-02", 1234),
        ('date,close\n2024-01-02,"1,234"', "ambiguous.*--decimal", {"decimal": ","}, "2024-01-02", 1.234),
        ("2024-01-02,5\n2024-01-03,6", "no header.*--header", {"header": ["date", "close"]}, "2024-01-02", 5),
        (
            "Dag,Slot\n2024-01-02,5",
            "no close column.*--column",
            {"columns": {"Slot": "close"}},
            "2024-01-02",
            5,
        ),
    ],
)
def test_what_a_file_cannot_prove_is_asked_and_the_option_settles_it(
    text, message, options, day, close, tmp_path
):
    (path := tmp_path / "KO.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_prices(path)
    first = pd.DataFrame(read_prices(path, ReadOptions(**options)).bars.whole()).iloc[0]
    assert first[["symbol", "date", "close"]].tolist() == ["KO", pd.Timestamp(day), close]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,close\n2024-01-02,5\n\n2024-01-03,five", "row 4, column 'close': 'five' is not a number"),
        ("date,close\n2024-01-02,5\n2024-02-30,6", "row 3.*'2024-02-30' is not a date"),
        ("date,close\n13/01/2024,5\n01/14/2024,6", "is not a date when read"),
        ("date,close\n2024-01-02,1,234.5\n", "3 cells, but 2 column names"),
        ("date,close\n2024-01-02,5\n2024-01-02,6", "KO 2024-01-02 is given twice, with close 5.0 and 6.0"),
        ("date,close,close\n2024-01-02,5,6", "two close columns"),
        ("date,close\n2024-01-02,inf", "not a finite number"),
        ("date,close\n2024-01-02,-5", "is negative"),
        ("date,close,volume\n2024-01-02,15,1\n2024-01-03,16,1\n2024-01-04,1", "cut off in row 4"),
        ("date,close\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_bad_files_get_a_message(text, message, tmp_path):
    (path := tmp_path / "KO.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_prices(path)


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx", ".json", ".gz"])
def test_a_damaged_container_gets_a_message(suffix, tmp_path):
    (path := tmp_path / f"KO{suffix}").write_text("date,close\n2024-01-02,5")
    with pytest.raises(InputError, match="cannot be read"):
        read_prices(path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_asked_for(encoding, tmp_path):
    (path := tmp_path / "sectors.csv").write_text("symbol,sector\nSAN,Santé\n", encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        read_sectors(path)
    assert read_sectors(path, ReadOptions(encoding=encoding))["sector"].tolist() == ["Santé"]


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/London", "America/New_York"])
def test_local_midnight_written_in_utc_keeps_its_day(zone):
    days = pd.bdate_range("2023-03-01", "2023-04-28")
    stamps = days.tz_localize(zone).tz_convert("UTC").astype(str)
    assert read_prices(pd.DataFrame({"date": stamps, "KO": 1.0})).bars.whole()["date"].tolist() == list(
        days.date
    )


@pytest.mark.parametrize(
    ("spelled", "ours"),
    [
        ("brk-b", "BRK.B"),
        ("BF/B", "BF.B"),
        (" aapl.us", "AAPL"),
        *((s, s) for s in ["VOD.L", "BTC-USD", "^GSPC"]),
    ],
)
def test_one_spelling_for_a_symbol(spelled, ours):
    assert canonical(spelled) == ours


def test_symbols_that_look_like_other_things_stay_symbols(tmp_path):
    symbols = ["0700", "MAR", "NA", "NAN", "NULL", "TRUE"]
    (path := tmp_path / "w.csv").write_text(
        "date,symbol,weight\n" + "".join(f"2024-01-02,{s},1\n" for s in symbols)
    )
    assert read_values(path)["symbol"].tolist() == symbols
