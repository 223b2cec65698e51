"""The paper's four networks, as a batch of members whose weights are the rows of one matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from paperdesk.arrays import Floats
from paperdesk.signals.timing.layers import Activation, Dense, Layer, Lstm, Recurrent

HIDDEN = {"nn1": (16,), "nn2": (32, 16), "nn3": (32, 16, 8), "lstm": (32, 16, 8)}


@dataclass(frozen=True)
class Architecture:
    kind: str
    inputs: int

    @property
    def hidden(self) -> tuple[int, ...]:
        return HIDDEN[self.kind]

    @property
    def recurrent(self) -> bool:
        return self.kind == "lstm"

    @cached_property
    def shapes(self) -> list[list[tuple[int, int]]]:
        """Each layer's input weights, bias and, if it is recurrent, feedback weights."""
        shapes, inputs = [], self.inputs
        for depth, units in enumerate(self.hidden, 1):
            sums = 4 * units if self.recurrent and depth == len(self.hidden) else units
            shapes.append([(inputs, sums), (1, sums)] + [(units, sums)] * self.recurrent)
            inputs = units
        return [*shapes, [(inputs, 1), (1, 1)]]

    def initial_weights(self, members: int, random: np.random.Generator) -> Floats:
        """Uniform within the limits that nn.Linear and nn.RNN use."""
        fans = [(own[2] if len(own) == 3 else own[0])[0] for own in self.shapes]
        counts = [sum(rows * columns for rows, columns in own) for own in self.shapes]
        limits = np.repeat(fans, counts) ** -0.5
        result: Floats = random.uniform(-1, 1, (members, len(limits))) * limits
        return result

    def split(self, weights: Tensor) -> list[list[Tensor]]:
        """Views of (members, parameters) in the layers' shapes."""
        sizes = [rows * columns for own in self.shapes for rows, columns in own]
        pieces = iter(weights.split_with_sizes(sizes, 1))
        return [[next(pieces).view(-1, *shape) for shape in own] for own in self.shapes]


class Networks:
    """The first `sigmoids` members use the sigmoid, the others ReLU."""

    def __init__(self, architecture: Architecture, weights: Tensor, sigmoids: int) -> None:
        self._members = len(weights)
        *self._hidden, (head, self._head_bias) = architecture.split(weights)
        self._head = head.mT
        activation = Activation(sigmoids, self._members)
        self._layers: list[Layer] = [Dense(activation) for _ in self._hidden]
        if architecture.recurrent:
            *plain, last = (own[2] for own in self._hidden)
            self._layers = [*(Recurrent(activation, feedback) for feedback in plain), Lstm(last)]

    def forward(self, sequences: Tensor, masks: Sequence[Tensor] = (), resume: bool = False) -> Tensor:
        """(sequences, steps, inputs) to (members, 1, rows). Each mask multiplies a hidden layer's output."""
        signal = sequences.flatten(0, 1).expand(self._members, -1, -1)
        self._inputs, self._masks = [signal], masks
        for depth, (layer, (weight, bias, *_)) in enumerate(zip(self._layers, self._hidden, strict=True)):
            signal = layer.forward(torch.bmm(signal, weight).add_(bias), sequences.shape[1], resume)
            if masks:
                signal = signal * masks[depth]
            self._inputs.append(signal)
        return torch.bmm(self._head, signal.mT).add_(self._head_bias)

    def backward(self, of_outputs: Tensor) -> Tensor:
        """The weights' gradient, (members, parameters), from that of the last pass's leading rows."""
        rows = of_outputs.shape[2]
        pieces = [torch.bmm(of_outputs, self._inputs[-1][:, :rows]), of_outputs.sum(2)]
        gradient = torch.bmm(of_outputs.mT, self._head)
        for depth in reversed(range(len(self._layers))):
            of_sums, of_feedback = self._layers[depth].backward(gradient.mul_(self._masks[depth][:, :rows]))
            pieces[:0] = [torch.bmm(self._inputs[depth][:, :rows].mT, of_sums), of_sums.sum(1), *of_feedback]
            if depth:
                gradient = torch.bmm(of_sums, self._hidden[depth][0].mT)
        return torch.cat([piece.flatten(1) for piece in pieces], 1)
