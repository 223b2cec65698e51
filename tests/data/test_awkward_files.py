"""Files that contradict themselves, layouts that are easily misread, and files past a limit."""

import gzip
import json

import pandas as pd
import pytest

import paperdesk
from paperdesk.data.exporter import export_data, list_data
from paperdesk.data.files import formats
from paperdesk.data.files.weights import read_values
from paperdesk.data.importer import import_data
from paperdesk.errors import InputError

EVENTS = "date,close,dividend,split"


@pytest.fixture
def saved(tmp_path):
    """A file, from rows that " / " separates."""

    def save(rows, name="AA.csv"):
        (path := tmp_path / "files" / name).parent.mkdir(exist_ok=True)
        path.write_text(rows.replace(" / ", "\n") + "\n")
        return path

    return save


def stored(*columns, table="bars"):
    return export_data("d", table)[list(columns)].to_csv(index=False, header=False).split()


def held():
    """What 10,000 becomes."""
    paperdesk.backtest("buy-and-hold", "d", "held", cash=10_000, fill="same-close", cost="0", fractional=True)
    return 10_000 + paperdesk.pnl("held", by="day")["pnl"].sum()


def test_a_dividend_and_a_reverse_split_on_one_day(saved):
    rows = "2023-03-01,30,50,0,1 / 2023-03-02,30,50,0,1 / 2023-03-03,50,50,70,0.25"
    import_data(saved(f"date,close,adj_close,dividend,split / {rows}"), name="d")
    assert held() == pytest.approx(10_000)


@pytest.mark.parametrize(
    ("rows", "basis", "said"),
    [
        ("Date,Close,Adj Close / 2023-03-01,4,0.01 / 2023-03-02,4,-1", None, "negative for AA on 2023-03-02"),
        ("Date,AA.Close,AA.Adjusted / 2023-03-01,4,-1", None, "negative for AA on 2023-03-01"),
        (f"{EVENTS} / 2023-03-01,50,0,1 / 2023-03-02,50,0,4", "raw", r"AA on 2023-03-02.*\+300%"),
        (f"{EVENTS} / 2023-03-01,10,0,1 / 2023-03-02,5,0,0.5", None, "AA on 2023-03-02.*split of 0.5"),
        (f"{EVENTS} / 2023-03-01,1.5,0,1 / 2023-03-02,1.5,24,1", None, r"AA on 2023-03-02.*\+1,600%"),
        (
            f"{EVENTS} / 2023-03-01,80,0,1 / 2023-03-02,20,0,4 / 2023-03-03,20,0,2",
            None,
            "AA on 2023-03-02.*twice",
        ),
        (
            f"{EVENTS},adj_close / 2023-03-01,51,0,1,25 / 2023-03-02,50,1,1,25 / 2023-03-03,25,0,1,25",
            None,
            "AA on 2023-03-03.*adj_close",
        ),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(saved, rows, basis, said):
    with pytest.raises(InputError, match=said):
        import_data(saved(rows), name="d", basis=basis)
    assert list_data().empty


def test_prices_that_move_part_of_the_way_at_a_split_need_a_basis(saved):
    prices = saved(f"{EVENTS} / 2023-03-01,100,0,1 / 2023-03-02,90.5,0,1.25")
    with pytest.raises(InputError, match=r"AA goes from 100 to 90.5 .* 2023-03-02\. Give --basis raw"):
        import_data(prices, name="d")
    import_data(prices, name="d", basis="raw")
    assert stored("close") == ["100.0", "90.5"]


def test_a_refusal_says_when_its_closes_are_not_the_files(saved):
    with pytest.raises(InputError, match=r"from 50 to 50.*splits undone.*new shares for each old one"):
        import_data(saved(f"{EVENTS} / 2023-03-01,100,0,1 / 2023-03-02,50,0,0.5"), name="d")


def test_an_event_is_checked_against_the_prices_of_other_files(saved):
    import_data(saved(f"{EVENTS} / 2023-03-01,50,0,1 / 2023-03-02,50,0,1"), name="d")
    with pytest.raises(InputError, match=r"AA on 2023-03-03.*\+300%"):
        import_data(saved(f"{EVENTS} / 2023-03-03,50,0,4"), name="d")
    for event in ("split,4", "dividend,150"):
        with pytest.raises(InputError, match=r"AA on 2023-03-02.*\+300%"):
            import_data(name="d", events=saved(f"date,symbol,kind,value / 2023-03-02,AA,{event}", "e.csv"))
    import_data(name="d", events=saved("date,symbol,kind,value / 2023-03-03,AA,split,4", "e.csv"))
    with pytest.raises(InputError, match=r"AA on 2023-03-03.*\+300%"):
        import_data(saved(f"{EVENTS} / 2023-03-03,50,0,1"), name="d")


def test_a_folder_with_a_file_for_each_day_is_checked_as_a_whole(saved):
    saved(f"symbol,{EVENTS} / AA,2023-03-01,50,0,1 / BB,2023-03-01,5,0,1", "1.csv")
    last = saved(f"symbol,{EVENTS} / AA,2023-03-02,50,0,4 / BB,2023-03-02,5,0,1", "2.csv")
    with pytest.raises(InputError, match=r"AA on 2023-03-02.*\+300%"):
        import_data(last.parent, name="d")


def test_an_adjusted_file_among_raw_ones_can_be_left_out(saved, cli):
    import_data(saved(f"{EVENTS} / 2023-03-01,5,0,1"), name="d")
    saved(f"{EVENTS} / 2023-03-02,5,0,1")
    command = "data", "import", saved("date,close / 2023-03-02,6", "BB.csv").parent, "--name", "d"
    assert "--skip-bad" in cli(*command).stderr
    assert cli(*command, "--skip-bad").returncode == 0
    assert stored("symbol") == ["AA", "AA"]


@pytest.mark.parametrize("kind", ["split", "jump"])
def test_the_events_table_cancels_or_confirms_a_doubted_event(saved, kind):
    events = saved(f"date,symbol,kind,value / 2023-03-02,AA,{kind},1", "e.csv")
    prices = saved(f"{EVENTS} / 2023-03-01,50,0,1 / 2023-03-02,50,0,1.5")
    import_data(prices, name="d", basis="raw", events=events)
    assert held() == pytest.approx({"split": 10_000, "jump": 15_000}[kind])


def test_yahoos_faulty_files(shared):
    with pytest.raises(InputError, match=r"on 2023-03-29.*split of 5"):
        import_data(shared / "yahoo-faults" / "4063-T-1d-bad-stock-split.csv", name="d", symbol="A")
    fund = shared / "yahoo-faults" / "JENYX-1d-cg-double-count.csv"
    with pytest.raises(InputError, match=r"adj_close.*NAME=skip"):
        import_data(fund, name="d", symbol="A")
    assert import_data(fund, name="d", symbol="A", columns={"Adj Close": "skip"})["basis"] == "raw"


@pytest.mark.parametrize(
    "last", ["1,2023-03-03,Y,0,-0.6", "1,2023-03-03,Y,,-0.6", "1,2023-03-03,N,,-0.2 / 1,2023-03-06,Y,,-0.5"]
)
def test_crsps_delisting_return_on_a_row_without_a_price(saved, last):
    other = "2,2023-03-02,N,5,0 / 2,2023-03-03,N,,0.1 / 2,2023-03-06,N,6,0.1 / 2,2023-03-07,Y,3,-0.5"
    rows = f"PERMNO,DlyCalDt,DlyDelFlg,DlyPrc,DlyRet / 1,2023-03-02,N,10,0 / {last} / {other}"
    import_data(saved(rows), name="d")
    events = export_data("d", "events")
    assert events["kind"].tolist() == ["delist", "delist"]
    assert events["value"].fillna(0).tolist() == pytest.approx([-0.6, 0])
    assert export_data("d", symbols=["2"])["adj_close"].tolist() == pytest.approx([5, 6.05, 3.025])


@pytest.mark.parametrize("header", [",AA US Equity,,BB US Equity", "Date,AA,Date,BB", "Date,AA,Date.1,BB"])
def test_each_symbol_keeps_its_own_dates(saved, header):
    path = saved(f"{header} / 2023-03-01,10,2023-03-03,50 / 2023-03-02,11,,")
    import_data(path, name="d")
    assert stored("date", "close") == ["2023-03-01,10.0", "2023-03-02,11.0", "2023-03-03,50.0"]
    assert export_data("d")["symbol"].str[:2].tolist() == ["AA", "AA", "BB"]
    with pytest.raises(InputError, match="several columns of dates"):
        read_values(path)


def test_a_second_column_of_dates_is_never_passed_over(saved):
    import_data(saved(",Date,AA,Date.1,BB / 0,2023-03-01,10,2023-03-03,50"), name="d")
    assert stored("date", "symbol") == ["2023-03-01,AA", "2023-03-03,BB"]
    with pytest.raises(InputError, match="several columns of dates"):
        import_data(saved("AA,Date,BB,Date.1 / 10,2023-03-01,50,2023-03-03"), name="d")
    for header in ("Date,AA,Seen,BB", "Date,PX_LAST,Date,PX_VOLUME"):
        with pytest.raises(InputError, match="several columns of dates"):
            import_data(saved(f"{header} / 2023-03-01,10,2023-03-03,50"), name="d")


@pytest.mark.parametrize("permno", ["10001.0", '"10,001"', "10 001", "10.001"])
def test_a_permno_that_a_spreadsheet_has_formatted(saved, permno):
    import_data(saved(f"PERMNO,date,PRC,RET / {permno},20230301,5,0"), name="d")
    assert stored("symbol") == ["10001"]


@pytest.mark.parametrize(
    "rows",
    [
        "dividends / AA,2023-03-03,49,49,10,1 / AA,2023-03-02,50,50,10,0 / AA,2023-03-01,50,100,10,0",
        "closeadj / AA,2023-03-01,50,100,10,49 / AA,2023-03-02,50,50,10,49 / AA,2023-03-03,49,49,10,49",
    ],
)
def test_sharadars_close_is_not_taken_for_the_traded_one(saved, rows):
    result = import_data(saved(f"ticker,date,close,closeunadj,volume,{rows}"), name="d")
    assert result["basis"] == "adjusted"
    assert stored("close", "volume") == ["100.0,5.0", "50.0,10.0", "49.0,10.0"]
    assert export_data("d")["adj_close"].tolist() == pytest.approx([49, 49, 49])


@pytest.mark.parametrize("cell", ["['AA', 'BB']", '[""AA"",""BB""]', "['AA' 'BB']", "('AA', 'BB')", "AA; BB"])
def test_a_list_of_members_in_one_cell(saved, cell):
    import_data(name="d", membership=saved(f'date,tickers / 2023-03-01,"{cell}"'))
    assert stored("symbol", table="membership") == ["AA", "BB"]


def test_a_funds_holdings_are_members_from_the_day_in_its_title(saved):
    path = saved(
        'iShares Core ETF / Fund Holdings as of,"Jun 07, 2024" / Inception Date,"May 15, 2000" / Stock,"-" / '
        "\u00a0 / Ticker,Name,Type,Sector,Asset Class,Weight (%),Price / "
        '"AA","A INC","EQUITY","Energy","Equity",'
        '"6.1","1,200.5" / "-","RIGHTS","EQUITY","Energy","Equity","0","1" / "USD","USD CASH","CASH","Cash",'
        '"Cash","0.1","100" / \u00a0 / "The content herein is owned, or licensed, by its publisher."'
    )
    import_data(name="d", membership=path, sectors=path)
    assert stored("symbol", "start", table="membership") == ["AA,2024-06-07"]
    assert stored("symbol", "sector", table="sectors") == ["AA,Energy"]


def test_a_symbol_with_an_at_sign(saved):
    import_data(saved("date,symbol,close / 2023-03-01,A@B,10 / 2023-03-02,A@B,10"), name="d")
    held()
    assert paperdesk.fills("held")["symbol"].tolist() == ["A@B"]


@pytest.mark.parametrize(
    ("name", "rows", "bars"),
    [
        ("p.csv", "ticker,close,window_start / AA,5,1677646800000000000", ["2023-03-01,AA"]),
        (
            "SP_SPX, 1D.csv",
            "time,close / -120600,5 / -34200,5 / 138600,6",
            ["1969-12-30,SPX", "1969-12-31,SPX", "1970-01-02,SPX"],
        ),
        ("SP_SPX, 1D (1).csv", "time,close / -3121407238,5", ["1871-02-01,SPX"]),
        ("NAM-INDIA.NS.csv", "date,close / 2023-03-01,5", ["2023-03-01,NAM-INDIA.NS"]),
    ],
)
def test_ordinary_names_and_stamps(saved, name, rows, bars):
    import_data(saved(rows, name), name="d")
    assert stored("date", "symbol") == bars


def test_a_date_with_its_time_in_digits_is_no_unix_time(saved):
    with pytest.raises(InputError, match="not a date"):
        import_data(saved("date,close / 202303011600,5"), name="d")


def test_dots_between_thousands_beside_a_decimal_point(saved):
    import_data(saved("date,close,volume / 2023-03-01,12.5,1.311.194 / 2023-03-02,12.125,311.194"), name="d")
    assert stored("close", "volume") == ["12.5,1311194.0", "12.125,311194.0"]
    with pytest.raises(InputError, match="--decimal"):
        import_data(saved("date,close,volume / 2023-03-01,12.125,1.311.194"), name="d")


def test_a_column_can_be_skipped(saved):
    columns = {"volume": "skip", "Volumme": "skip"}
    result = import_data(saved("date,close,volume / 2023-03-01,5,lots"), name="d", columns=columns)
    assert any("changed nothing for Volumme," in notice for notice in result["notices"])
    import_data(saved("2023-03-02,7,6"), name="d", header=["date", "skip", "close"])
    assert stored("close", "volume") == ["5.0,", "6.0,"]


@pytest.mark.parametrize(
    ("rows", "skipped"),
    [
        ("PERMNO,date,PRC,RET,SHROUT / 1,20230301,5,0,100", "SHROUT"),
        ("date,AA.Close,AA.Beta / 2023-03-01,5,1", "AA.Beta"),
        ("date,AA,BB,Remark / 2023-03-01,5,6,quiet", "Remark"),
    ],
)
def test_unused_columns_are_named(saved, rows, skipped):
    assert f"These columns were skipped: {skipped}." in import_data(saved(rows), name="d")["notices"]


def test_a_folders_problems_are_listed_at_once_and_can_be_left_out(saved):
    folder = saved(f"{EVENTS} / 2023-03-01,5,0,1 / 2023-03-02,5,0,1").parent
    saved(f"{EVENTS} / 2023-03-01,five,0,1", "BB.csv")
    saved(f"symbol,{EVENTS} / CC,2023-03-01,1,0,1 / CC,2023-03-02,1,24,1 / DD,2023-03-02,1,0,1", "two.csv")
    saved(f"{EVENTS} / 2150-03-01,5,0,1", "EE.csv")
    weeks = pd.date_range("2022-01-07", periods=20, freq="7D")
    saved(" / ".join([EVENTS, *(f"{day:%F},5,0,1" for day in weeks)]), "FF.csv")
    with pytest.raises(InputError, match=r"(?s)4 problems.*--skip-bad.*BB.csv.*EE.csv.*CC on 2023-03-02.*FF"):
        import_data(folder, name="d")
    assert list_data().empty
    notices = import_data(folder, name="d", skip_bad=True)["notices"]
    assert sum(notice.startswith("Left out") for notice in notices) == 4
    assert set(stored("symbol")) == {"AA", "DD"}


def test_replacing_keeps_the_stored_bars_of_a_file_that_is_left_out(saved):
    folder = saved("date,close / 2023-03-01,5").parent
    saved("date,close / 2023-03-01,6", "BB.csv")
    import_data(folder, name="d")
    saved("date,close / 2023-03-01,7")
    saved("date,close / 2023-03-01,six", "BB.csv")
    import_data(folder, name="d", replace=True, skip_bad=True)
    assert stored("symbol", "close") == ["AA,7.0", "BB,6.0"]


@pytest.mark.parametrize("before", ["", "2023-03-01,99 / "])
def test_a_midday_close_is_corrected_and_rescales_nothing(saved, before):
    import_data(saved("date,close / 2023-02-28,98 / 2023-03-01,99 / 2023-03-02,92"), name="d")
    import_data(saved(f"date,close / {before}2023-03-02,100 / 2023-03-03,100 / 2023-03-06,100"), name="d")
    assert export_data("d")[["close", "adj_close"]].T.values.tolist() == [[98, 99, 100, 100, 100]] * 2


def test_a_midday_close_after_a_rebasing_stays_on_the_stored_level(saved):
    import_data(saved("date,close / 2023-02-28,200 / 2023-03-01,198"), name="d")
    import_data(saved("date,close / 2023-02-28,100 / 2023-03-01,99 / 2023-03-02,92"), name="d")
    import_data(saved("date,close / 2023-03-02,100 / 2023-03-03,101"), name="d")
    assert export_data("d")["adj_close"].tolist() == [200, 198, 200, 202]


def test_one_close_cannot_tell_a_split_from_a_correction(saved):
    import_data(saved("date,close / 2023-03-01,99 / 2023-03-02,100"), name="d")
    with pytest.raises(InputError, match="correction or a split"):
        import_data(saved("date,close / 2023-03-02,50 / 2023-03-03,50"), name="d")


def test_stored_bars_are_not_rewritten_for_a_jump_at_a_seam(saved):
    header = "Date,Close,Adj Close,Dividends,Stock Splits"
    import_data(saved(f"{header} / 2023-03-01,50,50,0,0"), name="d")
    with pytest.raises(InputError, match="overlaps"):
        import_data(saved(f"{header} / 2023-03-02,45,45,0,0 / 2023-03-03,45,45,0,1.5"), name="d")


HEAD = b"date,close\n" + b"2023-03-01,5\n" * 100


@pytest.mark.parametrize(
    ("name", "content", "limit"),
    [
        ("AA.csv", lambda: b"1" * (formats.MOST_LINE_LENGTH + 1), "characters a line"),
        ("AA.csv", lambda: HEAD + b"1" * (2 * formats.MOST_LINE_LENGTH), "characters a line"),
        ("AA.csv", lambda: b"date" + b",A" * formats.MOST_COLUMNS, "columns"),
        ("AA.csv.gz", lambda: gzip.compress(bytes(formats.MOST_LINE_LENGTH + 1)), "characters a line"),
        ("AA.csv.gz", lambda: gzip.compress(HEAD + b"\n" * 22 * 10**6), "unpacked bytes"),
        ("AA.json", lambda: b"[" * 100_000, "levels of nesting"),
        ("AA.json", lambda: json.dumps([dict.fromkeys(range(50_001), 1)]).encode(), "columns"),
    ],
)
def test_a_file_past_a_limit(tmp_path, name, content, limit):
    (path := tmp_path / name).write_bytes(content())
    with pytest.raises(InputError, match=rf"over the limit of [\d,]+ {limit}"):
        import_data(path, name="d")
