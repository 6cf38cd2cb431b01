"""An algorithm's update on a CPU, repeated from a tape for as long as nothing else changes."""

from typing import Any

import torch
from torch import Tensor

from marl_zoo.agents.algorithm import Algorithm, Metrics
from marl_zoo.agents.cuda_graphs import keep_learning_rates_on_device
from marl_zoo.agents.nested import map_tensors
from marl_zoo.agents.tape import Taped


class TapedUpdate:
    """Stands in for `algorithm.update`.

    A callback or a checkpoint may replace settings, weights or optimisers' state, which needs a
    new recording. Hooks are Python, so with any of those every update is made directly.
    """

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm = algorithm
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
            self.recorded_with, self.taped = setup, Taped(self._update)
        metrics: Metrics = map_tensors(torch.clone, self.taped(batch)[0])
        return metrics

    def _update(self, batch: Any) -> tuple[Metrics, list[Tensor | None]]:
        # As results, the gradients keep their memory, and can be read after the update.
        return self.algorithm.update(batch), [each.grad for each in self.parameters]

    def _hooked(self) -> bool:
        return any(
            each._backward_hooks or each._forward_hooks or each._forward_pre_hooks
            for each in self.modules
        ) or any(each._backward_hooks for each in self.parameters)
