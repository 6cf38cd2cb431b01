"""An algorithm's update, captured once as a CUDA graph and then replayed with a single launch."""

from typing import Any

import torch

from marl_zoo.agents.algorithm import Algorithm, Metrics
from marl_zoo.agents.nested import map_tensors, tensors_in

WARM_UP_UPDATES = 3
"""Made directly, so that optimisers and libraries allocate their state before the capture."""


def keep_learning_rates_on_device(algorithm: Algorithm) -> None:
    """A graph would freeze a Python number at the value that it had during the capture."""
    for optimizer in algorithm.optimizers.values():
        for group in optimizer.param_groups:
            group["lr"] = torch.as_tensor(group["lr"], device=algorithm.device)


class GraphedUpdate:
    """Stands in for `algorithm.update`, which must launch the same work on every batch."""

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm = algorithm
        self.calls = 0

    def __call__(self, batch: Any) -> Metrics:
        self.calls += 1
        with torch.cuda.device(self.algorithm.device):
            if self.calls <= WARM_UP_UPDATES:
                return self._warm_up(batch)
            if self.calls == WARM_UP_UPDATES + 1:
                self._capture(batch)
            torch._foreach_copy_(self.inputs, tensors_in(batch))
            self.graph.replay()
        metrics: Metrics = map_tensors(torch.clone, self.metrics)
        return metrics

    def _warm_up(self, batch: Any) -> Metrics:
        keep_learning_rates_on_device(self.algorithm)
        aside = torch.cuda.Stream()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):
            metrics = self.algorithm.update(batch)
        torch.cuda.current_stream().wait_stream(aside)
        return metrics

    def _capture(self, batch: Any) -> None:
        fixed = map_tensors(torch.clone, batch)
        self.inputs = tensors_in(fixed)
        self.graph = torch.cuda.CUDAGraph()
        self.graph.register_generator_state(self.algorithm.generator)
        with torch.cuda.graph(self.graph):
            self.metrics = self.algorithm.update(fixed)
