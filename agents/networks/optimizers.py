"""Optimisers for small networks, and gradient clipping."""

from collections.abc import Iterable
from typing import Any, Literal

import torch
from torch import Tensor
from torch.optim.adam import adam

OptimizerName = Literal["adam", "rmsprop"]


class _LeanOptimizer(torch.optim.Optimizer):
    """Torch's own update rules, without the half second that its classes take to import a compiler.

    All state is on the parameters' device, so that a step never waits for a GPU.
    """

    moments: tuple[str, ...]

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        # "fused" makes `load_state_dict` put the step counts on the parameters' device.
        fixed = {"fused": True, "params": list(param_group["params"])}
        self.param_groups.append(self.defaults | param_group | fixed)

    def zero_grad(self, set_to_none: bool = True) -> None:
        for group in self.param_groups:
            for parameter in group["params"]:
                if set_to_none:
                    parameter.grad = None
                elif parameter.grad is not None:
                    parameter.grad.zero_()

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters = [each for each in group["params"] if each.grad is not None]
            states = [self.state[each] for each in parameters]
            for parameter, state in zip(parameters, states, strict=True):
                if not state:
                    state["step"] = parameter.new_zeros((), dtype=torch.float32)
                    state |= {name: torch.zeros_like(parameter) for name in self.moments}
            self._apply(
                group,
                parameters,
                [each.grad.contiguous() for each in parameters],
                *([state[name] for state in states] for name in (*self.moments, "step")),
            )

    def _apply(self, group: dict[str, Any], *tensors: list[Tensor]) -> None:
        """Update from the lists of parameters, gradients, each moment, and step counts."""
        raise NotImplementedError


class _Adam(_LeanOptimizer):
    moments = ("exp_avg", "exp_avg_sq")

    def _apply(self, group: dict[str, Any], *tensors: list[Tensor]) -> None:
        parameters, gradients, means, squares, steps = tensors
        adam(
            parameters, gradients, means, squares, [], steps,
            fused=True, lr=group["lr"], eps=group["eps"], beta1=0.9, beta2=0.999,
            weight_decay=0, amsgrad=False, maximize=False,
        )  # fmt: skip


class _RMSprop(_LeanOptimizer):
    moments = ("square_avg",)

    def _apply(self, group: dict[str, Any], *tensors: list[Tensor]) -> None:
        parameters, gradients, squares, steps = tensors
        # Torch's own would read a learning rate that is a tensor back into Python.
        torch._foreach_add_(steps, 1)
        torch._foreach_lerp_(squares, torch._foreach_mul(gradients, gradients), 1 - 0.99)
        spreads = torch._foreach_sqrt(squares)
        torch._foreach_add_(spreads, group["eps"])
        torch._foreach_mul_(spreads, -1 / group["lr"])
        torch._foreach_addcdiv_(parameters, gradients, spreads)


def make_optimizer(
    parameters: Iterable[Tensor] | Iterable[dict[str, Any]],
    learning_rate: float,
    *,
    name: OptimizerName = "adam",
    eps: float = 1e-8,
) -> torch.optim.Optimizer:
    """Adam or RMSprop, with torch's other defaults, over parameters or torch's parameter groups."""
    settings = {"lr": learning_rate, "eps": eps}
    return {"adam": _Adam, "rmsprop": _RMSprop}[name](parameters, settings)


def decayed(learning_rate: float, progress: float) -> float:
    """Falls linearly to a twentieth, not to zero, so that an extended run still learns."""
    return learning_rate * (1 - 0.95 * progress)


def set_learning_rate(optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
    for group in optimizer.param_groups:
        if isinstance(group["lr"], Tensor):
            group["lr"].fill_(learning_rate)
        else:
            group["lr"] = learning_rate


@torch.no_grad()
def clip_gradients(parameters: Iterable[Tensor], max_norm: float) -> Tensor:
    """Scale all gradients together to at most `max_norm`; return their norm before."""
    gradients = [each.grad for each in parameters if each.grad is not None]
    norm = torch.stack(torch._foreach_norm(gradients)).square().sum().sqrt()
    torch._foreach_mul_(gradients, _shrinkage(norm, max_norm))
    return norm


@torch.no_grad()
def clip_gradients_per_agent(parameters: Iterable[Tensor], max_norm: float) -> Tensor:
    """Clip each agent's slice of stacked parameters [N, ., .] apart; return the norms [N]."""
    gradients = [each.grad for each in parameters if each.grad is not None]
    norms = [torch.linalg.vector_norm(gradient, dim=(1, 2)) for gradient in gradients]
    norm: Tensor = torch.linalg.vector_norm(torch.stack(norms), dim=0)
    torch._foreach_mul_(gradients, [_shrinkage(norm, max_norm).view(-1, 1, 1)] * len(gradients))
    return norm


def _shrinkage(norm: Tensor, max_norm: float) -> Tensor:
    return (max_norm / (norm + 1e-6)).clamp(max=1)
