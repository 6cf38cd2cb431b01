"""The one split that does best over many matrices."""

from functools import lru_cache

import numpy as np
from scipy import sparse, special
from torch import Tensor

from marl_zoo.envs.routing.lp import Optimiser, minimise
from marl_zoo.envs.routing.network import Array

MAX_MATRICES = 2048
# The exact programme takes seconds up to this many paths, and many minutes at ten times as many.
EXACT_PATHS = 1000
GAP = 1e-3
DESCENT_STEPS = 500
DESCENT_BATCH = 64


def best_fixed_split(optimiser: Optimiser, matrices: Tensor) -> Array:
    """Shares [P] with the least mean of MLU ÷ optimum over `matrices` [M, D]."""
    matrices = matrices[matrices.any(-1)]
    evenly_spaced = np.unique(np.linspace(0, len(matrices) - 1, MAX_MATRICES).round().astype(int))
    return _fit(optimiser, matrices.numpy()[evenly_spaced].tobytes())


@lru_cache(maxsize=2)
def _fit(optimiser: Optimiser, packed_matrices: bytes) -> Array:
    network = optimiser.network
    matrices = np.frombuffer(packed_matrices, np.float32).reshape(-1, len(network.demands))
    # In these terms each matrix's optimum is one.
    demand = matrices / (optimiser.least_mlu(matrices)[:, None] * optimiser.unit)
    return (solve_exactly if len(network.paths) <= EXACT_PATHS else descend)(optimiser, demand)


def solve_exactly(optimiser: Optimiser, demand: Array) -> Array:
    """The linear programme, to within 0.1%.

    It has a constraint for every link in every matrix. Few bind, so each enters when it is broken.
    """
    network, count = optimiser.network, len(demand)
    paths = np.flatnonzero(network.path_works)
    owner, usage = network.path_demand[paths], optimiser.usage[:, paths].tocsr()
    demand_rows = sparse.coo_array(
        (np.ones(len(paths)), (owner, np.arange(len(paths)))), (demand.shape[1], len(paths) + count)
    )
    shares, lower_bound = optimiser.base.copy(), 0.0
    watched = np.zeros((count, len(network.capacity)), dtype=bool)
    while True:
        loads = optimiser.loads(shares, demand)
        busiest = loads == loads.max(axis=1, keepdims=True)
        if lower_bound >= (1 - GAP) * loads.max(axis=1).sum() or watched[busiest].all():
            return shares
        watched |= busiest
        matrix, link = np.nonzero(watched)
        used = usage[link].tocoo()
        used.data = used.data * demand[matrix[used.row], owner[used.col]]
        # The variables are the shares, then each matrix's MLU.
        result = minimise(
            np.r_[np.zeros(len(paths)), np.ones(count)],
            (
                sparse.hstack([used, -sparse.eye_array(count, format="csr")[matrix]]),
                np.zeros(len(link)),
            ),
            (demand_rows, np.ones(demand.shape[1])),
        )
        shares[paths], lower_bound = result.x[: len(paths)].clip(0), result.fun


def descend(optimiser: Optimiser, demand: Array) -> Array:
    """The same objective with a smoothed maximum, minimised by Adam on the splits' logits."""
    network, demand = optimiser.network, demand.astype(np.float32)
    owner, n_links = network.path_demand, len(network.capacity)
    # Each hop adds to one cell of a [D, L] table: a link's utilisation per unit of a demand.
    cells = owner[network.hop_path] * n_links + network.hop_link
    hop_usage = optimiser.unit / network.capacity[network.hop_link]
    batches = -(-len(demand) // DESCENT_BATCH)
    logits, mean, square = np.zeros((3, len(owner)))
    for step in range(DESCENT_STEPS):
        weights = np.exp(logits) * network.path_works
        shares: Array = weights / np.bincount(owner, weights)[owner]
        table = np.zeros(demand.shape[1] * n_links, dtype=np.float32)
        np.add.at(table, cells, (shares[network.hop_path] * hop_usage).astype(np.float32))
        batch = demand[step % batches :: batches]
        # The floor keeps prices clear of subnormal numbers, which are slow.
        prices = special.softmax(100 * (batch @ table.reshape(-1, n_links)), axis=1).clip(1e-12)
        cost = np.bincount(network.hop_path, (batch.T @ prices).ravel()[cells] * hop_usage)
        gradient = shares * (cost - np.bincount(owner, shares * cost)[owner])
        mean += 0.1 * (gradient - mean)
        square += 0.1 * (gradient**2 - square)
        logits -= 0.3 * (1 - step / DESCENT_STEPS) * mean / (np.sqrt(square) + 1e-8)
    return shares
