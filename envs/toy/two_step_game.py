"""The two-step game of the QMIX paper (Rashid et al. 2018), in which VDN earns 7 and QMIX 8."""

from typing import Any

import torch

from marl_zoo.envs.base import EnvConfig
from marl_zoo.envs.toy.staged import END, StagedGame


class TwoStepGame(StagedGame):
    """The first agent's first action chooses which of two matrix games is played next."""

    def __init__(self, name: str, config: EnvConfig, **batch: Any) -> None:
        super().__init__(name, config, **batch)
        payoff = torch.tensor([[[0, 0], [0, 0]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]])
        next_stage = torch.full(payoff.shape, END)
        next_stage[0] = torch.tensor([[1, 1], [2, 2]])
        self.set_rules(payoff, next_stage, ["State 1", "State 2A", "State 2B"])
