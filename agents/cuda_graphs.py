"""Tensor work on a GPU, captured once as a CUDA graph and then replayed with a single launch."""

import gc
from collections.abc import Callable
from typing import Any

import torch

from marl_zoo.agents.nested import map_tensors, tensors_in

WARM_UP_CALLS = 3
"""Made directly, so that optimisers and libraries allocate their state before the capture."""


class Graphed:
    """Stands in for a function of nested tensors, which must launch the same work on every call.

    It may draw random numbers from `generator`. The next call overwrites the results.
    """

    def __init__(self, function: Callable[[Any], Any], generator: torch.Generator) -> None:
        self.function, self.generator = function, generator
        self.calls = 0

    def __call__(self, argument: Any) -> Any:
        self.calls += 1
        with torch.cuda.device(self.generator.device):
            if self.calls == 1:
                # Torch's own stream for captures stays on the first GPU that it was used with.
                self.stream = torch.cuda.Stream()
            if self.calls <= WARM_UP_CALLS:
                return self._warm_up(argument)
            if self.calls == WARM_UP_CALLS + 1:
                self._capture(argument)
            torch._foreach_copy_(self.inputs, tensors_in(argument))
            self.graph.replay()
        return self.results

    def _warm_up(self, argument: Any) -> Any:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            results = self.function(argument)
        torch.cuda.current_stream().wait_stream(self.stream)
        return results

    def _capture(self, argument: Any) -> None:
        fixed = map_tensors(torch.clone, argument)
        self.inputs = tensors_in(fixed)
        self.graph = torch.cuda.CUDAGraph()
        self.graph.register_generator_state(self.generator)
        gc.collect()  # An earlier run's graph that was freed during the capture would void it.
        with torch.cuda.graph(self.graph, stream=self.stream):
            self.results = self.function(fixed)
