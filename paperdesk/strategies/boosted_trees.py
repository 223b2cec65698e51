"""The standard baseline of machine-learned stock ranking: boosted trees on price and volume features."""

from datetime import date
from typing import Annotated, Any

from pydantic import BeforeValidator

from paperdesk.errors import unknown_name
from paperdesk.market.market import Market
from paperdesk.signals.model import Model
from paperdesk.signals.trees import TreesModel
from paperdesk.strategies.ranking import ModelRanking
from paperdesk.strategies.settings import Ensemble, check_daily, check_several_stocks, name_list, setting


def _names(given: Any) -> tuple[str, ...]:
    return tuple(sorted(name_list(given)))


class BoostedTrees(ModelRanking):
    """LightGBM on 158 price and volume features and the fields that you name, refitted each January."""

    top: int = setting(50, "names in each leg", ge=1)
    fields: Annotated[tuple[str, ...], BeforeValidator(_names)] = setting((), "the data set's, to read too")
    years: int = setting(TreesModel.years, "that each fit sees, at most", ge=1, le=200)
    train_until: date | None = setting(None, "after this day, keep one fit that ends on it")
    horizon: int = setting(TreesModel.horizon, "bars that a label spans", ge=1, le=1000)
    validation: float = setting(TreesModel.validation, "share of the days that stops training", gt=0, le=0.5)
    max_rows: int = setting(TreesModel.max_rows, "beyond these, a fit skips days evenly", ge=1000)
    ensemble: Ensemble = 1
    trees: int = setting(TreesModel.trees, "at most", ge=1, le=100_000)
    patience: int = setting(TreesModel.patience, "trees without a better validation loss", ge=1)
    learning_rate: float = setting(TreesModel.learning_rate, "each tree's weight", gt=0, le=1)
    depth: int = setting(TreesModel.depth, "of a tree, at most", ge=1, le=64)
    leaves: int = setting(TreesModel.leaves, "of a tree, at most", ge=2, le=4096)
    feature_share: float = setting(TreesModel.feature_share, "of the features, for each tree", gt=0, le=1)
    l1: float | None = setting(None, "penalty on leaves; by default it grows with the rows", ge=0)
    l2: float | None = setting(None, "penalty on leaves; by default it grows with the rows", ge=0)

    def model(self) -> Model:
        names = set(TreesModel.__dataclass_fields__) - {"refit"}  # which the account sets
        return TreesModel(**self.model_dump(include=names), seeds=self.ensemble)

    def _check_data(self, market: Market) -> None:
        check_daily("boosted-trees", market)
        check_several_stocks(market)
        for name in self.fields:
            if name not in market.fields.first_known:
                remedy = "`paperdesk data import --fields FILE` adds fields."
                raise unknown_name("field in the data set", name, market.fields.first_known, remedy)
