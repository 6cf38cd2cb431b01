"""A one-step cooperative game with any payoff table."""

from typing import Any

import numpy as np
import torch
from pydantic import Field, field_validator

from marl_zoo.envs.base import EnvConfig
from marl_zoo.envs.toy.staged import END, StagedGame

QTRAN_GAME = [[8, -12, -12], [-12, 0, 0], [-12, 0, 0]]
"""The non-monotonic game of Son et al. 2019."""


class MatrixGameConfig(EnvConfig):
    payoff: list[Any] = Field(QTRAN_GAME, validate_default=True)
    """Nested lists with one level per agent."""

    @field_validator("payoff", mode="before")
    @classmethod
    def _is_a_table(cls, payoff: Any) -> Any:
        advice = "give equally long rows of finite numbers, as in [[8,-12],[-12,0]]"
        try:
            table = np.asarray(payoff, dtype=float)
        except (TypeError, ValueError):
            raise ValueError(advice) from None
        if not table.ndim or not table.size or not (abs(table) <= np.finfo(np.float32).max).all():
            raise ValueError(advice)
        return table.tolist()


class MatrixGame(StagedGame):
    Config = MatrixGameConfig

    def __init__(self, name: str, config: MatrixGameConfig, **batch: Any) -> None:
        super().__init__(name, config, **batch)
        payoff = torch.tensor([config.payoff])
        self.set_rules(payoff, torch.full(payoff.shape, END), ["Payoff"])
