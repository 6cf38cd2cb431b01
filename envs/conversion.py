"""Between the team's tensors and the observations and actions of PettingZoo and Gymnasium."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from marl_zoo.envs.spec import EnvSpec


class Observed(NamedTuple):
    obs: Tensor
    state: Tensor | None
    action_mask: Tensor
    write_action: Callable[[Tensor], Any]


def read_observation(spec: EnvSpec, observation: Any, device: torch.device) -> Observed:
    raise NotImplementedError
