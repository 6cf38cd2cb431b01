"""The update that MAPPO and IPPO share."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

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
from marl_zoo.agents.ppo.config import PPOConfig
from marl_zoo.agents.ppo.networks import Actor, Critic
from marl_zoo.agents.ppo.rollout import Rollout, Trajectories, generalised_advantages, pick
from marl_zoo.agents.replay import Decision
from marl_zoo.envs.base import TimeStep
from marl_zoo.envs.spec import EnvSpec

HUBER_DELTA = 10.0
MAX_LOG_RATIO = 20.0
"""Keeps the ratio finite when an action has hundreds of dimensions."""


class Samples(NamedTuple):
    """What the losses read: chunks of consecutive steps, each [T, B, ...]."""

    inputs: Tensor  # the actor's, normalised
    memory: Tensor  # before the first step: [1, B, N, H]
    continues: Tensor
    action_mask: Tensor
    sample: Tensor  # the discrete action, or the perturbed scores behind a continuous one
    log_prob: Tensor
    advantage: Tensor
    acting: Tensor  # 1 for a living agent in a valid step
    valid: Tensor
    value: Tensor  # standardised, as is `target`
    target: Tensor


class PPO(Algorithm):
    """MAPPO (Yu et al., NeurIPS 2022) and IPPO (de Witt et al., 2020): clipped PPO for a team.

    They differ only in `critic_input`. Each agent has its own ratio and advantage. A dead agent
    is left out of the actor's loss but not the critic's, so its last actions are credited with
    what the team earns afterwards.

    Departures from Yu et al.: the critic is never recurrent, inputs are standardised by running
    statistics in place of a layer norm, and continuous actions are squashed, not clipped.
    """

    Config = PPOConfig
    action_kinds = ("discrete", "splits", "box")
    config: PPOConfig
    policy: Actor

    @classmethod
    def build_policy(cls, spec: EnvSpec, config: PPOConfig) -> Actor:
        return Actor(spec, config)

    def __init__(self, spec: EnvSpec, config: PPOConfig, **context: Any) -> None:
        super().__init__(spec, config, **context)
        self.policy = self.build_policy(spec, config)
        self.critic = Critic(spec, config)
        self.returns = RunningNormaliser()
        self.to(self.device)
        self.trained = [list(network.parameters()) for network in (self.policy, self.critic)]
        self.optimizers["all"] = make_optimizer(self.parameters(), config.lr, eps=1e-5)

    def make_replay(self) -> Rollout:
        agents = self.spec.n_agents
        extras = {"log_prob": (agents,), "memory": (agents, self.policy.memory_size)}
        if self.spec.action_kind != "discrete":
            extras["perturbed"] = (agents, self.spec.action_size)
        return Rollout(
            self.spec,
            length=self.config.rollout_length,
            num_envs=self.config.num_envs,
            device=self.device,
            extras=extras,
        )

    def schedule(self, steps: int, progress: float) -> None:
        if self.config.lr_decay:
            set_learning_rate(self.optimizers["all"], decayed(self.config.lr, progress))

    def explore(self, now: TimeStep, memory: Tensor) -> Decision:
        scores, next_memory = self.policy.scores(now.obs, memory)
        perturbed = self.policy.distribution.perturb(scores, self.generator)
        action = self.policy.action_space(perturbed, now.action_mask)
        extras = {} if self.spec.action_kind == "discrete" else {"perturbed": perturbed}
        sample = extras.get("perturbed", action)
        log_prob, _ = self.policy.distribution(scores, now.action_mask, sample)
        return Decision(action, next_memory, extras | {"log_prob": log_prob, "memory": memory})

    def update(self, batch: Trajectories) -> Metrics:
        optimizer = self.optimizers["all"]
        history = []
        for samples, critic_inputs in self.minibatches(*self.prepare(batch)):
            actor_loss, metrics = self.actor_loss(samples)
            critic_loss = self.critic_loss(samples, critic_inputs)
            optimizer.zero_grad()
            (actor_loss + critic_loss).backward()
            for parameters in self.trained:
                clip_gradients(parameters, self.config.max_grad_norm)
            optimizer.step()
            history.append(
                metrics | {"actor_loss": actor_loss.detach(), "critic_loss": critic_loss.detach()}
            )
        # Only now, so that the ratios above compared two policies on the same inputs.
        acting = batch.rows["alive"] & batch.valid.unsqueeze(-1)
        self.policy.normaliser.update(batch.rows["obs"], acting.unsqueeze(-1))
        return {name: torch.stack([each[name] for each in history]).mean() for name in history[0]}

    @torch.no_grad()
    def prepare(self, batch: Trajectories) -> tuple[Samples, dict[str, Tensor]]:
        """The rollout's advantages and value targets, and the critic's inputs."""
        rows, config = batch.rows, self.config
        valid = batch.valid.unsqueeze(-1).expand_as(rows["alive"])
        for name, normaliser in self.critic.normalisers.items():
            mask = valid.unsqueeze(-1) if name == "obs" else batch.valid.unsqueeze(-1)
            cast(RunningNormaliser, normaliser).update(rows[name], mask)
        critic_inputs = self.critic.normalise(rows)
        standardised = self.critic(critic_inputs)
        value = self.returns.restore(standardised)
        next_value = self.returns.restore(self.critic(self.critic.normalise(batch.following)))
        advantage = generalised_advantages(
            batch, value, next_value, config.gamma, config.gae_lambda
        )
        target = value + advantage
        self.returns.update(target, valid)

        acting = (rows["alive"] & valid).float()
        advantage = advantage - _average(advantage, acting)
        advantage = advantage / (_average(advantage.square(), acting).sqrt() + 1e-8)
        samples = Samples(
            inputs=self.policy.normaliser(rows["obs"]),
            memory=rows["memory"],
            continues=batch.continues,
            action_mask=rows["action_mask"],
            sample=rows.get("perturbed", rows["action"]),
            log_prob=rows["log_prob"],
            advantage=advantage,
            acting=acting,
            valid=valid.float(),
            value=standardised,
            target=self.returns(target),
        )
        return samples, critic_inputs

    def minibatches(
        self, samples: Samples, critic_inputs: dict[str, Tensor]
    ) -> Iterator[tuple[Samples, dict[str, Tensor]]]:
        """Every epoch's shuffled shares of the rollout, cut into chunks of consecutive steps."""
        config = self.config
        length = config.chunk_length if config.recurrent else 1
        steps = torch.arange(samples.continues.numel(), device=self.device)
        chunks = steps.view(-1, length, config.num_envs).transpose(0, 1).flatten(1)
        count = chunks.shape[1]
        for _ in range(config.epochs):
            order = torch.randperm(count, device=self.device, generator=self.generator)
            for chosen in order.tensor_split(min(config.minibatches, count)):
                index = chunks[:, chosen]
                picked = {
                    name: pick(tensor.flatten(0, 1), index[:1] if name == "memory" else index)
                    for name, tensor in samples._asdict().items()
                }
                seen = {name: pick(x.flatten(0, 1), index) for name, x in critic_inputs.items()}
                yield Samples(**picked), seen

    def actor_loss(self, samples: Samples) -> tuple[Tensor, Metrics]:
        """The clipped surrogate (Schulman et al., 2017, equation 7), less an entropy bonus."""
        clip = self.config.clip_range
        scores = self.policy.unroll(samples.inputs, samples.memory[0], samples.continues)
        log_prob, entropy = self.policy.distribution(scores, samples.action_mask, samples.sample)
        log_ratio = (log_prob - samples.log_prob).clamp(max=MAX_LOG_RATIO) * samples.acting
        ratio = log_ratio.exp()
        surrogate = torch.minimum(
            ratio * samples.advantage, ratio.clamp(1 - clip, 1 + clip) * samples.advantage
        )
        loss = -_average(surrogate + self.config.entropy_weight * entropy, samples.acting)
        with torch.no_grad():
            watched = {
                "entropy": entropy,
                "approx_kl": ratio - 1 - log_ratio,
                "clip_fraction": (ratio - 1).abs() > clip,
            }
            return loss, {name: _average(each, samples.acting) for name, each in watched.items()}

    def critic_loss(self, samples: Samples, inputs: dict[str, Tensor]) -> Tensor:
        def error(value: Tensor) -> Tensor:
            return nn.functional.huber_loss(
                value, samples.target, reduction="none", delta=HUBER_DELTA
            )

        value = self.critic(inputs)
        loss = error(value)
        if self.config.clip_values:
            clip = self.config.clip_range
            loss = loss.maximum(error(value.clamp(samples.value - clip, samples.value + clip)))
        return _average(loss, samples.valid)


def _average(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)
