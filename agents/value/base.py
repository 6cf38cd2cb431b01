"""What all value-based algorithms share: exploration, the unroll, targets and the optimiser."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from marl_zoo.agents.algorithm import Algorithm, Metrics
from marl_zoo.agents.networks.normaliser import RunningNormaliser
from marl_zoo.agents.networks.optimizers import (
    clip_gradients,
    decayed,
    make_optimizer,
    set_learning_rate,
)
from marl_zoo.agents.networks.targets import soft_update, target_copy
from marl_zoo.agents.replay import Decision
from marl_zoo.agents.value.batch import EpisodeBatch
from marl_zoo.agents.value.config import ValueConfig
from marl_zoo.agents.value.mixers import MIXERS
from marl_zoo.agents.value.network import Inputs, Utilities, UtilityNetwork
from marl_zoo.agents.value.policy import QPolicy, make_scaler
from marl_zoo.agents.value.replay import EpisodeReplay
from marl_zoo.envs.base import TimeStep
from marl_zoo.envs.devices import keep_freed_memory
from marl_zoo.envs.spec import EnvSpec

VALUE_MEMORY = 20
"""About how many batches the statistics of the values remember."""


class Targets(NamedTuple):
    returns: Tensor  # [R, K]: what the action taken in each row should be worth
    best: Tensor  # [R, K]: what the target networks make of the greedy action in that row


class ValueAlgorithm(Algorithm):
    """Recurrent double Q-learning on whole episodes. Subclasses supply the heads and the losses."""

    Config = ValueConfig
    action_kinds = ("discrete",)
    repeats_itself = True
    config: ValueConfig
    policy: QPolicy

    @classmethod
    def build_policy(cls, spec: EnvSpec, config: Any) -> QPolicy:
        return QPolicy(spec, config, UtilityNetwork(spec, config))

    def __init__(self, spec: EnvSpec, config: ValueConfig, **context: Any) -> None:
        super().__init__(spec, config, **context)
        keep_freed_memory()
        self.policy = self.build_policy(spec, config)
        self.state_scaler = make_scaler(spec.state_size, config)
        self.value_scaler = RunningNormaliser() if config.normalise_values else None
        self.mixer = MIXERS[config.mixer](spec, config)
        followed = self.build_heads()
        self.targets = nn.ModuleDict({name: target_copy(part) for name, part in followed.items()})
        self.to(self.device)
        self._followed = [each for part in followed.values() for each in part.parameters()]
        self._trained = [each for each in self.parameters() if each.requires_grad]
        self.optimizers["all"] = make_optimizer(
            self._trained, config.lr, name=config.optimizer, eps=config.optimizer_eps
        )
        self.epsilon = config.epsilon_start

    @abstractmethod
    def build_heads(self) -> dict[str, nn.Module]:
        """Add any further networks, and name those that need a copy in `targets`."""

    @abstractmethod
    def losses(self, batch: EpisodeBatch, inputs: Inputs) -> Metrics:
        """The terms of the loss, already weighted."""

    def make_replay(self) -> EpisodeReplay:
        return EpisodeReplay(self.spec, self.config, self.device)

    def schedule(self, steps: int, progress: float) -> None:
        config = self.config
        annealed = min(steps / config.epsilon_steps, 1)
        self.epsilon = config.epsilon_start + annealed * (config.epsilon_end - config.epsilon_start)
        if config.lr_decay:
            set_learning_rate(self.optimizers["all"], decayed(config.lr, progress))

    def policy_replaced(self) -> None:
        soft_update(self.targets.parameters(), self._followed, tau=1)

    def explore(self, now: TimeStep, memory: Tensor) -> Decision:
        """Each agent, by itself, takes a random available action with probability ε."""
        for scaler, seen, mask in (
            (self.policy.scaler, now.obs, now.alive.unsqueeze(-1)),
            (self.state_scaler, now.state, None),
        ):
            if isinstance(scaler, RunningNormaliser):
                scaler.update(seen, mask)
        q, state = self.policy.utilities(now.obs, memory)
        noise = torch.rand(*q.shape[:2], 1 + q.shape[2], generator=self.generator, device=q.device)
        scores = torch.where(noise[..., :1] < self.epsilon, noise[..., 1:], q)
        action = self.policy.action_space(scores, now.action_mask)
        return Decision(action, self.policy.remember(state, action))

    def prepare(self, batch: EpisodeBatch) -> tuple[EpisodeBatch, Inputs]:
        """The batch with its states scaled, and the inputs that every agent network takes."""
        policy, histories = self.policy, batch.histories
        inputs = policy.inputs(
            histories.obs,
            policy.action_codes.index_select(0, histories.previous_action),
            policy.agent_codes.index_select(0, histories.agent),
        )
        return replace(batch, state=self.state_scaler(batch.state)), inputs

    def unroll(self, network: nn.Module, batch: EpisodeBatch, inputs: Inputs) -> Utilities:
        """Utilities [R, N, A] over whole episodes. The rest stays packed."""
        sizes = batch.histories.batch_sizes
        found: Utilities = network(inputs, lambda gru, x: gru.unroll(x, sizes), auxiliary=True)
        second = None if found.auxiliary_q is None else batch.unpack(found.auxiliary_q)
        return found._replace(q=batch.unpack(found.q), auxiliary_q=second)

    def greedy(self, q: Tensor, batch: EpisodeBatch) -> Tensor:
        action: Tensor = self.policy.action_space(q.detach(), batch.action_mask)
        return action

    @torch.no_grad()
    def bootstrap(
        self, target_value: Callable[[Tensor], Tensor], greedy: Tensor, batch: EpisodeBatch
    ) -> Targets:
        """`target_value` maps joint actions [R, N] to the target networks' values [R, K]."""
        config, scaler = self.config, self.value_scaler
        best = target_value(greedy)
        values = best if scaler is None else scaler.restore(best)
        returns = batch.returns(values, config.gamma, config.td_lambda, self.spec.horizon)
        if scaler is not None:
            # Old targets are forgotten, since the values grow as the policy improves.
            scaler.count.clamp_(max=VALUE_MEMORY * batch.valid.sum())
            scaler.update(returns, batch.valid.unsqueeze(-1))
            returns = scaler(returns)
        if config.gap_increase:
            # Bellemare et al. (2016): the best action stays the same, but stands out from noise.
            returns += config.gap_increase * (target_value(batch.action) - best).clamp(max=0)
        return Targets(returns, best)

    def update(self, batch: EpisodeBatch) -> Metrics:
        losses = self.losses(*self.prepare(batch))
        optimizer = self.optimizers["all"]
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        norm = clip_gradients(self._trained, self.config.max_grad_norm)
        optimizer.step()
        return {name: loss.detach() for name, loss in losses.items()} | {"grad_norm": norm}

    def after_update(self) -> None:
        if self.updates % self.config.target_interval == 0:
            self.policy_replaced()
