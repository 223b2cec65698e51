"""Layers that run many small networks at once, each with its own weights.

Signals are (members, rows, units), where the rows are sequences of equal length laid end to end. Gradients
are written out, because at this size autograd's book-keeping costs more than the arithmetic. A backward pass
covers only as many leading rows as its gradient has, so validation rows can share the forward pass.
"""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

_sigmoid_backward = torch.ops.aten.sigmoid_backward.grad_input
_relu_backward = torch.ops.aten.threshold_backward.grad_input


@dataclass(frozen=True)
class Activation:
    """Sigmoid for the first `sigmoids` members and ReLU for the others, in place."""

    sigmoids: int
    members: int

    def apply(self, sums: Tensor) -> Tensor:
        if self.sigmoids in (0, self.members):
            return sums.sigmoid_() if self.sigmoids else sums.relu_()
        sums[: self.sigmoids].sigmoid_()
        sums[self.sigmoids :].relu_()
        return sums

    def back(self, gradient: Tensor, outputs: Tensor) -> Tensor:
        if self.sigmoids:
            own = gradient[: self.sigmoids]
            _sigmoid_backward(own, outputs[: self.sigmoids], grad_input=own)
        if self.sigmoids < self.members:
            own = gradient[self.sigmoids :]
            _relu_backward(own, outputs[self.sigmoids :], 0, grad_input=own)
        return gradient


class Layer(Protocol):
    """The input's weighted sums come from the network; a layer does what follows."""

    def forward(self, sums: Tensor, steps: int, resume: bool) -> Tensor:
        """With `resume`, every sequence continues from where the last call's single sequence ended."""

    def backward(self, gradient: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The gradients of the sums and of the feedback weights, if any."""


class Dense:
    def __init__(self, activation: Activation) -> None:
        self._activation = activation

    def forward(self, sums: Tensor, steps: int, resume: bool) -> Tensor:
        self._outputs = self._activation.apply(sums)
        return self._outputs

    def backward(self, gradient: Tensor) -> tuple[Tensor, list[Tensor]]:
        return self._activation.back(gradient, self._outputs[:, : gradient.shape[1]]), []


class Recurrent:
    """h(t) = f(x(t) W + h(t-1) U + b): the paper's equation 4."""

    def __init__(self, activation: Activation, feedback: Tensor) -> None:
        self._activation = activation
        self._feedback = feedback

    def forward(self, sums: Tensor, steps: int, resume: bool) -> Tensor:
        first, *later = _by_step(sums, steps).unbind(2)
        first = first + self._states[:, :, -1] @ self._feedback if resume else first.contiguous()
        states = [self._activation.apply(first)]
        for own in later:
            states.append(self._activation.apply(torch.bmm(states[-1], self._feedback).add_(own)))
        self._states: Tensor = torch.stack(states, 2)
        return self._states.flatten(1, 2)

    def backward(self, gradient: Tensor) -> tuple[Tensor, list[Tensor]]:
        gradient = _by_step(gradient, self._states.shape[2])
        states, feedback = self._states[:, : gradient.shape[1]], self._feedback.mT
        slopes = self._activation.back(torch.ones_like(gradient), states)
        direct, slope = gradient.mul_(slopes).unbind(2), slopes.unbind(2)
        for step in range(len(direct) - 2, -1, -1):
            direct[step].addcmul_(torch.bmm(direct[step + 1], feedback), slope[step])
        return gradient.flatten(1, 2), [_feedback_gradient(states, gradient)]


class Lstm:
    """Equations 5 and 6, with the gates in nn.LSTM's order: input, forget, candidate, output."""

    def __init__(self, feedback: Tensor) -> None:
        self._feedback = feedback
        # tanh(x) = 2 sigmoid(2x) - 1, so one sigmoid serves all four gates.
        self._doubling = feedback.new_tensor([1, 1, 2, 1]).repeat_interleave(feedback.shape[1])[:, None]

    def forward(self, sums: Tensor, steps: int, resume: bool) -> Tensor:
        # Inside, signals are (step, member, unit, sequence), which keeps each gate in one block of memory.
        gates = _by_step(sums, steps).permute(2, 0, 3, 1).contiguous().mul_(self._doubling)
        feedback = self._feedback.mT * self._doubling
        shape = (steps + 1, *feedback.shape[::2], gates.shape[3])
        states, cells = gates.new_zeros(shape), gates.new_zeros(shape)
        if resume:
            states[0], cells[0] = self._states[-1], self._cells[-1]
        squashed = torch.empty_like(cells[1:])
        state, cell, tanh_cell = states.unbind(), cells.unbind(), squashed.unbind()
        admit, forget, half_candidate, emit = (gate.unbind() for gate in gates.chunk(4, 2))
        for step, own in enumerate(gates.unbind()):
            own.baddbmm_(feedback, state[step]).sigmoid_()
            torch.mul(forget[step], cell[step], out=cell[step + 1]).sub_(admit[step])
            cell[step + 1].addcmul_(admit[step], half_candidate[step], value=2)
            torch.mul(emit[step], torch.tanh(cell[step + 1], out=tanh_cell[step]), out=state[step + 1])
        self._gates, self._squashed = gates, squashed
        self._states: Tensor = states
        self._cells: Tensor = cells
        self._outputs = states[1:].permute(1, 3, 0, 2).contiguous()
        return self._outputs.flatten(1, 2)

    def backward(self, gradient: Tensor) -> tuple[Tensor, list[Tensor]]:
        gradient = _by_step(gradient, len(self._gates))
        sequences, gates, squashed = gradient.shape[1], self._gates, self._squashed
        of_states = torch.zeros_like(squashed)
        of_states[..., :sequences] = gradient.permute(2, 0, 3, 1)
        admit, forget, half_candidate, emit = gates.chunk(4, 2)
        # Each gate's slope with respect to the cell or, for the output gate, to the state.
        of_gates = torch.cat([2 * half_candidate - 1, self._cells[:-1], 4 * admit, squashed], 2)
        _sigmoid_backward(of_gates, gates, grad_input=of_gates)
        cell_slope = torch.addcmul(emit, self._states[1:], squashed, value=-1).unbind()
        by_gate = torch.unflatten(of_gates, 2, (4, -1))
        of_cell_gates, of_emit = by_gate[:, :, :3].unbind(), by_gate[:, :, 3].unbind()
        of_state, of_step, kept = of_states.unbind(), of_gates.unbind(), forget.unbind()
        of_cell = torch.zeros_like(of_state[0])
        for_three_gates = of_cell[:, None]
        for step in reversed(range(len(gates))):
            of_cell.addcmul_(of_state[step], cell_slope[step])
            of_cell_gates[step].mul_(for_three_gates)
            of_emit[step].mul_(of_state[step])
            if step:
                of_state[step - 1].baddbmm_(self._feedback, of_step[step])
                of_cell.mul_(kept[step])
        of_sums = of_gates[..., :sequences].permute(1, 3, 0, 2).contiguous()
        return of_sums.flatten(1, 2), [_feedback_gradient(self._outputs[:, :sequences], of_sums)]


def _by_step(rows: Tensor, steps: int) -> Tensor:
    return rows.view(rows.shape[0], -1, steps, rows.shape[2])


def _feedback_gradient(states: Tensor, of_sums: Tensor) -> Tensor:
    earlier = states.clone()
    earlier[:, :, -1] = 0  # a sequence's last state feeds nothing
    return torch.bmm(earlier.flatten(1, 2)[:, :-1].mT, of_sums.flatten(1, 2)[:, 1:])
