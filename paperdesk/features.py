"""The vocabulary of features under its public name: `from paperdesk.features import field`."""

from paperdesk.signals.features import (
    Feature,
    FeatureSet,
    adjusted,
    alpha158,
    evaluate,
    field,
    maximum,
    minimum,
    where,
)

__all__ = [
    "Feature",
    "FeatureSet",
    "adjusted",
    "alpha158",
    "evaluate",
    "field",
    "maximum",
    "minimum",
    "where",
]
