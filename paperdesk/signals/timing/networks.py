"""The paper's four networks, run as a batch of members whose weights are the rows of one matrix.

A saved fit is that matrix. Its forecasts must keep their last bit, so the arithmetic must keep its order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from paperdesk.arrays import Floats

HIDDEN = {"nn1": (16,), "nn2": (32, 16), "nn3": (32, 16, 8), "lstm": (32, 16, 8)}

States = dict[int, Tensor]  # by depth, where each recurrent layer ended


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
        fans = [(layer[2] if len(layer) == 3 else layer[0])[0] for layer in self.shapes]
        counts = [sum(rows * columns for rows, columns in layer) for layer in self.shapes]
        limits = np.repeat(fans, counts) ** -0.5
        weights: Floats = random.uniform(-1, 1, (members, len(limits))) * limits
        return weights

    def split(self, weights: Tensor) -> list[list[Tensor]]:
        """Views of (members, parameters) in the layers' shapes."""
        sizes = [rows * columns for layer in self.shapes for rows, columns in layer]
        pieces = iter(weights.split_with_sizes(sizes, 1))
        return [[next(pieces).view(-1, *shape) for shape in layer] for layer in self.shapes]

    def forward(
        self,
        weights: Tensor,
        sigmoids: int,
        sequences: Tensor,
        masks: Sequence[Tensor] = (),
        start: States | None = None,
    ) -> tuple[Tensor, States]:
        """From (sequences, steps, inputs) to (members, sequences x steps), and the last states.

        The first `sigmoids` members use the sigmoid, and the others ReLU. Each dropout mask multiplies a
        hidden layer's output. With `start`, every sequence continues from the end of one earlier sequence.
        """
        *hidden, (head, head_bias) = self.split(weights)
        activation, states = partial(_activation, sigmoids), dict(start or {})
        signal = sequences.flatten(0, 1).expand(len(weights), -1, -1)
        for depth, (weight, bias, *feedback) in enumerate(hidden):
            sums = torch.bmm(signal, weight).add_(bias)
            if feedback:
                layer = _lstm if depth == len(hidden) - 1 else partial(_recurrent, activation)
                by_step = sums.view(len(sums), *sequences.shape[:2], -1)
                signal, states[depth] = layer(by_step, feedback[0], states.get(depth))
            else:
                signal = activation(sums)
            if masks:
                signal = signal * masks[depth]
        return torch.bmm(head.mT, signal.mT).add_(head_bias).squeeze(1), states


def _activation(sigmoids: int, sums: Tensor) -> Tensor:
    if sigmoids in (0, sums.shape[0]):
        return sums.sigmoid_() if sigmoids else sums.relu_()
    first, rest = sums.split_with_sizes([sigmoids, sums.shape[0] - sigmoids])
    return torch.cat([first.sigmoid(), rest.relu()])


def _recurrent(
    activation: Callable[[Tensor], Tensor], sums: Tensor, feedback: Tensor, state: Tensor | None
) -> tuple[Tensor, Tensor]:
    """h(t) = f(x(t) W + b + h(t-1) U), the paper's equation 4. `sums` holds x(t) W + b."""
    states = []
    for step in sums.unbind(2):
        state = activation(step.clone() if state is None else torch.bmm(state, feedback) + step)
        states.append(state)
    return torch.stack(states, 2).flatten(1, 2), states[-1]


def _lstm(sums: Tensor, feedback: Tensor, start: Tensor | None) -> tuple[Tensor, Tensor]:
    """Equations 5 and 6, with the gates in nn.LSTM's order. Inside, signals are (member, unit, sequence)."""
    members, sequences, units = *sums.shape[:2], feedback.shape[1]
    # tanh(x) = 2 sigmoid(2x) - 1, so one sigmoid serves all four gates.
    doubling = feedback.new_tensor([1, 1, 2, 1]).repeat_interleave(units)[:, None]
    feedback, states = feedback.mT * doubling, []
    state, cell = sums.new_zeros((2, members, units, sequences)) + (0 if start is None else start)
    for step in sums.permute(2, 0, 3, 1).contiguous().mul_(doubling):
        admit, forget, candidate, emit = torch.baddbmm(step, feedback, state).sigmoid_().chunk(4, 1)
        cell = torch.addcmul((forget * cell).sub_(admit), admit, candidate, value=2)
        state = emit * cell.tanh()
        states.append(state)
    return torch.stack(states).permute(1, 3, 0, 2).contiguous().flatten(1, 2), torch.stack([state, cell])
