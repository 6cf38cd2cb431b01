"""S2RL's policy and loss."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from marl_zoo.agents.algorithm import Metrics
from marl_zoo.agents.value.batch import EpisodeBatch
from marl_zoo.agents.value.network import Utilities
from marl_zoo.agents.value.policy import QPolicy
from marl_zoo.agents.value.q_learning import QLearning
from marl_zoo.agents.value.s2rl.config import S2rlConfig
from marl_zoo.agents.value.s2rl.network import AttentionNetwork
from marl_zoo.envs.spec import EnvSpec


class EntityAttention(NamedTuple):
    """Row m holds what entity m attends to. Entity 0 is the agent itself."""

    names: tuple[str, ...]
    present: Tensor  # [B, N, M] bool
    dense: Tensor  # [B, N, M, M]
    sparse: Tensor  # [B, N, M, M]


class S2rlPolicy(QPolicy):
    network: AttentionNetwork

    @torch.no_grad()
    def attention(self, obs: Tensor, memory: Tensor) -> EntityAttention:
        """Both branches' weights, for the obs [B, N, O] and memory that `forward` would take."""
        entities = self.network.relate(self.recall(obs, memory)[0])
        dense, sparse = (self.network.weights(entities, sparse=kind) for kind in (False, True))
        rows = entities.present.squeeze(-1).bool(), dense, sparse
        return EntityAttention(
            self.network.entities.names, *(each.unflatten(0, obs.shape[:2]) for each in rows)
        )


class S2rl(QLearning):
    """Equations 17 to 19 of Luo et al. (2022), through any mixer.

    Both branches are valued at the action taken, and each bootstraps from its own greedy action.
    The paper's plain maximum is double Q-learning here, as in PyMARL, on which it was built.
    """

    Config = S2rlConfig
    config: S2rlConfig

    @classmethod
    def objection(cls, spec: EnvSpec, config: Any) -> str | None:
        if any(group.count for group in spec.entities):
            return super().objection(spec, config)
        return super().objection(spec, config) or (
            "it attends to the entities in an observation, and none are declared (for your own "
            "environment, add --env-kwargs 'entities=[{name: foes, start: 4, count: 3, width: 5}]')"
        )

    @classmethod
    def build_policy(cls, spec: EnvSpec, config: Any) -> S2rlPolicy:
        return S2rlPolicy(spec, config, AttentionNetwork(spec, config))

    def compare(self, online: Utilities, target: Utilities, batch: EpisodeBatch) -> Metrics:
        losses = super().compare(online, target, batch)
        if online.auxiliary_q is not None and target.auxiliary_q is not None:
            loss = self.td_loss(online.auxiliary_q, target.auxiliary_q, batch)
            losses["aux_loss"] = self.config.aux_weight * loss
        return losses
