"""Perceptrons: plain ones, and stacks of one per agent that run as one batched product."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from marl_zoo.agents.networks.products import Linear, affine, linear

_RELU = nn.ReLU()


class Perceptron(nn.Sequential):
    """A sequence in which our linear layers apply the ReLU that follows them, as they write."""

    def forward(self, input: Tensor, *, relu: bool = False, skip: int = 0) -> Tensor:
        """`relu` rectifies the result too. `skip` leaves out that many of the first modules."""
        waiting = [*self, *[_RELU] * relu][skip:]
        while waiting:
            module = waiting.pop(0)
            if type(module) in (Linear, StackedLinear) and waiting and type(waiting[0]) is nn.ReLU:
                input, waiting = module(input, relu=True), waiting[1:]
            else:
                input = module(input)
        return input


def mlp(*sizes: int) -> Perceptron:
    """Linear layers from `sizes[0]` inputs to `sizes[-1]` outputs, with ReLUs between."""
    return _chain([Linear(*pair) for pair in pairwise(sizes)])


def group_equal(keys: Iterable[Hashable]) -> list[int]:
    """A group number for each agent, the same where the keys (such as sizes) are equal."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


class StackedLinear(nn.Module):
    """One linear layer per agent, from [N, B, in] to [N, B, out].

    Each starts as `nn.Linear` would with that agent's `fan_in`, its inputs less the padding.
    Agents with the same number in `groups` share a layer, so parameters lead with the group.
    """

    groups: Tensor | None

    def __init__(
        self,
        n_agents: int,
        in_features: int,
        out_features: int,
        *,
        fan_in: Sequence[int] | None = None,
        groups: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        apart = list(range(n_agents))
        groups = list(groups or apart)
        fan_in = fan_in or [in_features] * n_agents
        count = max(groups) + 1
        bound = torch.tensor([fan_in[groups.index(group)] ** -0.5 for group in range(count)])

        def uniform(rows: int) -> nn.Parameter:
            unit = torch.empty(count, rows, out_features).uniform_(-1, 1)
            return nn.Parameter(unit * bound.view(-1, 1, 1))

        self.weight = uniform(in_features)
        self.bias = uniform(1)
        index = None if count == 1 or groups == apart else torch.tensor(groups)
        self.register_buffer("groups", index, persistent=False)

    def forward(self, inputs: Tensor, *, relu: bool = False) -> Tensor:
        weight: Tensor = self.weight
        bias: Tensor = self.bias
        if len(weight) == 1:
            return linear(inputs, weight.squeeze(0).t(), bias.flatten(), relu=relu)
        if self.groups is not None:
            weight, bias = weight.index_select(0, self.groups), bias.index_select(0, self.groups)
        return affine(inputs, weight, bias, relu=relu)


def stacked_mlp(
    n_agents: int,
    *sizes: int,
    fan_in: Sequence[int] | None = None,
    groups: Sequence[int] | None = None,
) -> Perceptron:
    """One `mlp` per agent, from [N, B, in] to [N, B, out]. `fan_in` is the first layer's."""
    layers = [
        StackedLinear(n_agents, *pair, fan_in=None if depth else fan_in, groups=groups)
        for depth, pair in enumerate(pairwise(sizes))
    ]
    return _chain(layers)


def _chain(layers: Sequence[nn.Module]) -> Perceptron:
    hidden = [module for layer in layers[:-1] for module in (layer, nn.ReLU())]
    return Perceptron(*hidden, layers[-1])
