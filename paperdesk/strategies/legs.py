"""A book by rules: choose each leg's names, weight them, neutralise, scale, and skip the small trades."""

import numpy as np
import pandas as pd

from paperdesk.arrays import NO_COLUMNS, Array, Floats, Ints
from paperdesk.market.view import MarketView
from paperdesk.strategies.base import Context, Targets, Trail
from paperdesk.strategies.construction import (
    MARKET_CAP,
    Construction,
    NoBookError,
    field_today,
    held_weights,
    known_risk,
    neutral_rows,
)
from paperdesk.strategies.optimiser import Problem, solve

_WORTH_SAYING = 0.95  # of the target volatility
_NO_WEIGHT = 1e-8  # what is left of a name that neutralising takes out


def equal_legs(settings: Construction, scores: Floats, view: MarketView, account: Context) -> Targets | None:
    """The papers' book, which `legs_by_rules` would give too, but several times more slowly."""
    ranked = (np.isfinite(scores) & view.universe).nonzero()[0]
    if not (count := _leg_size(settings, len(ranked))):
        return None
    worst, best = _ends(ranked, scores[ranked], count, view)
    longs = best if settings.long else NO_COLUMNS
    columns = np.concatenate([longs, worst]) if settings.short else longs
    weights = np.empty(len(columns))
    weights[: len(longs)], weights[len(longs) :] = settings.long / count, -settings.short / count
    if not settings.keep:
        return Targets(columns, weights)
    stays = (account.shares[columns] + account.pending[columns]) * weights > 0
    return Targets(columns[~stays], weights[~stays], columns[stays])


def legs_by_rules(
    settings: Construction, scores: Floats, view: MarketView, account: Context
) -> Targets | None:
    eligible = np.isfinite(scores) & view.universe
    if settings.weighting == "value" and eligible.any():
        eligible &= np.isfinite(field_today(view, MARKET_CAP, eligible, positive=True))
    ranked = eligible.nonzero()[0]
    if not (count := _leg_size(settings, len(ranked))):
        return None
    rows, merits = neutral_rows(settings.neutral, view), np.zeros(view.width)
    merits[ranked] = _neutral_scores(settings, scores[ranked], rows[:, ranked], ranked, view)
    names, notes = " and ".join(settings.neutral), {}
    while True:
        sides, rules = _sides(settings, merits, ranked, count, view, account)
        columns = sides.nonzero()[0]
        weights = _leg_weights(settings, merits - merits[ranked].mean(), sides, view)
        if (neutral := _neutralised(weights[columns], rows[:, columns])) is not None:
            break
        if count == len(ranked) // 2:
            raise NoBookError(f"no book with legs of these sizes was neutral to {names}. Score more stocks.")
        count = min(2 * count, len(ranked) // 2)
        notes["off_target"] = f"On {view.date} each leg needed {count} names to be neutral to {names}."
    steps = {"score": scores[columns], "leg_weight": weights[columns]}
    said = [f"Each leg has {count} of {len(ranked)} names, at {settings.weighting} weights."]
    if settings.neutral:
        steps["neutral_weight"] = weights[columns] = neutral
        said.append(f"They were ranked net of {names}, and reweighted to have no such exposure.")
    if settings.neutral or settings.target_vol:
        scale, sentence, limit = _scale(settings, weights, view, account)
        if sentence:
            weights *= scale
            steps["scaled_weight"] = weights[columns]
            said.append(sentence)
        if limit:
            notes["off_target"] = f"On {view.date} the book was held back by {limit}. {sentence}"
    held = held_weights(view, account)[columns]
    weights, pending = weights[columns], account.pending[columns]
    stays = (account.shares[columns] + pending) * weights > 0
    if settings.no_trade_band:
        stays &= (abs(weights - held) < settings.no_trade_band) & (pending == 0)
        rules[columns[stays]] = "That is within the no-trade band"
    elif settings.resizes or not settings.keep:
        stays[:] = False
    trail = Trail(" ".join(said), columns, steps | {"held_weight": held, "rule": rules[columns]})
    return Targets(columns[~stays], weights[~stays], columns[stays], notes=notes, trail=trail)


def _leg_size(settings: Construction, names: int) -> int:
    most = names // 2 if settings.long and settings.short else names
    return min(
        most, settings.top if settings.fraction is None else max(1, int(names * settings.fraction + 1e-9))
    )


def _ends(columns: Ints, scores: Floats, count: int, view: MarketView) -> tuple[Ints, Ints]:
    """The lowest and the highest. A tie at the edge of a leg is settled by name, not by a column's place."""
    ordered = np.sort(scores)
    worst, best = columns[scores <= ordered[count - 1]], columns[scores >= ordered[-count]]
    if len(worst) == len(best) == count:
        return worst, best
    columns = columns[np.lexsort((view.securities[columns], scores))]
    return columns[:count], columns[-count:]


def _neutral_scores(
    settings: Construction, scores: Floats, rows: Floats, ranked: Ints, view: MarketView
) -> Floats:
    """Scores less what the exposures explain, so that the legs are nearly neutral as they are chosen.

    Within a sector the best is paired with the worst, and so on inward. Each scores half their gap, so
    they enter together.
    """
    if not settings.neutral:
        return scores
    design = np.vstack([rows, np.ones(len(scores))])
    if len(scores) > 2 * len(design):  # of fewer, the fit would leave only rounding errors to rank
        scores = scores - np.linalg.lstsq(design @ design.T, design @ scores)[0] @ design
    if "sector" not in settings.neutral:
        return scores
    sectors = pd.factorize(view.sectors[ranked])[0]
    order = np.lexsort((view.securities[ranked].astype(str), scores, sectors))
    sizes, paired = np.bincount(sectors), np.empty(len(scores))
    partners = np.repeat(2 * sizes.cumsum() - sizes - 1, sizes) - np.arange(len(order))
    paired[order] = (scores[order] - scores[order[partners]]) / 2
    # Where pairs tie, as scores of a few values make them, both legs must prefer the same sector.
    nudged: Floats = paired * (1 + 1e-12 * sectors)
    return nudged


def _sides(
    settings: Construction, merits: Floats, ranked: Ints, count: int, view: MarketView, account: Context
) -> tuple[Floats, Array]:
    """1 for a long and -1 for a short. Holdings within the exit rank stay, and the best fill the rest."""
    sides, rules = np.zeros(view.width), np.full(view.width, np.nan, object)
    exit_rank = settings.exit_rank or count
    if settings.exit_fraction:
        exit_rank = int(len(ranked) * settings.exit_fraction + 1e-9)
    # A holding that ranks among the other leg's entries changes sides.
    exit_rank = min(exit_rank, len(ranked) - count * bool(settings.long and settings.short))
    worst, best = _ends(ranked, merits[ranked], max(count, exit_rank), view)
    for side, size, leg in ((1, settings.long, best), (-1, settings.short, worst)):
        if size:
            leg = leg[np.lexsort((view.securities[leg], merits[leg]))][::-side]
            is_new = (account.shares[leg] + account.pending[leg]) * side <= 0
            places = is_new.argsort(kind="stable")[:count]
            sides[leg[places]] = side
            rules[leg[places[places >= count]]] = (
                f"It stays because it ranks within the exit rank, {exit_rank}"
            )
    return sides, rules


def _leg_weights(settings: Construction, leads: Floats, sides: Floats, view: MarketView) -> Floats:
    """`leads` are the scores less their mean."""
    if settings.weighting == "score":
        sizes = np.maximum(leads * sides, 0)
    elif settings.weighting == "inverse-vol":
        sizes = known_risk(view).variances ** -0.5
    elif settings.weighting == "value":
        sizes = view.array(MARKET_CAP, 1)[0]
    else:
        sizes = np.ones(view.width)
    weights = np.zeros(view.width)
    for side, share in zip((1, -1), settings.legs, strict=True):
        if share:
            leg = sizes[sides == side]
            weights[sides == side] = side * share * (leg / leg.sum() if leg.any() else 1 / len(leg))
    return weights


def _neutralised(weights: Floats, rows: Floats) -> Floats | None:
    """The nearest weights without exposure that keep each name's side and each leg's size, if any do."""
    if not len(rows):
        return weights
    sides, gross, none = np.sign(weights), abs(weights).sum(), np.zeros(len(weights))
    sums = np.append(np.zeros(len(rows)), [gross, weights.sum()])
    nearest = Problem(
        alpha=none,
        loadings=np.empty((len(weights), 0)),
        specific=1 / np.maximum(abs(weights), 1e-3 * gross / len(weights)),
        risk_aversion=1.0,
        held=none,
        benchmark=weights,
        lower=np.minimum(sides, 0) * gross,
        upper=np.maximum(sides, 0) * gross,
        rows=np.vstack([rows, sides, abs(sides)]),
        least=sums,
        most=sums,
    )
    status, neutral, _ = solve(nearest)
    return np.where(abs(neutral) > _NO_WEIGHT, neutral, 0.0) if status == "solved" else None


def _scale(
    settings: Construction, weights: Floats, view: MarketView, account: Context
) -> tuple[float, str, str | None]:
    """What the weights are multiplied by, the sentence that says so, and a limit that clearly cut that."""
    caps, volatility = account.caps, known_risk(view).volatility(weights) if settings.target_vol else 0.0
    wanted = settings.target_vol / volatility if settings.target_vol else 1.0
    room = {f"--max-gross {caps.gross:g}": caps.gross / abs(weights).sum()}
    if caps.position:  # cutting the largest alone would undo the neutrality or the volatility
        room[f"--max-position {caps.position:g}"] = caps.position / abs(weights).max()
    if caps.net is not None and (net := abs(weights.sum())) > _NO_WEIGHT:
        room[f"--max-net {caps.net:g}"] = caps.net / net
    limit = min(room, key=room.__getitem__)
    scale = min(wanted, room[limit])
    reached = f", to a predicted volatility of {scale * volatility:.1%}" if volatility else ""
    cut = f", which is all that {limit} allows" if scale < wanted else ""
    sentence = f"The weights were multiplied by {scale:.3g}{reached}{cut}." if reached or cut else ""
    return scale, sentence, limit if scale < _WORTH_SAYING * wanted else None
