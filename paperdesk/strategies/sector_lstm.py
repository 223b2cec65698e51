"""Each day, long the stocks that the sector LSTM likes best and short those that it likes least."""

from typing import Literal

from paperdesk.errors import InputError
from paperdesk.market.market import Market
from paperdesk.signals.model import Model
from paperdesk.signals.sector_lstm.model import SERIES, ForestModel, SectorModel, covariate_names
from paperdesk.strategies.ranking import ModelRanking
from paperdesk.strategies.settings import Ensemble, Epochs, KeepInLeg, check_daily, setting, unused

_WINDOWS_A_BATCH = 512
_FOREST = ("trees", "tree_share", "leaf")
_LSTM = ("layers", "hidden", "embedding", "covariates", "dropout", "epochs", "patience", "learning_rate")


class SectorLstm(ModelRanking):
    """Döbelt's LSTM with a sector embedding, refitted each January by default."""

    keep: KeepInLeg = True
    learner: Literal["lstm", "forest"] = setting("lstm", "the LSTM, or a random forest")
    years: int = setting(3, "years that each fit learns from", ge=1, le=100)
    ensemble: Ensemble = 1
    layers: int = setting(SectorModel.layers, "LSTM layers", ge=1, le=10)
    hidden: int = setting(SectorModel.hidden, "units in each layer", ge=1, le=1024)
    embedding: int = setting(SectorModel.embedding, "its size; 0 ignores sectors", ge=0, le=64)
    covariates: bool = setting(False, "also read oil, gold, the VIX and yields")
    dropout: float = setting(SectorModel.dropout, "after each layer", ge=0, lt=1)
    training: Literal["stretches", "windows"] = setting("stretches", "windows is the paper's")
    epochs: Epochs = SectorModel.epochs
    patience: int | None = setting(None, "epochs without a gain; 2 to 20 by default, by size", ge=1)
    learning_rate: float = setting(SectorModel.learning_rate, "AdamW's", gt=0, le=1)
    trees: int = setting(ForestModel.trees, "in the forest", ge=1, le=10_000)
    tree_share: float = setting(ForestModel.tree_share, "of the rows, for each tree", gt=0, le=1)
    leaf: int = setting(ForestModel.leaf, "the fewest rows in a tree's leaf", ge=1)

    def model(self) -> Model:
        if self.learner == "forest":
            forest = self.model_dump(include={"years", *_FOREST})
            return ForestModel(**forest, seeds=self.ensemble)
        lstm = self.model_dump(include={"years", *_LSTM})
        if self.training == "windows":
            lstm |= {"stretch": 1, "batch": _WINDOWS_A_BATCH}
        return SectorModel(**lstm, seeds=self.ensemble)

    def unused_settings(self, market: Market) -> dict[str, str]:
        names = (*_LSTM, "training") if self.learner == "forest" else _FOREST
        return super().unused_settings(market) | unused(f"with learner={self.learner}", *names)

    def _check_data(self, market: Market) -> None:
        check_daily("sector-lstm", market)
        if self.learner == "forest":
            return
        if self.embedding and not any(market.sectors(len(market.dates) - 1)):
            raise InputError(
                "The data set has no sectors. Add them with `paperdesk data import --sectors FILE`, "
                "or run the variant without the embedding: --set embedding=0."
            )
        if self.covariates and not covariate_names(market.macro.names(market.dates[-1])):
            names = ", ".join(aliases[0] for aliases in SERIES)
            raise InputError(
                f"The data set has none of the covariates ({names}). "
                "Add some with `paperdesk data import --macro FILE`, or leave out --set covariates=true."
            )
