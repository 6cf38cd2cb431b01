"""The one split that does best over many matrices."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from marl_zoo.envs.routing.lp import Optimiser, minimise, most_promising
from marl_zoo.envs.routing.network import Array

MAX_MATRICES = 2048
GAP = 1e-3


def best_fixed_split(optimiser: Optimiser, matrices: Tensor) -> Array:
    """Shares [P] with the least mean of MLU ÷ optimum over `matrices` [M, D], within 0.1%."""
    matrices = matrices[matrices.any(-1)]
    evenly_spaced = np.unique(np.linspace(0, len(matrices) - 1, MAX_MATRICES).round().astype(int))
    return _fit(optimiser, matrices.numpy()[evenly_spaced].tobytes())


@lru_cache(maxsize=2)
def _fit(optimiser: Optimiser, packed_matrices: bytes) -> Array:
    """The whole programme has a constraint for every link in every matrix, and few of them bind.

    So constraints enter when they are broken, and demands when prices show that they can help.
    """
    path_demand, base = optimiser.network.path_demand, optimiser.base
    matrices = np.frombuffer(packed_matrices, np.float32).reshape(-1, len(optimiser.starts))
    # In these terms each matrix's optimum is one.
    demand = matrices / (optimiser.solve(matrices)[0][:, None] * optimiser.unit)
    best, loads = base, optimiser.loads(base, demand)
    best_score = loads.max(axis=1).mean()
    watched = loads == loads.max(axis=1, keepdims=True)
    prices = watched / watched.sum(axis=1, keepdims=True)
    free = np.zeros((1, demand.shape[1]), dtype=bool)
    while True:
        demand_prices = (prices.T @ demand)[:, path_demand] / len(demand)
        path_cost = optimiser.usage.multiply(demand_prices).sum(axis=0)
        floor = optimiser.cheapest(path_cost)
        saving = optimiser.per_demand(np.add, path_cost * base) - floor
        entering, busiest = most_promising(saving[None], free), loads == loads.max(1, keepdims=True)
        exhausted = not entering.any() and watched[busiest].all()
        if exhausted or floor.sum() >= (1 - GAP) * best_score:
            return best
        free, watched = free | entering, watched | busiest
        shares, prices = _solve_watched(optimiser, demand, watched, free[0])
        loads = optimiser.loads(shares, demand)
        if (score := loads.max(axis=1).mean()) < best_score:
            best, best_score = shares, score


def _solve_watched(
    optimiser: Optimiser, demand: Array, watched: NDArray[np.bool_], free: NDArray[np.bool_]
) -> tuple[Array, Array]:
    """Shares [P] and prices [M, L], minding only the `watched` links of each matrix."""
    network = optimiser.network
    paths = np.flatnonzero(free[network.path_demand] & network.path_works)
    owner = network.path_demand[paths]
    matrix, link = np.nonzero(watched)
    used = optimiser.usage[:, paths].tocsr()[link].tocoo()
    used.data = used.data * demand[matrix[used.row], owner[used.col]]
    link_rows = sparse.hstack([used, -sparse.eye_array(len(demand), format="csr")[matrix]])
    demand_rows = sparse.coo_array(
        (np.ones(len(paths)), ((free.cumsum() - 1)[owner], np.arange(len(paths)))),
        (free.sum(), link_rows.shape[1]),
    )
    result = minimise(
        np.r_[np.zeros(len(paths)), np.ones(len(demand))],
        (link_rows, -optimiser.loads(optimiser.base, demand * ~free)[watched]),
        (demand_rows, np.ones(free.sum())),
    )
    shares, prices = optimiser.base.copy(), np.zeros(watched.shape)
    shares[paths], prices[watched] = result.x[: len(paths)].clip(0), -result.ineqlin.marginals
    return shares, prices
