"""Each paper's experiment, run through accounts and the ledger. `framework` says how to write one."""

# Name -> module in this package, which has a function `study(run)`. Each is imported only when it is used.
STUDIES = {
    "deep-pricing": "deep_pricing",
    "market-timing": "market_timing.study",
    "neural-portfolio": "neural_portfolio",
    "sector-lstm": "sector_lstm",
    "takeuchi": "takeuchi",
}
