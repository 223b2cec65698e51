"""Each paper's experiment, run through accounts and the ledger. `framework` says how to write one."""

# Each has a module of its name in this package, which is imported only when it is used.
STUDIES = ["deep-pricing", "market-timing", "neural-portfolio", "sector-lstm", "takeuchi"]
