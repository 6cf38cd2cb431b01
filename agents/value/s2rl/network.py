"""S2RL's agent network: equations 3 to 16 of the paper."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from marl_zoo.agents.networks.products import Linear, linear
from marl_zoo.agents.value.network import Aim, Inputs, Recurrence, Trunk, Utilities, entity_features
from marl_zoo.agents.value.s2rl.config import S2rlConfig
from marl_zoo.agents.value.s2rl.sparsemax import sparsemax
from marl_zoo.envs.spec import EnvSpec

HIDDEN_LOGIT = -1e9


class Entities(NamedTuple):
    embedding: Tensor  # [P, M, d], zero where absent
    present: Tensor  # [P, M, 1]: 1 or 0
    logits: Tensor  # [P, M, M]: Q Kᵀ / √d, far below zero in the columns of the absent


class EntityEncoder(nn.Module):
    """One token for the agent itself, then one per entity; each type has its own linear layer.

    An entity whose features are all zero is absent: dead, or out of sight.
    """

    own_columns: Tensor

    def __init__(self, spec: EnvSpec, size: int) -> None:
        super().__init__()
        self.groups = [group for group in spec.entities if group.count]
        self.names = ("self", *(f"{g.name} {j}" for g in self.groups for j in range(g.count)))
        own = torch.ones(spec.obs_size + spec.action_size + spec.n_agents, dtype=torch.bool)
        for group in self.groups:
            entity_features(own.unsqueeze(0), group).fill_(False)
        self.register_buffer("own_columns", own.nonzero().flatten(), persistent=False)
        self.own = Linear(len(self.own_columns), size)
        self.others = nn.ModuleList(Linear(group.width, size) for group in self.groups)

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        tokens = [self.own(inputs.features.index_select(1, self.own_columns)).unsqueeze(1)]
        magnitudes = [torch.ones_like(inputs.obs[:, :1])]
        for group, layer in zip(self.groups, self.others, strict=True):
            tokens.append(layer(entity_features(inputs.features, group)))
            magnitudes.append(entity_features(inputs.obs, group).abs().sum(-1))
        present = torch.cat(magnitudes, dim=1).sign().unsqueeze(-1)
        return torch.cat(tokens, dim=1).mul_(present).relu_(), present


class AttentionNetwork(nn.Module):
    """Q = Linear([vec(attention(X)), GRU(X)]), where both kinds of attention share every weight.

    Entities are flattened in slot order, not pooled, so that an action can be aimed at one.
    """

    def __init__(self, spec: EnvSpec, config: S2rlConfig) -> None:
        super().__init__()
        size, hidden = config.entity_size, config.hidden_size
        self.sparse_only = config.sparse_only
        self.has_auxiliary = config.aux_weight > 0 and not config.sparse_only
        self.scale = size**-0.5
        self.sparse_gain = 1.0 if config.scale_sparse_logits else size**0.5
        self.entities = EntityEncoder(spec, size)
        self.query, self.key, self.value = (nn.Linear(size, size, bias=False) for _ in range(3))
        self.flat_size = len(self.entities.names) * size
        self.trunk = Trunk(self.flat_size, config)
        self.head = nn.Linear(self.flat_size + hidden, spec.action_size)
        self.aim = Aim(spec, config)

    def relate(self, inputs: Inputs) -> Entities:
        embedding, present = self.entities(inputs)
        # (X Wq)(X Wk)ᵀ = X (Wq Wkᵀ) Xᵀ, which projects every entity once instead of twice.
        projected = linear(embedding, self.key.weight.T @ self.query.weight * self.scale)
        logits = (projected @ embedding.mT).add_((1 - present.mT) * HIDDEN_LOGIT)
        return Entities(embedding, present, logits)

    def weights(self, entities: Entities, *, sparse: bool) -> Tensor:
        """[P, M, M]. A present entity's row sums to 1; an absent one's is zero."""
        logits = entities.logits
        shares = sparsemax(logits * self.sparse_gain) if sparse else logits.softmax(-1)
        return shares * entities.present

    def forward(self, inputs: Inputs, recur: Recurrence, *, auxiliary: bool) -> Utilities:
        entities = self.relate(inputs)
        hidden, state = self.trunk(entities.embedding.flatten(1), recur)
        for_attention, for_history = self.head.weight.tensor_split([self.flat_size], dim=1)
        q = self.aim(linear(hidden, for_history, self.head.bias), inputs.features, hidden)
        # The value projection is linear, so it is applied to the head instead of to every entity.
        head = for_attention.unflatten(1, (-1, self.value.in_features)) @ self.value.weight

        def branch(sparse: bool) -> Tensor:
            attended = self.weights(entities, sparse=sparse) @ entities.embedding
            utilities: Tensor = q + linear(attended.flatten(1), head.flatten(1))
            return utilities

        second = branch(sparse=True) if auxiliary and self.has_auxiliary else None
        return Utilities(branch(self.sparse_only), hidden, state, second)
