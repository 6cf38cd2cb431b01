"""The one learner of the MADDPG family."""

import torch
from torch import Tensor

from marl_zoo.agents.algorithm import Algorithm, Metrics
from marl_zoo.agents.maddpg.config import MaddpgConfig
from marl_zoo.agents.maddpg.critics import CRITICS
from marl_zoo.agents.maddpg.critics.attention import AttentionCritic
from marl_zoo.agents.maddpg.inputs import CriticInput, FeatureReader, RawReader, Reader
from marl_zoo.agents.maddpg.policy import Actors
from marl_zoo.agents.maddpg.replay import Situation, TransitionReplay, Transitions
from marl_zoo.agents.networks.optimizers import (
    clip_gradients,
    clip_gradients_per_agent,
    make_optimizer,
    set_learning_rate,
)
from marl_zoo.agents.networks.targets import frozen, soft_update, target_copy
from marl_zoo.agents.replay import Decision
from marl_zoo.envs.action_features import ActionFeatures
from marl_zoo.envs.action_space import gumbel_noise, masked_logits, one_hot
from marl_zoo.envs.base import TimeStep
from marl_zoo.envs.devices import keep_freed_memory
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.spec import EnvSpec

TINY = 1e-20


class Maddpg(Algorithm):
    """Local actors, each trained through its own centralised critic (Lowe et al., 2017).

    Agent i's critic regresses Qᵢ(o, a) on rᵢ + γ Q'ᵢ(o', μ'(o')) (their equation 6), and its
    actor ascends Qᵢ(o, μᵢ(oᵢ), a₋ᵢ) (equation 5). Unlike their code, this updates all agents at
    once on one batch, clips each agent's whole gradient and not each tensor's, explores boxes
    and splits with Gaussian noise, and makes discrete actions exactly one-hot.
    """

    Config = MaddpgConfig
    action_kinds = ("box", "splits", "discrete")
    repeats_itself = True
    config: MaddpgConfig
    policy: Actors
    reward_power: Tensor
    reward_batches: Tensor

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
        keep_freed_memory()
        self.policy = self.build_policy(spec, config).to(device)
        space = self.policy.action_space
        self.reader: Reader = (
            FeatureReader(spec, config, space, action_features.to(device))
            if config.action_features and action_features is not None
            else RawReader(spec, config, space)
        )
        sizes = self.reader.observation_size, self.reader.action_size
        self.critic = CRITICS[config.critic](spec, config, *sizes)
        self.target_actors = target_copy(self.policy.network)
        self.target_critic = target_copy(self.critic)
        self.register_buffer("reward_power", torch.zeros(()))
        self.register_buffer("reward_batches", torch.zeros(()))
        self.to(device)

        self.trained: dict[str, list[Tensor]] = {
            "actor": list(self.policy.parameters()),
            "critic": list(self.critic.parameters()),
        }
        self.targets = [*self.target_actors.parameters(), *self.target_critic.parameters()]
        self.optimizers = {
            "actor": make_optimizer(self.trained["actor"], config.actor_lr),
            "critic": make_optimizer(self.trained["critic"], config.critic_lr),
        }
        self.noise = config.noise

    def make_replay(self) -> TransitionReplay:
        return TransitionReplay(self.spec, self.config, self.device)

    def schedule(self, steps: int, progress: float) -> None:
        config = self.config
        self.noise = config.noise + progress * (config.final_noise - config.noise)
        share = 1 + progress * (config.final_lr_share - 1)
        warmth = min(progress / config.actor_warmup, 1) ** 2 if config.actor_warmup else 1
        set_learning_rate(self.optimizers["actor"], config.actor_lr * share * warmth)
        set_learning_rate(self.optimizers["critic"], config.critic_lr * share)

    def policy_replaced(self) -> None:
        self.target_actors.load_state_dict(self.policy.network.state_dict())

    def explore(self, now: TimeStep, memory: Tensor) -> Decision:
        if self.policy.normaliser is not None:
            self.policy.normaliser.update(now.obs, now.alive.unsqueeze(-1))
        logits = self.policy.logits(self.policy.normalise(now.obs))
        if self.spec.action_kind == "discrete":
            noise = gumbel_noise(logits, self.generator)
        else:
            noise = self.noise * torch.empty_like(logits).normal_(generator=self.generator)
        space, extras = self.policy.action_space, {}
        if self.config.neutral_action == "intended":
            extras["intended"] = self._as_vector(space(logits, now.action_mask))
        return Decision(space(logits + noise, now.action_mask), memory, extras)

    def update(self, batch: Transitions) -> Metrics:
        config = self.config
        target = self.td_target(batch)
        now, logits, action = self._consider(batch.now)
        taken, current = self._as_vector(batch.action), action.detach()

        intended = current if batch.intended is None else batch.intended
        value = self.critic(CriticInput(self.reader, now, taken, taken, intended))
        critic_loss = (value - target).square().mean(1).sum()
        self._descend("critic", critic_loss)

        teammates, intended = (current, current) if config.current_teammates else (taken, intended)
        with frozen(self.trained["critic"]):
            own_value = self.critic(CriticInput(self.reader, now, action, teammates, intended))
        real = self.policy.action_space.real
        penalty = (logits.square() * (real / real.sum(-1, keepdim=True))).sum(-1)
        actor_losses = (config.logit_penalty * penalty - own_value.T) * batch.now.alive
        actor_loss = actor_losses.mean(0).sum()
        self._descend("actor", actor_loss)

        soft_update(self.targets, self.trained["actor"] + self.trained["critic"], config.tau)
        return {
            "critic_loss": critic_loss.detach() / self.spec.n_agents,
            "actor_loss": actor_loss.detach() / self.spec.n_agents,
        }

    @torch.no_grad()
    def td_target(self, batch: Transitions) -> Tensor:
        """[N, B]. A dead agent's critic bootstraps too, since its team may yet earn rewards."""
        reward = batch.reward.T
        if self.config.normalise_rewards:
            self.reward_batches += 1
            self.reward_power.lerp_(reward.square().mean(), 1 / self.reward_batches)
            reward = reward * (self.reward_power + TINY).rsqrt()
        if batch.after is None:
            return reward
        after, _, action = self._consider(batch.after, self.target_actors)
        value: Tensor = self.target_critic(CriticInput(self.reader, after, action, action, action))
        return reward + batch.discount * value

    @torch.no_grad()
    def attention(self, now: TimeStep, action: Tensor) -> tuple[Tensor, Tensor]:
        """Each head's value and weight, [B, N, K]. Their products sum to the agent's Q-value."""
        if not isinstance(self.critic, AttentionCritic):
            raise UserError(f"The {self.config.critic} critic has no attention. Use att_maddpg.")
        seen, _, current = self._consider(Situation(now.obs, now.state, now.action_mask, now.alive))
        taken = self._as_vector(action)
        values, weights = self.critic.explain(CriticInput(self.reader, seen, taken, taken, current))
        return values.transpose(0, 1), weights.transpose(0, 1)

    def _consider(
        self, now: Situation, actors: torch.nn.Module | None = None
    ) -> tuple[Situation, Tensor, Tensor]:
        """The situation normalised, and the actors' logits and differentiable actions [B, N, A]."""
        now = now._replace(obs=self.policy.normalise(now.obs))
        logits = self.policy.logits(now.obs, actors).contiguous()
        if self.spec.action_kind == "discrete":
            # Straight-through Gumbel-softmax: one-hot in value, soft in gradient.
            scores = masked_logits(logits + gumbel_noise(logits, self.generator), now.action_mask)
            soft = scores.permute(1, 2, 0).softmax(1).permute(2, 0, 1)
            action = self._as_vector(scores.argmax(-1)) + (soft - soft.detach())
        else:
            action = self.policy.action_space(logits, now.action_mask)
        return now, logits, action

    def _as_vector(self, action: Tensor) -> Tensor:
        discrete = self.spec.action_kind == "discrete"
        return one_hot(action, self.spec.action_size) if discrete else action

    def _descend(self, name: str, loss: Tensor) -> None:
        parameters = self.trained[name]
        gradients = torch.autograd.grad(loss, parameters, allow_unused=True)
        # Stacks of equal height belong to the same agents, or groups of agents.
        stacks: dict[int | None, list[Tensor]] = {}
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
            if gradient is not None:
                height = len(parameter) if parameter.dim() == 3 else None
                stacks.setdefault(height, []).append(parameter)
        for height, members in stacks.items():
            clip = clip_gradients if height is None else clip_gradients_per_agent
            clip(members, self.config.max_grad_norm)
        self.optimizers[name].step()
