"""The hyperparameters of the MADDPG family."""

from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from marl_zoo.agents.algorithm import AgentConfig


class MaddpgConfig(AgentConfig):
    """The defaults are those of MADDPG's reference code (Lowe et al., 2017)."""

    critic: str = "dense"
    """A name given to `register_critic`."""
    heads: PositiveInt = 4
    """K, for the `attention` and `k_head` critics."""
    sharing: Literal["none", "v0", "v1", "v2"] = "none"
    """What agents with equal spaces share. v0: actor and critic. v1: the actor. v2: the actor
    and all of the critic but its last layer."""
    agent_identity: bool = False
    """A shared actor also reads its agent's number, so that agents who see alike can differ."""
    actor_layers: tuple[PositiveInt, ...] = (64, 64)
    critic_layers: tuple[PositiveInt, ...] = Field(default=(64, 64), min_length=2)

    gamma: float = Field(default=0.95, ge=0, le=1)
    n_step: PositiveInt = 1
    """How many rewards a critic's target sums before it bootstraps."""
    tau: float = Field(default=0.01, gt=0, le=1)
    actor_lr: PositiveFloat = 1e-2
    critic_lr: PositiveFloat = 1e-2
    final_lr_share: float = Field(default=1.0, ge=0, le=1)
    """Both learning rates fall linearly to this share of themselves over the run."""
    actor_warmup: float = Field(default=0.0, ge=0, le=1)
    """The share of the run over which the actors' rate rises from zero, as critics become sound."""
    max_grad_norm: PositiveFloat = 0.5
    logit_penalty: NonNegativeFloat = 1e-3

    batch_size: PositiveInt = 1024
    buffer_size: PositiveInt = 1_000_000
    learning_starts: NonNegativeInt = 25_600
    updates_per_step: PositiveFloat = 0.01

    noise: NonNegativeFloat = 1.0
    """The standard deviation of exploration, added before the tanh or the softmax."""
    final_noise: NonNegativeFloat = 1.0

    current_teammates: bool = False
    """In an actor's loss, teammates act as they would now, not as they did in the replay."""
    normalise_observations: bool = False
    normalise_rewards: bool = False
    """Divide rewards by their running root mean square."""

    critic_observations: bool = True
    """Whether critics read the observations. They need not where action features say it all."""
    team_critic: bool = False
    """All agents' critics share all their weights, whatever their spaces."""
    action_features: bool = False
    """Where the environment offers action features, critics read them in place of raw actions.
    The settings below apply only then."""
    top_features: PositiveInt | None = None
    """Read only this many features, largest first."""
    neutral_action: Literal["even", "intended"] = "even"
    """What stands in for an action that a critic's input leaves out: even splits, or what that
    agent's actor made of its observation before exploring."""

    @model_validator(mode="after")
    def _check_buffer(self) -> Self:
        if self.buffer_size < self.batch_size:
            raise ValueError(
                f"buffer_size={self.buffer_size} cannot hold a batch of {self.batch_size}. "
                "Raise buffer_size or lower batch_size"
            )
        return self
