"""One stable-baselines3 policy that plays the whole team."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from marl_zoo.agents.policy import Policy
from marl_zoo.agents.sb3.view import FlatView
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.spec import EnvSpec

if TYPE_CHECKING:
    from stable_baselines3.common.policies import BasePolicy

OBSERVATION_LIMIT = 10.0
VARIANCE_FLOOR = 1e-8


class CentralPolicy(Policy):
    """Carries `VecNormalize`'s observation statistics, which SB3 itself would pickle."""

    centralised = True
    mean: Tensor
    var: Tensor
    count: Tensor

    def __init__(self, spec: EnvSpec, network: "BasePolicy", *, normalize: bool) -> None:
        super().__init__(spec)
        self.network = network
        self.normalize = normalize
        self.view = FlatView(spec)
        zeros = torch.zeros(self.view.observation_space.shape, dtype=torch.float64)
        self.register_buffer("mean", zeros)
        self.register_buffer("var", zeros + 1)
        self.register_buffer("count", zeros.new_zeros(()))

    def forward(self, obs: Tensor, action_mask: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.act(obs, None, action_mask, memory)

    def act(
        self,
        obs: Tensor,
        state: Tensor | None,
        action_mask: Tensor,
        memory: Tensor,
        *,
        deterministic: bool = True,
    ) -> tuple[Tensor, Tensor]:
        if state is None:
            raise UserError(
                "This policy is centralised: it reads the state too. "
                "Give `predict` the Gymnasium view's observation."
            )
        seen = self.view.observation(obs, state, action_mask)
        if self.normalize:
            mean, var = self.mean.numpy(force=True), self.var.numpy(force=True)
            seen = (seen - mean) / (var + VARIANCE_FLOOR) ** 0.5
            seen = seen.clip(-OBSERVATION_LIMIT, OBSERVATION_LIMIT).astype("float32")
        joint, _ = self.network.predict(seen, deterministic=deterministic)
        return self.view.action(joint, action_mask), memory
