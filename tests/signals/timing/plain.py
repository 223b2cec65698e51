"""The timing networks as ordinary modules, trained one at a time: what the population must match."""

import copy

import torch
from torch import nn

from paperdesk.signals.timing.search import PATIENCE


class Dense(nn.Module):
    def __init__(self, inputs, units, activation):
        super().__init__()
        self.linear, self.activation = nn.Linear(inputs, units), activation

    def forward(self, sequences):
        return self.activation(self.linear(sequences))


class Elman(Dense):
    """nn.RNN has no sigmoid."""

    def __init__(self, inputs, units, activation):
        super().__init__(inputs, units, activation)
        self.feedback = nn.Linear(units, units, bias=False)

    def forward(self, sequences):
        states = []
        for sums in self.linear(sequences).unbind(1):
            states.append(self.activation(sums + self.feedback(states[-1]) if states else sums))
        return torch.stack(states, 1)


class Lstm(nn.LSTM):
    def __init__(self, inputs, units):
        super().__init__(inputs, units, batch_first=True)
        nn.init.zeros_(self.bias_hh_l0).requires_grad_(False)

    def forward(self, sequences):
        return super().forward(sequences)[0]


class Plain(nn.Sequential):
    def __init__(self, architecture, weights, sigmoid, dropout=0.0):
        activation = torch.sigmoid if sigmoid else torch.relu
        sizes = list(zip((architecture.inputs, *architecture.hidden), architecture.hidden, strict=False))
        hidden = [(Elman if architecture.recurrent else Dense)(*size, activation) for size in sizes]
        if architecture.recurrent:
            hidden[-1] = Lstm(*sizes[-1])
        layers = [part for layer in hidden for part in (layer, nn.Dropout(dropout))]
        super().__init__(*layers, nn.Linear(sizes[-1][1], 1), nn.Flatten(0))
        self.to(weights.dtype)
        pieces = [piece[0] for layer in architecture.split(weights[None]) for piece in layer]
        with torch.no_grad():
            for parameter, piece in zip(self.in_population_order(), pieces, strict=True):
                parameter.copy_(piece.T.reshape(parameter.shape))

    def in_population_order(self):
        for layer in self:
            if isinstance(layer, Lstm):
                yield from (layer.weight_ih_l0, layer.bias_ih_l0, layer.weight_hh_l0)
            else:
                yield from layer.parameters()

    def flat(self):
        return torch.cat([weights.detach().t().flatten() for weights in self.in_population_order()])


def train_alone(architecture, start, settings, member, sample, epochs):
    """The network at its best epoch, that epoch, and its validation loss."""
    network = Plain(architecture, start[member], settings.sigmoid[member], settings.dropout[member])
    optimiser = torch.optim.Adam(
        network.in_population_order(), settings.rate[member], weight_decay=settings.decay[member], fused=True
    )
    rows, sequences = sample.training_rows, sample.training_rows // sample.inputs.shape[1]
    best_loss, best_epoch, best = float("inf"), 0, None
    for epoch in range(1, epochs + 1):
        optimiser.zero_grad()
        nn.functional.huber_loss(network.train()(sample.inputs[:sequences]), sample.targets[:rows]).backward()
        optimiser.step()
        with torch.no_grad():
            forecasts = network.eval()(sample.inputs[sequences:])
            loss = nn.functional.huber_loss(forecasts, sample.targets[rows:]).item()
        if loss < best_loss:
            best_loss, best_epoch, best = loss, epoch, copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= PATIENCE:
            break
    network.load_state_dict(best)
    return network, best_epoch, best_loss
