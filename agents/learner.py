"""Collecting experience and updating on it, a little at a time."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping

import torch
from torch import Tensor

from marl_zoo.agents.algorithm import AgentConfig, Algorithm, Metrics
from marl_zoo.agents.policy import Policy
from marl_zoo.agents.recorded_update import fastest_update
from marl_zoo.agents.replay import Replay
from marl_zoo.envs.base import BatchedEnv, TimeStep
from marl_zoo.envs.randomness import stream_id

State = dict[str, Tensor]


def prefixed(prefix: str, state: Mapping[str, Tensor]) -> State:
    return {f"{prefix}/{name}": tensor for name, tensor in state.items()}


def section(prefix: str, state: Mapping[str, Tensor]) -> State:
    """The inverse of `prefixed`."""
    start = f"{prefix}/"
    return {name[len(start) :]: tensor for name, tensor in state.items() if name.startswith(start)}


def optimizer_state(optimizer: torch.optim.Optimizer) -> State:
    """An optimiser's moments as flat tensors. Its settings come from the config, not from here."""
    # Its own `state_dict` would spend half a second importing torch's compiler.
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    return {
        f"{index}/{name}": tensor
        for index, parameter in enumerate(parameters)
        for name, tensor in optimizer.state.get(parameter, {}).items()
    }


def load_optimizer_state(optimizer: torch.optim.Optimizer, state: Mapping[str, Tensor]) -> None:
    indices = {name.partition("/")[0] for name in state}
    moments = {int(index): section(index, state) for index in sorted(indices, key=int)}
    optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})


class Learner(ABC):
    """The part of the trainer's loop that changes the policy.

    Every `Algorithm` runs in an `AlgorithmLearner`. An agent that wraps another library's own
    loop subclasses both this and `Trainable`, and is built from (env, config, seed).
    """

    policy: Policy
    steps: int
    replay: Replay | None = None

    @abstractmethod
    def advance(self, planned_steps: int) -> list[Metrics]:
        """Take the fewest steps possible; return the metrics of the updates that fell due."""

    @abstractmethod
    def state_dict(self) -> State:
        """All that resuming needs, except the replay's `rows`."""

    @abstractmethod
    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Called after the replay's `rows` are restored."""

    @abstractmethod
    def start_from(self, policy_state: Mapping[str, Tensor]) -> None:
        """Begin from a trained policy's weights."""


class AlgorithmLearner(Learner):
    """One step of every environment, then the updates that are due."""

    replay: Replay

    def __init__(
        self, algorithm: type[Algorithm], env: BatchedEnv, config: AgentConfig, seed: int
    ) -> None:
        self.env = env
        self.seed = seed
        self.steps = 0
        self.generator = torch.Generator(env.device)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(stream_id(seed, "weights"))
            self.algorithm = algorithm(
                env.spec,
                config,
                device=env.device,
                generator=self.generator,
                action_features=copy.deepcopy(env.action_features),
            )
        self.update = fastest_update(self.algorithm)
        self.policy = self.algorithm.policy
        self.replay = self.algorithm.make_replay()
        self.now = env.reset()
        self.memory = self.policy.initial_memory(env.num_envs)

    def advance(self, planned_steps: int) -> list[Metrics]:
        # Reseeding from the step count leaves no generator state to save, on any device.
        self.generator.manual_seed(stream_id(self.seed, "learning", self.steps))
        self.algorithm.schedule(self.steps, min(self.steps / planned_steps, 1.0))
        self.collect()
        metrics = []
        for batch in self.replay.due(self.generator):
            metrics.append(self.update(batch))
            self.algorithm.updates += 1
            self.algorithm.after_update()
        return metrics

    @torch.no_grad()
    def collect(self) -> None:
        """Step every environment once, and store what happened."""
        decision = self.algorithm.explore(self.now, self.memory)
        after = self.env.step(decision.action)
        if self.algorithm.config.shaped_reward and after.shaped_reward is not None:
            after = after._replace(reward=after.shaped_reward)
        self.replay.add(self.now, decision, after)
        self.now, self.memory = after, decision.memory
        self.steps += self.env.num_envs
        done = after.done
        # On a GPU, asking whether anything finished would cost more than a needless reset.
        if not done.is_cpu or done.any():
            self.now = self.env.reset(done)
            self.memory = self.memory.masked_fill(done.view(-1, 1, 1), 0)

    def state_dict(self) -> State:
        counters = {"steps": self.steps, "updates": self.algorithm.updates}
        state = {name: torch.tensor(count) for name, count in counters.items()}
        state |= prefixed("algorithm", self.algorithm.state_dict())
        for name, optimizer in self.algorithm.optimizers.items():
            state |= prefixed(f"optimizer/{name}", optimizer_state(optimizer))
        state |= prefixed("replay", self.replay.tables)
        state |= {f"counter/{name}": torch.tensor(n) for name, n in self.replay.counters.items()}
        if self.env.resumable:
            now = {name: value for name, value in self.now._asdict().items() if value is not None}
            state |= prefixed("now", now) | {"memory": self.memory}
        return state | prefixed("env", self.env.state_dict())

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self.steps = int(state["steps"])
        self.algorithm.updates = int(state["updates"])
        self.algorithm.load_state_dict(section("algorithm", state))
        for name, optimizer in self.algorithm.optimizers.items():
            load_optimizer_state(optimizer, section(f"optimizer/{name}", state))
        for name, table in self.replay.tables.items():
            table.copy_(state[f"replay/{name}"])
        self.replay.counters |= {name: int(n) for name, n in section("counter", state).items()}
        self.env.load_state_dict(section("env", state))
        if self.env.resumable:
            now = section("now", state)
            self.now = TimeStep(**{name: value.to(self.env.device) for name, value in now.items()})
            self.memory = state["memory"].to(self.env.device)
        else:
            self.replay.abandon_episodes()
            self.now = self.env.reset()

    def start_from(self, policy_state: Mapping[str, Tensor]) -> None:
        self.policy.load_state_dict(policy_state)
        self.algorithm.policy_replaced()
