"""QMIX (Rashid et al., 2018), with the two-layer hypernetworks of its 2020 journal version."""

from torch import Tensor, nn

from marl_zoo.agents.networks.products import Linear
from marl_zoo.agents.value.config import ValueConfig
from marl_zoo.agents.value.mixers.base import Mixer, chosen
from marl_zoo.envs.spec import EnvSpec


class Qmix(Mixer):
    """ELU(q |W1(s)| + b1(s)) · |w2(s)| + b2(s), which rises with every utility."""

    def __init__(self, spec: EnvSpec, config: ValueConfig) -> None:
        super().__init__(spec, config)
        mixing, hypernet = config.mixing_size, config.hypernet_size
        # The first layers of all four hypernetworks read the state, so they are one product.
        self.sizes = [hypernet, mixing, hypernet, mixing]
        self.first_layers = Linear(spec.state_size, sum(self.sizes))
        self.w1 = Linear(hypernet, spec.n_agents * mixing)
        self.w2 = Linear(hypernet, mixing)
        self.b2 = Linear(mixing, 1)

    def forward(self, q: Tensor, action: Tensor, action_mask: Tensor, state: Tensor) -> Tensor:
        for_w1, b1, for_w2, for_b2 = self.first_layers(state).split(self.sizes, dim=-1)
        w1 = self.w1(for_w1.relu()).abs().unflatten(-1, (q.shape[1], -1))
        w2 = self.w2(for_w2.relu()).abs()
        mixed = nn.functional.elu((chosen(q, action).unsqueeze(-1) * w1).sum(1) + b1)
        value: Tensor = (mixed * w2).sum(-1, keepdim=True) + self.b2(for_b2.relu())
        return value
