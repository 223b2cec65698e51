"""The 33-40-4-50-2 network."""

from collections.abc import Mapping

from torch import Tensor, nn

from paperdesk.arrays import Array
from paperdesk.signals.devices import as_tensor

HIDDEN, CODE, _CLASSIFIER = 40, 4, 50

Weights = Mapping[str, Array]


class Classifier(nn.Module):
    """With ReLU throughout, or with the units that the Boltzmann machines have."""

    def __init__(self, inputs: int, pretrained: bool, encoder: Weights | None = None) -> None:
        super().__init__()
        first, bottleneck = nn.Linear(inputs, HIDDEN), nn.Linear(HIDDEN, CODE)
        # Stocks for which all four units are off share one score, so each unit starts well on.
        nn.init.ones_(bottleneck.bias)
        units = (nn.Sigmoid(), nn.Identity()) if pretrained else (nn.ReLU(), nn.ReLU())
        self.encoder = nn.Sequential(first, units[0], bottleneck, units[1])
        self.head = nn.Sequential(nn.Linear(CODE, _CLASSIFIER), nn.ReLU(), nn.Linear(_CLASSIFIER, 2))
        if encoder:
            self.encoder.load_state_dict({name: as_tensor(values) for name, values in encoder.items()})

    def forward(self, inputs: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(inputs))
        return logits
