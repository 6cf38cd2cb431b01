"""The one learner of the MADDPG family."""

import torch
from torch import Tensor, nn

from marl_zoo.agents.algorithm import Algorithm, Metrics
from marl_zoo.agents.maddpg.config import MaddpgConfig
from marl_zoo.agents.maddpg.critics import CRITICS, CriticInput
from marl_zoo.agents.maddpg.critics.attention import AttentionCritic
from marl_zoo.agents.maddpg.features import RawActions, Top
from marl_zoo.agents.maddpg.policy import Actors
from marl_zoo.agents.maddpg.replay import Situation, TransitionReplay, Transitions
from marl_zoo.agents.networks.optimizers import (
    clip_gradients,
    clip_gradients_per_agent,
    make_optimizer,
    set_learning_rate,
)
from marl_zoo.agents.networks.targets import soft_update, target_copy
from marl_zoo.agents.replay import Decision
from marl_zoo.envs.action_features import ActionFeatures
from marl_zoo.envs.action_space import masked_logits
from marl_zoo.envs.base import TimeStep
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.spec import EnvSpec


class Maddpg(Algorithm):
    """Local actors, each trained through its own centralised critic (Lowe et al., 2017)."""

    Config = MaddpgConfig
    action_kinds = ("box", "splits", "discrete")
    config: MaddpgConfig
    policy: Actors

    @classmethod
    def build_policy(cls, spec: EnvSpec, config: MaddpgConfig) -> Actors:
        return Actors(spec, config)

    def __init__(
        self,
        spec: EnvSpec,
        config: MaddpgConfig,
        *,
        device: torch.device,
        generator: torch.Generator,
        action_features: ActionFeatures | None = None,
    ) -> None:
        super().__init__(spec, config, device=device, generator=generator)
        self.policy = self.build_policy(spec, config)
        self.uses_features = config.action_features and action_features is not None
        self.features = (
            Top(action_features, config.x_top, config.x_gain)
            if self.uses_features
            else RawActions(spec)
        )
        self.to(device)
        zeros = torch.zeros(1, spec.n_agents, spec.action_size, device=device)
        self.neutral = self.policy.action_space(zeros, None) if self.uses_features else zeros
        size = self.features(torch.ones(1, spec.state_size, device=device), self.neutral).shape[-1]
        observed = 0 if self.uses_features else spec.n_agents * spec.obs_size
        self.critic = CRITICS[config.critic](spec, config, observed, size)
        self.target_actors = target_copy(self.policy.network)
        self.target_critic = target_copy(self.critic)
        self.register_buffer("reward_power", torch.zeros(()))
        self.register_buffer("reward_count", torch.zeros(()))
        self.to(device)
        self.actor_parameters = list(self.policy.parameters())
        self.critic_parameters = list(self.critic.parameters())
        self.target_parameters = [
            *self.target_actors.parameters(),
            *self.target_critic.parameters(),
        ]
        self.optimizers = {
            "actor": make_optimizer(
                self.actor_parameters, config.actor_lr, weight_decay=config.actor_weight_decay
            ),
            "critic": make_optimizer(self.critic_parameters, config.critic_lr),
        }
        self.noise = config.noise

    def make_replay(self) -> TransitionReplay:
        return TransitionReplay(self.spec, self.config, self.device)

    def schedule(self, steps: int, progress: float) -> None:
        config = self.config
        self.noise = config.noise + progress * (config.final_noise - config.noise)
        if config.anneal_lr:
            set_learning_rate(self.optimizers["actor"], config.actor_lr * (1 - progress))
            set_learning_rate(self.optimizers["critic"], config.critic_lr * (1 - progress))

    def policy_replaced(self) -> None:
        self.target_actors.load_state_dict(self.policy.network.state_dict())

    def explore(self, now: TimeStep, memory: Tensor) -> Decision:
        if self.policy.normaliser is not None:
            self.policy.normaliser.update(now.obs, now.alive.unsqueeze(-1))
        logits = self.policy.logits(self.policy.normalise(now.obs))
        if self.spec.action_kind == "discrete":
            noise = self._gumbel(logits)
        else:
            noise = torch.empty_like(logits).normal_(0, self.noise, generator=self.generator)
        return Decision(self.policy.action_space(logits + noise, now.action_mask), memory)

    def _gumbel(self, like: Tensor) -> Tensor:
        uniform = torch.empty_like(like).uniform_(1e-10, 1, generator=self.generator)
        return -(-uniform.log()).log()

    def _relaxed(self, logits: Tensor, now: Situation) -> Tensor:
        if self.spec.action_kind == "discrete":
            scores = masked_logits(logits + self._gumbel(logits), now.action_mask)
            soft = scores.softmax(-1)
            return self._encode(scores.argmax(-1)) + (soft - soft.detach())
        return self._encode(self.policy.action_space(logits, now.action_mask))

    def _encode(self, action: Tensor) -> Tensor:
        space = self.policy.action_space
        if self.spec.action_kind == "discrete":
            return nn.functional.one_hot(action, self.spec.action_size).float()
        if self.spec.action_kind == "box" and not self.uses_features:
            return (action - space.centre) / space.radius.clamp(min=1e-9)
        return action

    def _inputs(self, now, own, others, greedy) -> CriticInput:
        obs = now.obs.flatten(1)
        neutral = self.neutral.expand_as(own)
        if self.uses_features:
            obs = obs[:, :0]
            if self.config.x_neutral == "policy":
                neutral = greedy
        return CriticInput(obs, now.state, own, others, neutral, self.features)

    def update(self, batch: Transitions) -> Metrics:
        config = self.config
        now = batch.now._replace(obs=self.policy.normalise(batch.now.obs))
        with torch.no_grad():
            target = batch.reward.T
            if config.normalise_rewards:
                self.reward_count += 1
                self.reward_power.lerp_(target.square().mean(), 1 / self.reward_count)
                target = target * (self.reward_power + 1e-20).rsqrt()
            if batch.after is not None:
                after = batch.after._replace(obs=self.policy.normalise(batch.after.obs))
                logits = self.target_actors(after.obs.transpose(0, 1)).transpose(0, 1)
                action = self._relaxed(logits, after)
                value = self.target_critic(self._inputs(after, action, action, action))
                target = target + batch.discount * value
        obs = now.obs
        if config.x_obs_noise:
            obs = obs + torch.empty_like(obs).normal_(
                0, config.x_obs_noise, generator=self.generator
            )
        logits = self.policy.logits(obs)
        own = self._relaxed(logits, now)
        greedy = own.detach()
        taken = self._encode(batch.action)
        value = self.critic(self._inputs(now, taken, taken, greedy))
        critic_loss = (value - target).square().mean(1).sum()
        self._descend("critic", critic_loss, self.critic_parameters)

        others = greedy if config.current_teammates else taken
        own_value = self.critic(self._inputs(now, own, others, greedy))
        real = self.policy.action_space.real
        penalty = (logits.square() * real).sum(-1) / real.sum(-1)
        actor_loss = ((config.logit_penalty * penalty - own_value.T) * now.alive).mean(0).sum()
        self._descend("actor", actor_loss, self.actor_parameters)
        if config.gamma:
            soft_update(
                self.target_parameters, self.actor_parameters + self.critic_parameters, config.tau
            )
        return {
            "critic_loss": critic_loss.detach(),
            "actor_loss": actor_loss.detach(),
        }

    def _descend(self, name: str, loss: Tensor, parameters: list[Tensor]) -> None:
        for parameter, gradient in zip(
            parameters, torch.autograd.grad(loss, parameters), strict=True
        ):
            parameter.grad = gradient
        for size in {len(each) for each in parameters}:
            clip_gradients_per_agent(
                [each for each in parameters if len(each) == size], self.config.max_grad_norm
            )
        self.optimizers[name].step()
