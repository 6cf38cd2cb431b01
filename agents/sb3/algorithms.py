"""Stable-baselines3's PPO and SAC, with the whole team as one agent."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from marl_zoo.agents.learner import State, prefixed, section
from marl_zoo.agents.replay import refuse_if_too_large
from marl_zoo.agents.sb3.learner import SB3Config, SB3Learner
from marl_zoo.envs.base import BatchedEnv

REPLAY_ARRAYS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


class PPOConfig(SB3Config):
    n_steps: int = Field(default=2048, ge=2)
    batch_size: int = Field(default=64, ge=2)
    n_epochs: PositiveInt = 10
    gae_lambda: float = Field(default=0.95, ge=0, le=1)
    clip_range: PositiveFloat = 0.2
    ent_coef: NonNegativeFloat = 0.0
    vf_coef: NonNegativeFloat = 0.5
    max_grad_norm: PositiveFloat = 0.5
    log_std_init: float = 0.0


class PPO(SB3Learner):
    """`stable_baselines3.PPO`. It has no action masks, but observes which actions are available."""

    Config = PPOConfig
    action_kinds = ("discrete", "splits", "box")
    model_name = "PPO"
    logged = ("policy_gradient_loss", "value_loss", "entropy_loss", "approx_kl", "clip_fraction")

    @classmethod
    def policy_kwargs(cls, config: PPOConfig) -> dict[str, Any]:
        return super().policy_kwargs(config) | {"log_std_init": config.log_std_init}

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {"policy": self.model.policy.optimizer}


class SACConfig(SB3Config):
    net_arch: tuple[PositiveInt, ...] = (256, 256)
    buffer_size: PositiveInt = 1_000_000
    learning_starts: NonNegativeInt = 100
    batch_size: PositiveInt = 256
    tau: float = Field(default=0.005, gt=0, le=1)
    train_freq: PositiveInt = 1
    gradient_steps: PositiveInt = 1
    """Updates after every `train_freq` steps of all `num_envs` environments."""
    initial_ent_coef: PositiveFloat = 1.0


class SAC(SB3Learner):
    """`stable_baselines3.SAC`, with a learned entropy weight."""

    Config = SACConfig
    action_kinds = ("splits", "box")
    model_name = "SAC"
    logged = ("actor_loss", "critic_loss", "ent_coef")

    @classmethod
    def model_kwargs(cls, config: SACConfig) -> dict[str, Any]:
        settings = super().model_kwargs(config)
        settings["ent_coef"] = f"auto_{settings.pop('initial_ent_coef')}"
        return settings

    def __init__(self, env: BatchedEnv, config: SACConfig, seed: int) -> None:
        spec = env.spec
        observed = sum(spec.obs_sizes) + sum(spec.action_sizes) + spec.state_size
        floats = 2 * observed + sum(spec.action_sizes) + 3
        refuse_if_too_large(4 * floats * config.buffer_size, torch.device("cpu"), "buffer_size")
        super().__init__(env, config, seed)

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {
            "actor": self.model.actor.optimizer,
            "critic": self.model.critic.optimizer,
            "entropy": self.model.ent_coef_optimizer,
        }

    def _attributes(self) -> dict[str, tuple[Any, str]]:
        replay = self.model.replay_buffer
        return super()._attributes() | {f"ring/{name}": (replay, name) for name in ("pos", "full")}

    def _filled_replay(self) -> State:
        replay = self.model.replay_buffer
        return {
            name: torch.from_numpy(getattr(replay, name)[: replay.size()]) for name in REPLAY_ARRAYS
        }

    def state_dict(self) -> State:
        state = super().state_dict() | prefixed("replay", self._filled_replay())
        return state | {"log_ent_coef": self.model.log_ent_coef.detach()}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(state)
        self.model.log_ent_coef.detach().copy_(state["log_ent_coef"])
        for name, rows in self._filled_replay().items():
            rows.copy_(section("replay", state)[name])
