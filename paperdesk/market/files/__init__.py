"""Reads users' files, and DataFrames, into tidy tables with canonical symbols and naive dates."""

from paperdesk.market.files.listings import read_events, read_membership, read_sectors, read_spells_or_lists
from paperdesk.market.files.macro import read_macro
from paperdesk.market.files.opening import Source
from paperdesk.market.files.options import ReadOptions
from paperdesk.market.files.prices import Prices, read_prices
from paperdesk.market.files.values import read_characteristics, read_values

__all__ = [
    "Prices",
    "ReadOptions",
    "Source",
    "read_characteristics",
    "read_events",
    "read_macro",
    "read_membership",
    "read_prices",
    "read_sectors",
    "read_spells_or_lists",
    "read_values",
]
