"""The linear programmes: the best routing of one matrix, and the best fixed routing of many."""

import hashlib
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import optimize, sparse
from torch import Tensor

from marl_zoo.envs.routing.network import Array, Network
from marl_zoo.envs.routing.traffic import Episodes

BLOCK_VARIABLES = 3000
CACHED_SHARES = 100_000_000


class Routings(NamedTuple):
    mlu: Tensor
    shares: Tensor


class Programmes:
    def __init__(self, network: Network) -> None:
        self.network = network
        n_paths = len(network.paths)
        self.unit = network.capacity.max()
        self.usage = sparse.csc_array(
            (self.unit / network.capacity[network.hop_link], (network.hop_link, network.hop_path)),
            shape=(len(network.capacity), n_paths),
        )
        self.totals = sparse.csc_array(
            (np.ones(n_paths), (network.path_demand, np.arange(n_paths)))
        )
        self.block = sparse.block_array(
            [[self.usage, -np.ones((len(network.capacity), 1))], [self.totals, None]], format="csc"
        )
        self.solved = {}
        self.blocks = {}

    def solve(self, matrices):
        key = hashlib.sha256(matrices.tobytes()).digest()
        if key not in self.solved:
            size = max(1, BLOCK_VARIABLES // len(self.network.paths))
            parts = [
                self._solve(matrices[i : i + size].astype(float))
                for i in range(0, len(matrices), size)
            ]
            self.solved[key] = tuple(np.concatenate(p).astype(np.float32) for p in zip(*parts))
        return self.solved[key]

    def _solve(self, m):
        n, net = len(m), self.network
        L, P = self.usage.shape
        if n not in self.blocks:
            self.blocks[n] = sparse.block_diag([self.block] * n, format="csc")
        scale = np.maximum(m.mean(1, keepdims=True), 1e-30)
        d = m / scale
        r = optimize.milp(
            np.tile(np.r_[np.zeros(P), 1], n),
            bounds=(0, np.tile(np.r_[np.where(net.path_works, np.inf, 0), np.inf], n)),
            constraints=(
                self.blocks[n],
                np.c_[np.full((n, L), -np.inf), d].ravel(),
                np.c_[np.zeros((n, L)), d].ravel(),
            ),
            options={"presolve": False},
        )
        x = r.x.reshape(n, -1)
        return x[:, -1] * scale[:, 0] / self.unit, x[:, :-1] / np.maximum(
            d[:, net.path_demand], 1e-30
        )


@lru_cache(maxsize=2)
def programmes(network: Network) -> Programmes:
    return Programmes(network)


def optimal_routings(network: Network, episodes: Episodes) -> Routings:
    rows = torch.cat([episodes.before[:, None], episodes.demand[:, :-1]], dim=1).cpu().numpy()
    solved = [programmes(network).solve(matrices) for matrices in rows]
    return Routings(
        *(torch.from_numpy(np.stack(p)).to(episodes.demand.device) for p in zip(*solved))
    )
