"""Stable-baselines3's own training loop, run a rollout at a time by the trainer."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from marl_zoo.agents.algorithm import AgentConfig, Metrics, Trainable
from marl_zoo.agents.learner import (
    Learner,
    State,
    load_optimizer_state,
    optimizer_state,
    prefixed,
    section,
)
from marl_zoo.agents.networks.optimizers import decayed
from marl_zoo.agents.sb3.policy import OBSERVATION_LIMIT, VARIANCE_FLOOR, CentralPolicy
from marl_zoo.agents.sb3.view import FlatView
from marl_zoo.envs.base import BatchedEnv
from marl_zoo.envs.errors import require_extra
from marl_zoo.envs.randomness import stream_id
from marl_zoo.envs.spec import EnvSpec

STATISTICS = ("mean", "var", "count")


class SB3Config(AgentConfig):
    """Defaults are stable-baselines3's own, and so are the names, except for `lr`."""

    lr: PositiveFloat = 3e-4
    lr_decay: bool = False
    normalize: bool = False
    """Standardise observations and rewards with `VecNormalize`."""
    net_arch: tuple[PositiveInt, ...] = (64, 64)


class SB3Learner(Trainable, Learner):
    """What the wrappers of SB3's algorithms share. Checkpoints hold tensors, never pickles."""

    policy: CentralPolicy
    model_name: ClassVar[str]
    """The algorithm's class in stable-baselines3."""
    logged: ClassVar[tuple[str, ...]]

    @classmethod
    def _model_class(cls) -> Any:
        require_extra("stable_baselines3", "sb3")
        import stable_baselines3

        return getattr(stable_baselines3, cls.model_name)

    @classmethod
    def policy_kwargs(cls, config: Any) -> dict[str, Any]:
        return {"net_arch": list(config.net_arch)}

    @classmethod
    def model_kwargs(cls, config: Any) -> dict[str, Any]:
        """The algorithm's own settings, which SB3 takes under the same names."""
        shared = {*SB3Config.model_fields, *cls.policy_kwargs(config)}
        return {name: value for name, value in config if name not in shared}

    @classmethod
    def build_policy(cls, spec: EnvSpec, config: Any) -> CentralPolicy:
        view = FlatView(spec)
        network = cls._model_class().policy_aliases["MlpPolicy"](
            view.observation_space,
            view.action_space,
            lambda _: config.lr,
            **cls.policy_kwargs(config),
        )
        return CentralPolicy(spec, network, normalize=config.normalize)

    def __init__(self, env: BatchedEnv, config: SB3Config, seed: int) -> None:
        model_class = self._model_class()
        from stable_baselines3.common.logger import Logger
        from stable_baselines3.common.vec_env import VecNormalize

        from marl_zoo.agents.sb3.vec_env import TeamVecEnv

        self.env, self.config, self.seed = env, config, seed
        self.steps = 0
        self._lr = config.lr
        self.vec_env = TeamVecEnv(env, shaped_reward=config.shaped_reward)
        self.normaliser: Any = VecNormalize(
            self.vec_env,
            norm_reward=config.normalize,
            clip_obs=OBSERVATION_LIMIT,
            epsilon=VARIANCE_FLOOR,
            gamma=config.gamma,
        )
        # Switched off only now, so that the statistics exist either way.
        self.normaliser.norm_obs = config.normalize
        with self._own_random_numbers("weights"):
            self.model = model_class(
                "MlpPolicy",
                self.normaliser,
                learning_rate=lambda _: self._lr,
                gamma=config.gamma,
                policy_kwargs=self.policy_kwargs(config),
                device=env.device,
                **self.model_kwargs(config),
            )
        self.model.set_logger(Logger(folder=None, output_formats=[]))
        self.model.learn(0)  # starts the first episodes
        self.policy = CentralPolicy(env.spec, self.model.policy, normalize=config.normalize)
        self.policy.to(env.device)
        self._publish_statistics()

    @abstractmethod
    def optimizers(self) -> dict[str, torch.optim.Optimizer]: ...

    @contextmanager
    def _own_random_numbers(self, *labels: object) -> Iterator[None]:
        """SB3 draws from the global generators: seed them for it, and then put them back."""
        seed, device = stream_id(self.seed, *labels), self.env.device
        gpus = [device] if device.type == "cuda" else []
        numpy_state = np.random.get_state()
        with torch.random.fork_rng(devices=gpus):
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                torch.cuda.set_rng_state(torch.Generator(gpu).manual_seed(seed).get_state(), gpu)
            np.random.seed(seed)
            self.vec_env.action_space.seed(seed)
            try:
                yield
            finally:
                np.random.set_state(numpy_state)

    def advance(self, planned_steps: int) -> list[Metrics]:
        if self.config.lr_decay:
            self._lr = decayed(self.config.lr, min(self.steps / planned_steps, 1.0))
        log = self.model.logger.name_to_value
        log.clear()
        with self._own_random_numbers("learning", self.steps):
            self.model.learn(1, log_interval=None, reset_num_timesteps=False)
        self.steps = self.model.num_timesteps
        self._publish_statistics()
        if not log:
            return []
        return [{name: torch.tensor(float(log[f"train/{name}"])) for name in self.logged}]

    def _publish_statistics(self) -> None:
        for name in STATISTICS:
            value = np.asarray(getattr(self.normaliser.obs_rms, name))
            self.policy.get_buffer(name).copy_(torch.from_numpy(value))

    def _attributes(self) -> dict[str, tuple[Any, str]]:
        """Each number or array that resuming needs, as its owner and attribute."""
        places = [("model", self.model, "num_timesteps")]
        places += [("rewards", self.normaliser.ret_rms, name) for name in STATISTICS]
        if self.env.resumable:
            last = ("_last_obs", "_last_original_obs", "_last_episode_starts")
            places += [("model", self.model, name) for name in last]
            places += [("rewards", self.normaliser, "returns")]
        return {f"{prefix}/{name}": (owner, name) for prefix, owner, name in places}

    def state_dict(self) -> State:
        state = {
            key: torch.from_numpy(np.array(getattr(*place)))
            for key, place in self._attributes().items()
        }
        for name, optimizer in self.optimizers().items():
            state |= prefixed(f"optimizer/{name}", optimizer_state(optimizer))
        state |= prefixed("policy", self.policy.state_dict())
        return state | prefixed("env", self.env.state_dict())

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.start_from(section("policy", state))
        for key, place in self._attributes().items():
            saved = state[key]
            setattr(*place, saved.numpy().copy() if saved.dim() else saved.item())
        for name, optimizer in self.optimizers().items():
            load_optimizer_state(optimizer, section(f"optimizer/{name}", state))
        self.env.load_state_dict(section("env", state))
        self.steps = self.model.num_timesteps
        if not self.env.resumable:
            self.model.set_env(self.normaliser, force_reset=True)

    def start_from(self, policy_state: Mapping[str, Tensor]) -> None:
        self.policy.load_state_dict(policy_state)
        for name in STATISTICS:
            value = self.policy.get_buffer(name).numpy(force=True).copy()
            setattr(self.normaliser.obs_rms, name, value if value.ndim else value.item())
        # The observation that SB3 is about to act on was standardised by the old statistics.
        self.model._last_obs = self.normaliser.normalize_obs(self.normaliser.get_original_obs())
