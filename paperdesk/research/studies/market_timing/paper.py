"""The figures of the market-timing paper's tables 1 to 10."""

from pathlib import Path

import pandas as pd

# Printed as percentages, and held here as fractions.
PERCENT = ("r2", "cer", "mean", "deviation", "drawdown", "worst_month", "turnover")
# Slope, p-value and R2. The first five need the user's own series, by these names.
DRIVERS = {
    "dib_g": (0.198, 0.002, 0.03907),
    "dib_pi": (0.188, 0.019, 0.03523),
    "unbex": (0.115, 0.127, 0.01318),
    "minus_surplus": (0.037, 0.561, 0.00141),
    "rabex": (0.098, 0.144, 0.00962),
    "vix": (0.104, 0.177, 0.01084),
    "volatility": (0.004, 0.908, 0.00002),
}


def paper_figures() -> pd.DataFrame:
    """By case and measure, with a column for each model. The MSPE is in units of 0.0001."""
    figures = pd.read_csv(Path(__file__).with_suffix(".csv"), index_col=["case", "measure"])
    figures.loc[figures.index.isin(PERCENT, level="measure")] /= 100
    return figures
