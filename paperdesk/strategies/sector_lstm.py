"""Each day, long the stocks that the sector LSTM likes best and short those that it likes least."""

from typing import Literal

from pydantic import Field

from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.signals.model import Model
from paperdesk.signals.sector_lstm.model import SERIES, ForestModel, SectorModel, covariate_names
from paperdesk.strategies.ranking import ModelRanking

_WINDOWS_A_BATCH = 512


class SectorLstm(ModelRanking):
    """Döbelt's LSTM with a sector embedding, refitted each January."""

    keep: bool = Field(default=True, description="leave alone a name that stays in its leg")
    learner: Literal["lstm", "forest"] = Field(default="lstm", description="the LSTM, or a random forest")
    years: int = Field(default=3, ge=1, le=100, description="years that each fit learns from")
    ensemble: int = Field(default=1, ge=1, le=100, description="seeds to average")
    layers: int = Field(default=SectorModel.layers, ge=1, le=10, description="LSTM layers")
    hidden: int = Field(default=SectorModel.hidden, ge=1, le=1024, description="units in each layer")
    embedding: int = Field(
        default=SectorModel.embedding, ge=0, le=64, description="its size; 0 ignores sectors"
    )
    covariates: bool = Field(default=False, description="also read oil, gold, the VIX and yields")
    dropout: float = Field(default=SectorModel.dropout, ge=0, lt=1, description="after each layer")
    training: Literal["stretches", "windows"] = Field(
        default="stretches", description="windows is the paper's"
    )
    epochs: int = Field(default=SectorModel.epochs, ge=1, description="at most")
    patience: int = Field(
        default=SectorModel.patience, ge=1, description="epochs without a better validation loss"
    )
    learning_rate: float = Field(default=SectorModel.learning_rate, gt=0, le=1, description="AdamW's")
    trees: int = Field(default=ForestModel.trees, ge=1, le=10_000, description="in the forest")
    tree_share: float = Field(
        default=ForestModel.tree_share, gt=0, le=1, description="of the rows, for each tree"
    )
    leaf: int = Field(default=ForestModel.leaf, ge=1, description="the fewest rows in a tree's leaf")

    def model(self) -> Model:
        if self.learner == "forest":
            forest = self.model_dump(include={"years", "trees", "tree_share", "leaf"})
            return ForestModel(**forest, seeds=self.ensemble)
        lstm = self.model_dump(include=set(SectorModel.__dataclass_fields__))
        if self.training == "windows":
            lstm |= {"stretch": 1, "batch": _WINDOWS_A_BATCH}
        return SectorModel(**lstm, seeds=self.ensemble)

    def check(self, market: Market) -> None:
        if market.about.frequency != "daily":
            raise InputError("sector-lstm needs daily bars, and this data set's are monthly. Choose another.")
        if self.learner == "forest":
            return
        if self.embedding and not any(market.sectors(len(market.dates) - 1)):
            raise InputError(
                "The data set has no sectors. Add them with `paperdesk data import --sectors FILE`, "
                "or run the variant without the embedding: --set embedding=0."
            )
        if self.covariates and not covariate_names(market.macro.names(market.dates[-1])):
            names = ", ".join(own[0] for own in SERIES)
            raise InputError(
                f"The data set has none of the covariates ({names}). "
                "Add some with `paperdesk data import --macro FILE`, or leave out --set covariates=true."
            )
