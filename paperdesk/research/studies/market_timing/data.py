"""The market-timing paper's own data: the monthly index, with every predictor known as its month ends."""

import pandas as pd

from paperdesk.data.dataset import DataSet, Version
from paperdesk.data.macro_series import WELCH_GOYAL
from paperdesk.errors import InputError
from paperdesk.market.tables import About, current_rows
from paperdesk.workspace import Workspace

_ORIGIN = "looks_ahead_derived_from"


def macro_table(source: Version) -> pd.DataFrame:
    """Every series by the end of its period, whenever it was published."""
    rows = current_rows(source, "macro").drop_duplicates(["series", "date"], keep="last")
    return rows.pivot(index="date", columns="series", values="value")


def paper_data(workspace: Workspace, source: Version, dividends: bool) -> str:
    """Write the data set, unless it is up to date, and return its name. It looks ahead, and is named so."""
    returns = "crsp_spvw" if dividends else "crsp_spvwx"
    dataset = DataSet(workspace, f"{source.name[:36]}.lookahead-{'total' if dividends else 'price'}")
    with dataset.locked():
        if dataset.latest_number():
            origin = dataset.version().notes.get(_ORIGIN)
            if origin == source.fingerprint:
                return dataset.name
            if origin is None:
                raise InputError(
                    f"The study needs the name {dataset.name!r}, which one of your data sets has."
                )
        series = macro_table(source).filter(WELCH_GOYAL).rename_axis(columns="series")
        index = 100 * (1 + series[returns].dropna()).cumprod()
        bars = pd.DataFrame({"symbol": "SP500", "close": index, "adj_close": index}).reset_index()
        macro = series.stack().dropna().rename("value").reset_index()
        staged = dataset.stage(
            overwrite={"bars": bars, "macro": macro.assign(known=macro["date"])},
            about=About(frequency="monthly"),
            notes={_ORIGIN: source.fingerprint},
        )
        return dataset.publish(staged).name
