"""How critics read actions where the environment offers no features of its own."""

import torch
from torch import Tensor

from marl_zoo.envs.action_features import ActionFeatures
from marl_zoo.envs.spec import EnvSpec


class RawActions(ActionFeatures):
    """All agents' actions side by side, without the padding."""

    columns: Tensor
    owned: Tensor

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__()
        columns = spec.real_actions().flatten().nonzero().flatten()
        owned = columns // spec.action_size == torch.arange(spec.n_agents).view(-1, 1, 1)
        self.register_buffer("columns", columns, persistent=False)
        self.register_buffer("owned", owned.float(), persistent=False)

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        flat = action.flatten(-2)
        return flat if flat.shape[-1] == len(self.columns) else flat.index_select(-1, self.columns)

    def unilateral(self, state: Tensor, own: Tensor, others: Tensor) -> Tensor:
        return torch.lerp(self(state, others), self(state, own), self.owned)


class Top(ActionFeatures):
    def __init__(self, inner, k, gain):
        super().__init__()
        self.inner, self.k, self.gain = inner, k, gain

    def top(self, f):
        if self.k:
            f = f.topk(min(self.k, f.shape[-1])).values
        return (f - 0.5) * self.gain

    def forward(self, state, action):
        return self.top(self.inner(state, action))

    def unilateral(self, state, own, others):
        return self.top(self.inner.unilateral(state, own, others))
