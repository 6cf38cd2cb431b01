"""S2RL's hyperparameters."""

from pydantic import NonNegativeFloat, PositiveInt

from marl_zoo.agents.value.config import ValueConfig


class S2rlConfig(ValueConfig):
    entity_size: PositiveInt = 32
    aux_weight: NonNegativeFloat = 1.0
    """The paper's λ, on the sparse branch's loss. 0 leaves dense attention only."""
    sparse_only: bool = False
    """Act and learn with sparse attention alone."""
    scale_sparse_logits: bool = False
    """Divide by √d before sparsemax too. The paper's equations do so only before softmax."""
