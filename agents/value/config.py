"""The hyperparameters that all value-based agents share. The defaults are PyMARL's."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from marl_zoo.agents.algorithm import AgentConfig
from marl_zoo.agents.networks.optimizers import OptimizerName


class ValueConfig(AgentConfig):
    hidden_size: PositiveInt = 64
    encoder_layers: PositiveInt = 1
    recurrent: bool = True
    skip_connection: bool = False
    """Add the GRU's input to its output, so that the present need not pass through the gates."""
    normalise_values: bool = False
    """Standardise values by the statistics of recent targets, whatever the rewards' scale."""
    normalise_inputs: bool = False
    """Standardise observations and states by their running statistics."""
    aimed_actions: bool = False
    """Let an action that is aimed at an entity be valued from that entity's features."""
    skip_dead_agents: bool = False
    """Give a dead agent the utility 0, which on a CPU saves computing it."""

    mixer: str = "qmix"
    mixing_size: PositiveInt = 32
    hypernet_size: PositiveInt = 64
    qplex_heads: PositiveInt = 4
    qplex_head_layers: PositiveInt = 1

    epsilon_start: float = Field(default=1.0, ge=0, le=1)
    epsilon_end: float = Field(default=0.05, ge=0, le=1)
    epsilon_steps: PositiveInt = 50_000

    buffer_episodes: PositiveInt = 5_000
    buffer_size: PositiveInt | None = None
    """The replay's room in steps; by default what `buffer_episodes` can need, up to 1.8 GB."""
    batch_size: PositiveInt = 32
    """Episodes per update. Learning starts once this many have finished."""
    update_interval: PositiveFloat = 1
    update_unit: Literal["episodes", "steps"] = "episodes"
    """What `update_interval` counts, over all environments together."""
    target_interval: PositiveInt = 200
    """Updates between copies to the target networks."""
    td_lambda: float = Field(default=0.0, ge=0, le=1)
    gap_increase: float = Field(default=0.0, ge=0, lt=1)
    """Advantage learning: lower an action's target by this share of its shortfall from the best."""

    optimizer: OptimizerName = "rmsprop"
    lr: PositiveFloat = 5e-4
    lr_decay: bool = False
    """Lower the learning rate linearly, to a twentieth at the end of the run."""
    optimizer_eps: PositiveFloat = 1e-5
    max_grad_norm: PositiveFloat = 10.0

    @model_validator(mode="after")
    def _batch_fits_buffer(self) -> Self:
        if self.batch_size > self.buffer_episodes:
            raise ValueError(
                f"batch_size={self.batch_size} is more than the replay holds. "
                f"Lower it, or raise buffer_episodes={self.buffer_episodes}"
            )
        return self
