"""The hyperparameters of MAPPO and IPPO."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from marl_zoo.agents.algorithm import AgentConfig

MIN_STD = 0.05
"""With less noise than this, every gradient step throws the ratios far outside the clip range."""


class PPOConfig(AgentConfig):
    rollout_length: PositiveInt = 32
    """Steps of each environment between updates."""
    epochs: PositiveInt = 4
    minibatches: PositiveInt = 4
    lr: PositiveFloat = 5e-4
    lr_decay: bool = False
    """Lower the learning rate linearly to a twentieth over the run."""
    max_grad_norm: PositiveFloat = 10.0
    gae_lambda: float = Field(default=0.95, ge=0, le=1)
    clip_range: PositiveFloat = 0.2
    clip_values: bool = False
    entropy_weight: NonNegativeFloat = 0.01
    initial_std: float = Field(default=0.6, gt=MIN_STD)
    """Of the noise on the scores behind box and split actions."""

    critic_input: Literal["state", "observation", "both"] = "state"
    hidden_size: PositiveInt = 64
    hidden_layers: PositiveInt = 2
    activation: Literal["relu", "tanh"] = "relu"
    layer_norm: bool = False
    recurrent: bool = False
    chunk_length: PositiveInt = 8
    """Steps through which a recurrent actor's gradient flows."""

    @model_validator(mode="after")
    def _whole_chunks(self) -> Self:
        if self.recurrent and self.rollout_length % self.chunk_length:
            raise ValueError(
                f"rollout_length={self.rollout_length} must be a multiple of "
                f"chunk_length={self.chunk_length} for a recurrent actor"
            )
        return self
