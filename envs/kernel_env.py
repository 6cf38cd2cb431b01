"""The base of simulators that are written as scalar functions of one world."""

from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from marl_zoo.envs.base import BatchedEnv, TimeStep
from marl_zoo.envs.kernels import Kernel, WorldFunction, jitable, kernel_device
from marl_zoo.envs.randomness import uniform


def _compilable(wrapper: WorldFunction, inner: WorldFunction) -> WorldFunction:
    # Compiled symbols are told apart by name, also when they come from the disk cache.
    name = f"{wrapper.__name__}_{inner.__module__}_{inner.__name__}".replace(".", "_")
    wrapper.__name__ = wrapper.__qualname__ = name
    return jitable(wrapper)


@cache
def _where_starting(start: WorldFunction) -> WorldFunction:
    def reset(world: int, arrays: Any) -> None:
        if arrays.starting[world]:
            arrays.steps[world] = 0
            arrays.terminated[world] = False
            arrays.truncated[world] = False
            for agent in range(arrays.reward.shape[1]):
                arrays.reward[world, agent] = 0
            start(world, arrays)

    return _compilable(reset, start)


@cache
def _where_running(advance: WorldFunction) -> WorldFunction:
    def step(world: int, arrays: Any) -> None:
        if arrays.terminated[world] or arrays.truncated[world]:
            for agent in range(arrays.reward.shape[1]):
                arrays.reward[world, agent] = 0
        else:
            arrays.steps[world] += 1
            advance(world, arrays)

    return _compilable(step, advance)


class _Sampling(NamedTuple):
    key: Tensor
    samples: Tensor
    action_mask: Tensor
    action: Tensor


@jitable
def _sample_available(world: int, arrays: Any) -> None:
    arrays.samples[world] += 1
    _, n_agents, n_actions = arrays.action_mask.shape
    for agent in range(n_agents):
        available = 0
        for action in range(n_actions):
            available += int(arrays.action_mask[world, agent, action])
        # Negative steps keep these draws apart from the simulator's own.
        rank = int(uniform(arrays.key[world], -arrays.samples[world], agent) * available)
        chosen = passed = 0
        for action in range(n_actions - 1):
            passed += int(arrays.action_mask[world, agent, action])
            chosen += int(passed <= rank)
        arrays.action[world, agent] = chosen


@jitable
def _sample_unit_box(world: int, arrays: Any) -> None:
    arrays.samples[world] += 1
    _, n_agents, size = arrays.action.shape
    key, step = arrays.key[world], -arrays.samples[world]
    for agent in range(n_agents):
        for column in range(size):
            arrays.action[world, agent, column] = 2 * uniform(key, step, agent * size + column) - 1


class KernelEnv(BatchedEnv):
    """A subclass sets `spec`, then calls `bind` with its tensors and its two functions."""

    def zeros(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """[B, *shape], on the device that the kernels run on."""
        return torch.zeros(self.num_envs, *shape, dtype=dtype, device=kernel_device(self.device))

    def table(self, values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
        """Constants for the kernels to read."""
        return torch.as_tensor(values, dtype=dtype, device=kernel_device(self.device)).contiguous()

    def common_tensors(self) -> dict[str, Tensor]:
        """The fields that every simulator's NamedTuple has."""
        spec, n_agents = self.spec, self.spec.n_agents
        return {
            "key": self.zeros(dtype=torch.long),
            "starting": self.zeros(dtype=torch.bool),
            "steps": self.zeros(dtype=torch.long),
            "action": self.zeros(n_agents, dtype=torch.long)
            if spec.action_kind == "discrete"
            else self.zeros(n_agents, spec.action_size),
            "obs": self.zeros(n_agents, spec.obs_size),
            "state": self.zeros(spec.state_size),
            "action_mask": self.zeros(n_agents, spec.action_size, dtype=torch.bool)
            | self.table(spec.real_actions(), torch.bool),
            "alive": ~self.zeros(n_agents, dtype=torch.bool),
            "reward": self.zeros(n_agents),
            "terminated": self.zeros(dtype=torch.bool),
            "truncated": self.zeros(dtype=torch.bool),
        }

    def bind(self, tensors: Any, start: WorldFunction, advance: WorldFunction) -> None:
        """`start` runs for worlds that are reset, and `advance` for those that are not finished.

        Before `start`, the step count, reward and flags are cleared. Before `advance`, the step
        is counted. Both write the time step's fields; `advance` sets the flags, horizon included.
        """
        self.tensors = tensors
        self._sampling = _Sampling(
            tensors.key,
            self.zeros(dtype=torch.long),
            tensors.action_mask,
            torch.zeros_like(tensors.action),
        )
        sample = _sample_available if self.spec.action_kind == "discrete" else _sample_unit_box
        self.kernels = {
            "reset": Kernel(_where_starting(start), tensors, self.num_envs),
            "step": Kernel(_where_running(advance), tensors, self.num_envs),
            "sample": Kernel(sample, self._sampling, self.num_envs),
        }

    def fresh(self, tensor: Tensor) -> Tensor:
        """A copy on the user's device, which later steps leave alone."""
        if self.device.type != "cpu":
            return tensor.to(self.device, copy=True)
        # After a copy of torch's, its idle threads would spin on the cores that the kernel needs.
        return torch.from_numpy(tensor.numpy().copy())

    def time_step(self) -> TimeStep:
        live, fresh = self.tensors, self.fresh
        return TimeStep(
            fresh(live.obs),
            fresh(live.state),
            fresh(live.action_mask),
            fresh(live.alive),
            fresh(live.reward),
            fresh(live.terminated),
            fresh(live.truncated),
        )

    def _reset(self, mask: Tensor) -> TimeStep:
        self.tensors.key.copy_(self.episode_key)
        self.tensors.starting.copy_(mask)
        self._sampling.samples.masked_fill_(self.tensors.starting, 0)
        self.kernels["reset"]()
        return self.time_step()

    def step(self, action: Tensor) -> TimeStep:
        self.spec.check_action(action, self.num_envs)
        self.tensors.action.copy_(action.detach() if action.requires_grad else action)
        self.kernels["step"]()
        return self.time_step()

    def current_action_mask(self) -> Tensor:
        return self.fresh(self.tensors.action_mask)

    def sample_action(self) -> Tensor:
        if self.spec.action_kind == "splits":
            return super().sample_action()
        self.kernels["sample"]()
        action = self.fresh(self._sampling.action)
        return self.action_space.from_unit_box(action) if self.spec.action_kind == "box" else action

    def _saved_tensors(self) -> dict[str, Tensor]:
        return {**self.tensors._asdict(), "samples": self._sampling.samples}
