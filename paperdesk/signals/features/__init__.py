"""Features: causal expressions of prices and fields, like `field("returns").rolling(20).std().rank()`."""

from paperdesk.signals.features.evaluation import FeatureSet, evaluate
from paperdesk.signals.features.expressions import Feature, adjusted, field, maximum, minimum, where
from paperdesk.signals.features.price_volume import alpha158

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
