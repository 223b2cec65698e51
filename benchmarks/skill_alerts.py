"""How often a live model's alert comes for a steady signal, and how soon for a dead one.

python -m benchmarks.skill_alerts

Each forecast's rank correlation is drawn around the signal's level, with fat tails and a spread that
persists, as on real stocks. The rule is applied after every forecast, as a live account does.
"""

import numpy as np
import pandas as pd

from paperdesk.signals.skill import WINDOW, estimate, has_fallen

SPREAD = 0.1  # of one forecast's rank correlation


def correlations(random: np.random.Generator, level: float, count: int, horizon: int) -> np.ndarray:
    """Those of forecasts whose returns overlap share their shocks."""
    size = count + horizon - 1
    drift = np.convolve(random.normal(size=size + 39), np.ones(40) / np.sqrt(40), "valid")
    shocks = random.standard_t(5, size) * np.sqrt(3 / 5) * np.exp(0.3 * drift - 0.09)
    return level + SPREAD * np.convolve(shocks, np.ones(horizon), "valid") / np.sqrt(horizon)


def first_alert(
    random: np.random.Generator,
    validated: float,
    live: float,
    days: int,
    horizon: int = 1,
    held_out: int = 150,
) -> float:
    """The number of forecasts at the first alert; infinite where there is none."""
    validation = estimate(correlations(random, validated, held_out, horizon), horizon)
    realised = correlations(random, live, days, horizon)
    for count in range(1, days + 1):
        window = realised[max(0, count - WINDOW) : count]
        if has_fallen(estimate(window, horizon), validation, len(window) / horizon, False):
            return count
    return np.inf


def main(accounts: int = 1000) -> None:
    random, rows = np.random.default_rng(0), []
    for horizon, validated, live in [
        *((horizon, 0.05, 0.05) for horizon in (1, 5, 21)),
        *((1, level, 0.0) for level in (0.02, 0.05, 0.1)),
        (5, 0.1, 0.0),
    ]:
        first = np.array([first_alert(random, validated, live, 756, horizon) for _ in range(accounts)])
        shares = [(first <= days).mean() for days in (252, 756)]
        rows.append((horizon, validated, live, *shares, np.median(first)))
    columns = ["horizon", "validation", "live", "in_one_year", "in_three_years", "median_days"]
    print(pd.DataFrame(rows, columns=columns).to_string(index=False))


if __name__ == "__main__":
    main()
