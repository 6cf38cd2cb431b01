"""An algorithm's update, repeated from a recording for as long as nothing else changes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from marl_zoo.agents.algorithm import Algorithm, Metrics
from marl_zoo.agents.cuda_graphs import Graphed
from marl_zoo.agents.nested import map_tensors
from marl_zoo.agents.tape import Taped

Update = Callable[[Any], Any]


def fastest_update(algorithm: Algorithm) -> Callable[[Any], Metrics]:
    """`algorithm.update` as a CUDA graph on request, or as a CPU's tape where that is safe."""
    if algorithm.device.type == "cuda" and algorithm.config.cuda_graphs:
        return RecordedUpdate(algorithm, partial(Graphed, generator=algorithm.generator))
    # A user's subclass or part may keep state in Python, which a recording would freeze.
    ours = all(part.__module__.startswith(("marl_zoo.", "torch.")) for part in algorithm.modules())
    if algorithm.device.type == "cpu" and ours and algorithm.repeats_itself:
        return RecordedUpdate(algorithm, Taped)
    return algorithm.update


def keep_learning_rates_on_device(algorithm: Algorithm) -> None:
    """A recording would freeze a Python number at the value that it had then."""
    for optimizer in algorithm.optimizers.values():
        for group in optimizer.param_groups:
            group["lr"] = torch.as_tensor(group["lr"], device=algorithm.device)


class RecordedUpdate:
    """Stands in for `algorithm.update`.

    A callback or a checkpoint may replace settings, weights or optimisers' state, which needs a
    new recording. Hooks are Python, so with any of those every update is made directly.
    """

    def __init__(self, algorithm: Algorithm, recorder: Callable[[Update], Update]) -> None:
        self.algorithm, self.recorder = algorithm, recorder
        self.modules, self.parameters = list(algorithm.modules()), list(algorithm.parameters())
        self.recorded_with: Any = None

    def __call__(self, batch: Any) -> Metrics:
        keep_learning_rates_on_device(self.algorithm)
        if self._hooked():
            self.recorded_with = None
            return self.algorithm.update(batch)
        groups = [each for o in self.algorithm.optimizers.values() for each in o.param_groups]
        tensors = [*self.parameters, *(group["lr"] for group in groups)]
        setup = self.algorithm.config, [(each.data_ptr(), each.requires_grad) for each in tensors]
        if setup != self.recorded_with:
            self.recorded_with, self.recording = setup, self.recorder(self._update)
        metrics: Metrics = map_tensors(torch.clone, self.recording(batch)[0])
        return metrics

    def _update(self, batch: Any) -> tuple[Metrics, list[Tensor | None]]:
        # As results, the gradients keep their memory, and can be read after the update.
        return self.algorithm.update(batch), [each.grad for each in self.parameters]

    def _hooked(self) -> bool:
        return any(
            each._backward_hooks or each._forward_hooks or each._forward_pre_hooks
            for each in self.modules
        ) or any(each._backward_hooks for each in self.parameters)
