"""The Gymnasium view in the form that stable-baselines3 recommends.

Observations are flattened, as by `FlattenObservation`, and continuous actions run from −1 to 1,
as after `RescaleAction`.
"""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from marl_zoo.envs.conversion import Array, team_layout
from marl_zoo.envs.spec import EnvSpec
from marl_zoo.envs.views.team import team_action_space, team_observation_space


class FlatView:
    def __init__(self, spec: EnvSpec) -> None:
        self.layout = team_layout(spec)
        self.discrete = spec.action_kind == "discrete"
        size = spaces.flatdim(team_observation_space(spec))
        self.observation_space = spaces.Box(-np.inf, np.inf, (size,))
        self.action_space: spaces.Space[Any] = (
            team_action_space(spec) if self.discrete else spaces.Box(-1, 1, self.layout.low.shape)
        )

    def observation(self, obs: Tensor, state: Tensor, action_mask: Tensor) -> Array:
        arrays = (tensor.numpy(force=True) for tensor in (obs, state, action_mask))
        parts = self.layout.joint_observation(*arrays)
        return np.concatenate([parts[name] for name in sorted(parts)], -1, dtype=np.float32)

    def action(self, joint: Array, action_mask: Tensor) -> Tensor:
        """The simulator's action, on the mask's device."""
        if not self.discrete:
            joint = self.layout.low + (joint + 1) / 2 * (self.layout.high - self.layout.low)
        action = self.layout.read_joint_action(joint, action_mask.numpy(force=True))
        return torch.from_numpy(action).to(action_mask.device)
