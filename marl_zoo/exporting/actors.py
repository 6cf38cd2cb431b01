"""One agent's share of a policy, as a module that takes and gives only what is that agent's."""

import copy
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from marl_zoo.agents.maddpg.policy import Actors
from marl_zoo.agents.networks.layers import StackedLinear
from marl_zoo.agents.networks.normaliser import RunningNormaliser
from marl_zoo.agents.policy import Policy
from marl_zoo.agents.ppo.networks import AgentEmbedding
from marl_zoo.agents.value.policy import QPolicy
from marl_zoo.envs.action_space import ActionSpace
from marl_zoo.envs.spec import EnvSpec

PROBES = 16


class Actor(nn.Module):
    """Runs row `row` of a policy on one agent's unpadded inputs. Other rows, if any, see zeros."""

    def __init__(self, policy: Policy, row: int, spec: EnvSpec, agent: int) -> None:
        super().__init__()
        self.policy, self.row, self.spec = policy, row, spec
        self.obs_size, self.action_size = spec.obs_sizes[agent], spec.action_sizes[agent]
        self.rows = policy.spec.n_agents

    def example(self, batch_size: int) -> dict[str, Tensor]:
        """Random inputs, by name. A mask and a memory are among them only where there is one."""
        generator = torch.Generator().manual_seed(0)

        def draw(size: int) -> Tensor:
            return torch.rand(batch_size, size, generator=generator)

        inputs = {"obs": draw(self.obs_size)}
        if self.spec.has_masks:
            scores = draw(self.action_size)
            inputs["action_mask"] = scores >= scores.mean(-1, keepdim=True)
        if self.policy.memory_size:
            inputs["memory"] = draw(self.policy.memory_size)
        return inputs

    def forward(
        self, obs: Tensor, action_mask: Tensor | None = None, memory: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        batch_size, spec = obs.shape[0], self.spec
        if action_mask is None:
            action_mask = torch.ones(batch_size, self.action_size, dtype=torch.bool)
        action, following = self.policy(
            self._place(obs, spec.obs_size),
            self._place(action_mask.float(), spec.action_size) > 0,
            self._place(obs[:, :0] if memory is None else memory, self.policy.memory_size),
        )
        action = action[:, self.row]
        if spec.action_kind != "discrete":
            action = action[:, : self.action_size]
        return (action,) if memory is None else (action, following[:, self.row])

    def _place(self, values: Tensor, width: int) -> Tensor:
        padding = (0, width - values.shape[1], self.row, self.rows - self.row - 1)
        return nn.functional.pad(values.unsqueeze(1), padding) if any(padding) else values[:, None]


class _OwnActions(nn.Module):
    """An agent's own action space, fed with scores that are padded to the team's widest."""

    def __init__(self, spec: EnvSpec, agent: int) -> None:
        super().__init__()
        per_agent = ("agents", "obs_sizes", "action_sizes", "splits", "action_low", "action_high")
        own = {name: getattr(spec, name)[agent : agent + 1] for name in per_agent}
        shared = spec.model_dump(include={"name", "state_size", "action_kind", "horizon"})
        self.space = ActionSpace(EnvSpec(**own, **shared))
        self.size = spec.action_sizes[agent]

    def forward(self, scores: Tensor, mask: Tensor) -> Tensor:
        action: Tensor = self.space(scores[..., : self.size], mask[..., : self.size])
        return action


def own_actor(policy: Policy, agent: int) -> Actor:
    """Without the teammates' weights, unless a policy of the user's keeps them in its own way."""
    within_team = Actor(policy, agent, policy.spec, agent)
    alone = Actor(_narrow(policy, agent), 0, policy.spec, agent)
    inputs = within_team.example(PROBES)
    with torch.no_grad(), suppress(RuntimeError, IndexError, ValueError, AttributeError):
        pairs = zip(alone(**inputs), within_team(**inputs), strict=True)
        if all(torch.allclose(ours, theirs, atol=1e-4) for ours, theirs in pairs):
            return alone
    return within_team


def _narrow(policy: Policy, agent: int) -> Policy:
    """A copy for a team of one, in which every table by agent is cut down to this agent's row."""
    spec, alone = policy.spec, copy.deepcopy(policy)
    for module in alone.modules():
        names: tuple[str, ...] = ()
        row = agent
        if isinstance(module, StackedLinear) and len(module.weight) > 1:
            names = ("weight", "bias")
            row = agent if module.groups is None else int(module.groups[agent])
        elif isinstance(module, RunningNormaliser) and module.mean.dim() == 2:
            names = tuple(name for name, _ in module.named_buffers())
        elif isinstance(module, AgentEmbedding | Actors) and module.identity is not None:
            names = ("identity",)
        elif isinstance(module, QPolicy):
            names = ("agent_codes",)
        for name in names:
            table = getattr(module, name)
            table.data = table.data[row : row + 1].clone()
    fields: dict[str, Any] = {name: getattr(spec, name) for name in EnvSpec.model_fields}
    fields |= {"obs_sizes": (spec.obs_size,), "action_sizes": (spec.action_size,)}
    fields["agents"] = (spec.agents[agent],)
    alone.spec = EnvSpec.model_construct(**fields)
    alone.register_module("action_space", _OwnActions(spec, agent))
    return alone
