"""What is trained, shipped and exported: local observation and memory in, action out."""

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from marl_zoo.envs.action_space import ActionSpace
from marl_zoo.envs.base import BatchedEnv, Controller, TimeStep
from marl_zoo.envs.observations import read_observation
from marl_zoo.envs.spec import EnvSpec


class Policy(nn.Module, ABC):
    """A team's actors. Agent i's action depends on row i of the inputs alone.

    Memory is one tensor [B, N, memory_size] that is zero at the start of an episode.
    """

    centralised: ClassVar[bool] = False
    """True only for baselines that see the whole team, and that read `state` in `act`."""

    def __init__(self, spec: EnvSpec, memory_size: int = 0) -> None:
        super().__init__()
        self.spec = spec
        self.memory_size = memory_size
        self.action_space = ActionSpace(spec)

    @property
    def device(self) -> torch.device:
        return self.action_space.real.device

    def on(self, device: torch.device) -> Self:
        """This policy if it is there, or else a copy: moving it would pull it from its trainer."""
        there = torch.empty(0, device=device).device  # "cuda" stands for one of the GPUs.
        return self if self.device == there else copy.deepcopy(self).to(there)

    def initial_memory(self, batch_size: int) -> Tensor:
        return torch.zeros(batch_size, self.spec.n_agents, self.memory_size, device=self.device)

    @abstractmethod
    def forward(self, obs: Tensor, action_mask: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The greedy action and the next memory, from obs [B, N, O] and action_mask [B, N, A]."""

    def sample(self, obs: Tensor, action_mask: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Like `forward`, but drawn from the policy's distribution, if it has one."""
        return self.forward(obs, action_mask, memory)

    def act(
        self,
        obs: Tensor,
        state: Tensor | None,
        action_mask: Tensor,
        memory: Tensor,
        *,
        deterministic: bool = True,
    ) -> tuple[Tensor, Tensor]:
        return (self.forward if deterministic else self.sample)(obs, action_mask, memory)

    @torch.inference_mode()
    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[Any, tuple[np.ndarray, ...]]:
        """Act on a PettingZoo or Gymnasium observation, by stable-baselines3's protocol.

        `state` is the memory that the last call returned. It is cleared where `episode_start`
        is true. The action comes back in the observation's form: a dict by agent, or an array.
        """
        seen = read_observation(self.spec, observation, self.device)
        memory = self.initial_memory(len(seen.obs))
        if state is not None:
            memory = torch.tensor(state[0], device=self.device)
            if episode_start is not None:
                memory[torch.tensor(episode_start, dtype=torch.bool).expand(len(memory))] = 0
        action, memory = self.act(
            seen.obs, seen.state, seen.action_mask, memory, deterministic=deterministic
        )
        return seen.write_action(action), (memory.cpu().numpy(),)


class PolicyController(Controller):
    """Plays a policy greedily, so that it is evaluated by the same code as a rule baseline."""

    def __init__(self, env: BatchedEnv, policy: Policy) -> None:
        super().__init__(env)
        self.policy = policy
        self.memory = policy.initial_memory(env.num_envs)

    @torch.no_grad()
    def step(self, now: TimeStep) -> TimeStep:
        action, self.memory = self.policy.act(now.obs, now.state, now.action_mask, self.memory)
        after: TimeStep = self.env.step(action)
        return after
