"""What learners are shown, in terms that do not depend on units or on the level of load."""

import numpy as np
from torch import Tensor

from marl_zoo.envs.action_features import ActionFeatures
from marl_zoo.envs.routing.flows import Flows, LinearMap, Tables
from marl_zoo.envs.routing.network import Array, Network

BALANCING_ROUNDS = 40


class LogScale(Tables):
    """Encodes non-negative columns as logarithms around their training means.

    An offset of the overall mean keeps zeros finite, and keeps small columns, which matter
    little, from looking as lively as large ones. The liveliest column gets unit spread.
    """

    centre: Tensor

    def __init__(self, samples: Tensor) -> None:
        super().__init__()
        means = samples.double().mean(0)
        self.offset = float(means.mean())
        self.keep(centre=means + self.offset)
        spread = float((samples + self.offset).log().std(0, correction=0).max())
        self.spread = max(spread, 0.1)

    def encode(self, values: Tensor) -> Tensor:
        return ((values + self.offset) / self.centre).log() / self.spread

    def decode(self, codes: Tensor) -> Tensor:
        return ((codes * self.spread).exp() * self.centre - self.offset).clamp_min(0)


def balanced_shares(network: Network, matrix: Array) -> Array:
    """[P]: a fair routing of one matrix, by multiplicative weights on a smoothed MLU.

    It is only a yardstick. Its MLU rises and falls with traffic much as a good policy's does,
    so dividing by it takes the units, the load level and most of the noise out of a reward.
    """
    demand, path, link = network.path_demand, network.hop_path, network.hop_link
    usage = matrix[demand[path]] / network.capacity[link]
    weights = 1.0 * network.path_works
    for _ in range(BALANCING_ROUNDS):
        shares: Array = weights / np.bincount(demand, weights)[demand]
        loads = np.bincount(link, shares[path] * usage, len(network.capacity))
        cost = np.bincount(path, (np.exp(10 * loads / loads.max()) / network.capacity)[link])
        weights = shares * np.exp(
            -0.2 * (cost / np.bincount(demand, shares * cost)[demand]).clip(0, 3)
        )
    return shares


class LinkLoads(ActionFeatures):
    """The link utilisations that a joint action implies, from the demands known in the state.

    There are L features for each of the K known matrices: the current one for generated
    traffic; the latest row, and any `history` average, for measured traffic. They are relative to
    the MLU of the `yardstick` shares on the same matrix, as the shaped reward is.
    """

    yardstick: Tensor

    def __init__(
        self,
        network: Network,
        flows: Flows,
        scale: LogScale,
        yardstick: Tensor,
        n_known: int,
        *,
        queues: bool,
    ) -> None:
        super().__init__()
        self.flows = flows
        self.scale = scale
        self.register_buffer("yardstick", yardstick, persistent=False)
        self.n_known = n_known
        self.n_links = len(network.capacity)
        self.n_agents = len(network.agents)
        self.queues = queues
        # Keeps the features of an all-zero matrix, whose decoding leaves rounding errors, at zero.
        self.floor = 1e-2 * scale.offset / float(network.capacity.max())
        self.to_own_links: LinearMap | None = None
        if network.control == "ingress":
            column = network.path_columns[network.hop_path, 0]
            chosen = column >= 0
            owner, link = column[chosen] // network.action_size, network.hop_link[chosen]
            self.to_own_links = LinearMap(
                network.hop_path[chosen],
                owner * self.n_links + link,
                1 / network.capacity[link],
                (len(network.paths), self.n_agents * self.n_links),
            )

    def forward(self, state: Tensor, action: Tensor) -> Tensor:
        """State [B, S] and action [..., B, N, A] -> [..., B, K·L]."""
        return self._loads(*self._read(state), self.flows.shares(action)).flatten(-2)

    def unilateral(self, state: Tensor, own: Tensor, others: Tensor) -> Tensor:
        """Under ingress control loads add up over agents, so this costs two actions, not N."""
        if self.to_own_links is None:
            return super().unilateral(state, own, others)
        demand, backlog = self._read(state)
        shares = self.flows.shares(others)
        moved = (self.flows.shares(own) - shares).unsqueeze(-2) * demand
        change = self.to_own_links.forward(moved).unflatten(-1, (self.n_agents, self.n_links))
        loads: Tensor = self._loads(demand, backlog, shares) + change.movedim(-2, 0)
        return loads.flatten(-2)

    def reference_mlu(self, demand_per_path: Tensor) -> Tensor:
        return self.flows.to_links.forward(demand_per_path * self.yardstick).amax(-1, keepdim=True)

    def _read(self, state: Tensor) -> tuple[Tensor, Tensor | None]:
        """Demand per path [B, K, P] and backlog [B, K, L], over the yardstick's MLU."""
        codes = state[..., : self.n_known * self.flows.n_demands].unflatten(-1, (self.n_known, -1))
        demand = self.flows.per_path(self.scale.decode(codes))
        reference = self.reference_mlu(demand).clamp_min(self.floor)
        backlog = state[..., None, -self.n_links :] / reference if self.queues else None
        return demand / reference, backlog

    def _loads(self, demand: Tensor, backlog: Tensor | None, shares: Tensor) -> Tensor:
        loads = self.flows.to_links.forward(shares.unsqueeze(-2) * demand)
        return loads if backlog is None else loads + backlog
