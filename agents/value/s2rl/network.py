"""S2RL's agent network: equations 3 to 16 of the paper."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from marl_zoo.agents.networks.products import Linear, linear, suits_kernels
from marl_zoo.agents.value.network import Aim, Inputs, Recurrence, Trunk, Utilities
from marl_zoo.agents.value.s2rl.config import S2rlConfig
from marl_zoo.agents.value.s2rl.fused import FusedEntityLayers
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
    slots: Tensor

    def __init__(self, spec: EnvSpec, size: int) -> None:
        super().__init__()
        self.groups = [group for group in spec.entities if group.count]
        self.names = ("self", *(f"{g.name} {j}" for g in self.groups for j in range(g.count)))
        self.n_features = spec.obs_size + spec.action_size + spec.n_agents
        own = torch.ones(self.n_features, dtype=torch.bool)
        for group in self.groups:
            group.features(own.unsqueeze(0)).fill_(False)
        self.register_buffer("own_columns", own.nonzero().flatten(), persistent=False)
        self.own = Linear(len(self.own_columns), size)
        self.others = nn.ModuleList(Linear(group.width, size) for group in self.groups)
        slots, row = [(0, len(own), 0)], len(own) + 1
        for group in self.groups:
            slots += [(group.start + j * group.width, group.width, row) for j in range(group.count)]
            row += group.width + 1
        self.register_buffer("slots", torch.tensor(slots), persistent=False)

    def present(self, obs: Tensor) -> Tensor:
        """[P, M]: 1 or 0."""
        magnitudes = [group.features(obs).abs().sum(-1) for group in self.groups]
        return torch.cat([torch.ones_like(obs[:, :1]), *magnitudes], dim=1).sign()

    def fits(self, inputs: Inputs) -> bool:
        """Whether `FusedEntityLayers` can read these. It gives them no gradient."""
        return inputs.features.shape[1] == self.n_features and not inputs.features.requires_grad

    def table(self) -> Tensor:
        """The layers as `FusedEntityLayers` reads them, with the agent's own over all features."""
        own = self.own.weight.T
        rows = [own.new_zeros(self.n_features, own.shape[1]).index_copy(0, self.own_columns, own)]
        rows.append(self.own.bias[None])
        for weight, bias in (layer.parameters() for layer in self.others):
            rows += [weight.T, bias[None]]
        return torch.cat(rows)

    def forward(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        tokens = [self.own(inputs.features.index_select(1, self.own_columns)).unsqueeze(1)]
        for group, layer in zip(self.groups, self.others, strict=True):
            tokens.append(layer(group.features(inputs.features)))
        present = self.present(inputs.obs).unsqueeze(-1)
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

    def pairing(self) -> Tensor:
        """(X Wq)(X Wk)ᵀ = X (Wq Wkᵀ) Xᵀ, which projects every entity once instead of twice."""
        pairing: Tensor = self.key.weight.T @ self.query.weight * self.scale
        return pairing

    def relate(self, inputs: Inputs) -> Entities:
        embedding, present = self.entities(inputs)
        projected = linear(embedding, self.pairing())
        logits = (projected @ embedding.mT).add_((1 - present.mT) * HIDDEN_LOGIT)
        return Entities(embedding, present, logits)

    def weights(self, entities: Entities, *, sparse: bool) -> Tensor:
        """[P, M, M]. A present entity's row sums to 1; an absent one's is zero."""
        logits = entities.logits
        shares = sparsemax(logits * self.sparse_gain) if sparse else logits.softmax(-1)
        return shares * entities.present

    def forward(self, inputs: Inputs, recur: Recurrence, *, auxiliary: bool) -> Utilities:
        for_attention, for_history = self.head.weight.tensor_split([self.flat_size], dim=1)
        # The value projection is linear, so it is applied to the head instead of to every entity.
        head = for_attention.unflatten(1, (-1, self.value.in_features)) @ self.value.weight
        sparse = (
            [self.sparse_only, True] if auxiliary and self.has_auxiliary else [self.sparse_only]
        )
        fused = suits_kernels(inputs.features, self.flat_size) and self.entities.fits(inputs)
        read = self._fused if fused else self._plain
        shares, encoded = read(inputs, head.flatten(1), sparse)
        hidden, state = self.trunk(encoded, recur, skip=2)
        q = self.aim(linear(hidden, for_history, self.head.bias), inputs.features, hidden)
        acting, *second = q + shares
        return Utilities(acting, hidden, state, *second)

    def _plain(self, inputs: Inputs, head: Tensor, sparse: list[bool]) -> tuple[Tensor, Tensor]:
        """Each branch's share of the utilities [K, P, A], and the trunk's first layer [P, H]."""
        entities = self.relate(inputs)
        attended = (self.weights(entities, sparse=kind) @ entities.embedding for kind in sparse)
        shares = torch.stack([linear(each.flatten(1), head) for each in attended])
        return shares, self.trunk.encoder[0](entities.embedding.flatten(1), relu=True)

    def _fused(self, inputs: Inputs, head: Tensor, sparse: list[bool]) -> tuple[Tensor, Tensor]:
        encoder, first = self.entities, self.trunk.encoder[0]
        shares, encoded = FusedEntityLayers.apply(
            inputs.features,
            encoder.present(inputs.obs),
            encoder.slots,
            head.new_tensor([self.sparse_gain * kind for kind in sparse]),
            encoder.table(),
            self.pairing(),
            head,
            first.weight,
        )
        return shares, (encoded + first.bias).relu_()
