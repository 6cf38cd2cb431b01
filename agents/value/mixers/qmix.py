"""QMIX (Rashid et al., 2018), with the two-layer hypernetworks of its 2020 journal version."""

import torch
from torch import Tensor, nn

from marl_zoo.agents.networks.products import Linear, suits_kernels
from marl_zoo.agents.value.config import ValueConfig
from marl_zoo.agents.value.mixers.base import Mixer, chosen
from marl_zoo.agents.value.mixers.qmix_fused import FusedMixer
from marl_zoo.envs.spec import EnvSpec


class Qmix(Mixer):
    """ELU(q |W1(s)| + b1(s)) · |w2(s)| + b2(s), which rises with every utility."""

    cuts: Tensor

    def __init__(self, spec: EnvSpec, config: ValueConfig) -> None:
        super().__init__(spec, config)
        self.input_sizes = spec.n_agents, spec.state_size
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
        fits = (*utilities.shape, state.shape[1]) == (len(state), *self.input_sizes)
        if suits_kernels(state, sum(self.sizes)) and fits and not state.requires_grad:
            layers = self.first_layers, self.w1, self.w2, self.b2
            weights = [each for layer in layers for each in (layer.weight, layer.bias)]
            fused: Tensor = FusedMixer.apply(utilities, state.contiguous(), self.cuts, *weights)
            return fused
        for_w1, b1, for_w2, for_b2 = self.first_layers(state).split(self.sizes, dim=-1)
        w1 = self.w1(for_w1.relu()).abs().unflatten(-1, (q.shape[1], -1))
        w2 = self.w2(for_w2.relu()).abs()
        mixed = nn.functional.elu((utilities.unsqueeze(-1) * w1).sum(1) + b1)
        value: Tensor = (mixed * w2).sum(-1, keepdim=True) + self.b2(for_b2.relu())
        return value
