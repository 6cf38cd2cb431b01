"""What the views share: a batched environment that is played with NumPy arrays."""

import secrets
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from marl_zoo.envs.base import BatchedEnv, Frame, TimeStep
from marl_zoo.envs.catalog import EnvSource, make_batched
from marl_zoo.envs.conversion import Array, Arrays, team_layout
from marl_zoo.envs.errors import UserError, unknown

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 10}


def unbounded(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)


class Player:
    def __init__(
        self,
        env: EnvSource | BatchedEnv,
        num_envs: int,
        render_mode: str | None,
        env_kwargs: dict[str, Any],
    ) -> None:
        if render_mode not in (None, *METADATA["render_modes"]):
            raise unknown("render mode", render_mode, METADATA["render_modes"])
        if not isinstance(env, BatchedEnv):
            # As in Gymnasium, episodes are unpredictable until a reset is given a seed.
            env = make_batched(env, num_envs, **{"seed": secrets.randbits(63), **env_kwargs})
        elif env_kwargs or env.num_envs != num_envs:
            raise UserError(f"Expected a batch of {num_envs}, and no further settings beside it.")
        self.batched = env
        self.layout = team_layout(env.spec)
        self._now: Arrays | None = None

    @property
    def now(self) -> Arrays:
        if self._now is None:
            raise UserError("Call reset() first.")
        return self._now

    def _keep(self, step: TimeStep) -> Arrays:
        self._now = Arrays(*(getattr(step, name).numpy(force=True) for name in Arrays._fields))
        return self._now

    def reset(self, seed: int | None = None, mask: Array | None = None) -> Arrays:
        if seed is not None:
            self.batched.seed(int(seed))
        starting = None if mask is None else torch.as_tensor(mask, device=self.batched.device)
        return self._keep(self.batched.reset(starting))

    def step(self, joint_action: Any) -> Arrays:
        action = self.layout.read_joint_action(joint_action, self.now.action_mask)
        return self._keep(self.batched.step(torch.from_numpy(action).to(self.batched.device)))

    def render(self, render_mode: str | None, index: int = 0) -> Frame:
        if render_mode is None:
            raise UserError('To draw this environment, make it with render_mode="rgb_array".')
        return self.batched.render(index)
