import csv
import io

import pandas as pd
import pytest

from paperdesk.spreadsheets import to_csv


@pytest.mark.parametrize("text", ["plain", "a,b", 'é "q"', "two\nlines", "one\rline"])
def test_csv_reads_back_exactly_and_holds_no_formula(text):
    frame = pd.DataFrame(
        {
            "=name": ["=1+1", text, None],
            "number": [0.1 + 0.2, -1e-7, None],
            "mixed": [1, True, -2.5],
            "date": pd.to_datetime(["2020-01-02", None, "2020-01-03"]),
        }
    )
    to_csv(frame, file := io.StringIO(newline=""))
    assert list(csv.reader(io.StringIO(file.getvalue(), newline=""))) == [
        ["'=name", "number", "mixed", "date"],
        ["'=1+1", "0.30000000000000004", "1", "2020-01-02"],
        [text.replace("\r", "\n"), "-1e-7", "True", ""],
        ["", "", "-2.5", "2020-01-03"],
    ]
