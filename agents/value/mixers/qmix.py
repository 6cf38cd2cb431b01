"""QMIX (Rashid et al., 2018), with the two-layer hypernetworks of its 2020 journal version."""

from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from marl_zoo.agents.networks.products import Linear, suits_kernels
from marl_zoo.agents.value.config import ValueConfig
from marl_zoo.agents.value.mixers.base import Mixer, chosen
from marl_zoo.envs.spec import EnvSpec


class Qmix(Mixer):
    """ELU(q |W1(s)| + b1(s)) · |w2(s)| + b2(s), which rises with every utility."""

    cuts: Tensor

    def __init__(self, spec: EnvSpec, config: ValueConfig) -> None:
        super().__init__(spec, config)
        mixing, hypernet = config.mixing_size, config.hypernet_size
        # The first layers of all four hypernetworks read the state, so they are one product.
        self.sizes = [hypernet, mixing, hypernet, mixing]
        self.first_layers = Linear(spec.state_size, sum(self.sizes))
        self.w1 = Linear(hypernet, spec.n_agents * mixing)
        self.w2 = Linear(hypernet, mixing)
        self.b2 = Linear(mixing, 1)
        widths = torch.tensor([0, *self.sizes, spec.n_agents * mixing, mixing, 1])
        self.register_buffer("cuts", widths.cumsum(0), persistent=False)

    def forward(self, q: Tensor, action: Tensor, action_mask: Tensor, state: Tensor) -> Tensor:
        utilities = chosen(q, action)
        if suits_kernels(state, sum(self.sizes)) and not state.requires_grad:
            fused: Tensor = _FusedMixer.apply(
                utilities, state.contiguous(), self.cuts, *self.parameters()
            )  # type: ignore[no-untyped-call]
            return fused
        for_w1, b1, for_w2, for_b2 = self.first_layers(state).split(self.sizes, dim=-1)
        w1 = self.w1(for_w1.relu()).abs().unflatten(-1, (q.shape[1], -1))
        w2 = self.w2(for_w2.relu()).abs()
        mixed = nn.functional.elu((utilities.unsqueeze(-1) * w1).sum(1) + b1)
        value: Tensor = (mixed * w2).sum(-1, keepdim=True) + self.b2(for_b2.relu())
        return value


class _FusedMixer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, utilities: Tensor, state: Tensor, cuts: Tensor, *layers: Tensor
    ) -> Tensor:
        from marl_zoo.agents.value.mixers.qmix_kernels import forward

        weights, biases = layers[::2], torch.cat(layers[1::2])
        widths = len(biases), len(weights[2]), 1
        outputs, mixed, value = (state.new_empty(len(state), width) for width in widths)
        turned = (weight.T.contiguous() for weight in weights)
        forward(utilities, state, cuts, *turned, biases[None], outputs, mixed, value)
        ctx.save_for_backward(utilities, state, cuts, *weights, outputs, mixed)
        return value

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_value: Tensor) -> tuple[Tensor | None, ...]:
        from marl_zoo.agents.value.mixers.qmix_kernels import BLOCK, backward

        utilities, state, cuts, *weights, outputs, mixed = ctx.saved_tensors
        parts, width = torch.get_num_threads(), outputs.shape[1]
        scratch, d_utilities = state.new_empty(parts, BLOCK, width), torch.empty_like(utilities)
        sums = [state.new_zeros(parts, *each.shape) for each in (*weights, outputs[0])]
        given = utilities, state, cuts, *weights[1:], outputs, mixed, d_value.contiguous()
        backward(*given, scratch, d_utilities, *sums)
        *d_weights, d_biases = (each.sum(0) for each in sums)
        pairs = zip(d_weights, d_biases.split([len(each) for each in weights]), strict=True)
        return d_utilities, None, None, *chain(*pairs)
