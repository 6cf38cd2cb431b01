"""The least MLU that the candidate paths allow, as a linear programme solved by HiGHS."""

import hashlib
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize, sparse
from torch import Tensor

from marl_zoo.envs.routing.network import Array, Network
from marl_zoo.envs.routing.scenario import Scenario
from marl_zoo.envs.routing.traffic import Episodes

# A call to the solver costs a millisecond or two, so several matrices share one, up to this size.
VARIABLES_PER_SOLVE = 2500
# Up to this many demands, all are variables at once. Beyond it, they enter as they prove useful.
FEW_DEMANDS = 150
ENTERING_DEMANDS = 64
TOLERANCE = 1e-6
CACHED_SHARES = 100_000_000

Matrices = NDArray[np.float32]


def minimise(
    cost: Array, at_most: tuple[Any, Array], equal: tuple[Any, Array], **options: Any
) -> Any:
    """Minimise over non-negative variables; each constraint is (matrix, right-hand side)."""
    result = optimize.linprog(cost, *at_most, *equal, **options)
    if not result.success:
        raise RuntimeError(f"HiGHS could not solve a routing programme: {result.message}")
    return result


class Optimiser:
    """Optimal routings of one network, remembered so that metrics and baselines share them.

    On a large network few demands need to move from the best routing of a typical matrix. Link
    prices (the dual solution) say which, and prove when the optimum has been reached.
    """

    def __init__(self, network: Network, typical: Array) -> None:
        self.network = network
        self.unit = float(np.median(network.capacity))
        self.usage = sparse.csc_array(
            (self.unit / network.capacity[network.hop_link], (network.hop_link, network.hop_path)),
            shape=(len(network.capacity), len(network.paths)),
        )
        """[L, P]: the utilisation of each link when a path carries `unit`."""
        self.by_demand = np.argsort(network.path_demand, kind="stable")
        self.starts = np.searchsorted(network.path_demand[self.by_demand], range(len(typical)))
        self._least: dict[bytes, Array] = {}
        self._shares: dict[bytes, Matrices] = {}

        self.base: Array = (
            network.path_works
            / self._per_demand(np.add, 1.0 * network.path_works)[network.path_demand]
        )
        # Even a demand that was never seen gets a sensible route.
        typical = (typical / typical.mean() + 1e-3)[None]
        self.base = self._solve_free(typical, np.ones(typical.shape, dtype=bool))[0][0]

    def _per_demand(self, reduction: np.ufunc, per_path: Array) -> Array:
        return reduction.reduceat(per_path[..., self.by_demand], self.starts, axis=-1)

    def loads(self, shares: Array, matrices: Array) -> Array:
        """[M, L]: utilisations, for matrices that are counted in `unit`."""
        loads: Array = (shares * matrices[:, self.network.path_demand]) @ self.usage.T
        return loads

    def _cheapest(self, path_cost: Array) -> Array:
        """The cost of each demand's cheapest working path."""
        return self._per_demand(np.minimum, np.where(self.network.path_works, path_cost, np.inf))

    def least_mlu(self, matrices: Matrices) -> Array:
        """[M]: the least MLU of each matrix [M, D]."""
        if (key := _digest(matrices)) not in self._least:
            self._solve(key, matrices)
        return self._least[key]

    def best_shares(self, matrices: Matrices) -> Matrices:
        """[M, P]: shares that achieve it."""
        if (key := _digest(matrices)) not in self._shares:
            self._solve(key, matrices)
        return self._shares[key]

    def _solve(self, key: bytes, matrices: Matrices) -> None:
        (count, n_demands), n_paths = matrices.shape, len(self.base)
        variables = n_paths * (1 if n_demands <= FEW_DEMANDS else ENTERING_DEMANDS / n_demands)
        size = max(1, int(VARIABLES_PER_SOLVE / variables))
        least, shares = np.zeros(count), np.zeros((count, n_paths), dtype=np.float32)
        for part in (slice(start, start + size) for start in range(0, count, size)):
            least[part], shares[part] = self._solve_together(matrices[part].astype(float))
        if shares.size + sum(each.size for each in self._shares.values()) > CACHED_SHARES:
            self._shares.clear()
        self._least[key], self._shares[key] = least, shares

    def _solve_together(self, matrices: Array) -> tuple[Array, Array]:
        level = matrices.mean(axis=1, keepdims=True)
        demand = matrices / np.where(level > 0, level, 1)
        shares = np.tile(self.base, (len(demand), 1))
        loads = self.loads(shares, demand)
        mlu = loads.max(axis=1)
        # The first guess at prices favours the links that the base routing fills most.
        prices = np.exp(30 * loads / np.where(mlu > 0, mlu, 1)[:, None])
        prices /= prices.sum(axis=1, keepdims=True)
        free = np.zeros(demand.shape, dtype=bool)
        while True:
            path_cost = prices @ self.usage
            floor = demand * self._cheapest(path_cost)
            saving = demand * self._per_demand(np.add, path_cost * self.base) - floor
            entering = _most_promising(saving, free)
            unproven = (floor.sum(axis=1) < (1 - TOLERANCE) * mlu) & entering.any(axis=1)
            if not unproven.any():
                return mlu * level[:, 0] / self.unit, shares
            free |= entering
            shares[unproven], prices[unproven] = self._solve_free(demand[unproven], free[unproven])
            mlu = self.loads(shares, demand).max(axis=1)

    def _solve_free(self, demand: Array, free: NDArray[np.bool_]) -> tuple[Array, Array]:
        """Shares [M, P] and link prices [M, L], where only the `free` demands leave the base.

        The variables are the flows on their paths, then each matrix's MLU.
        """
        count, n_links, path_demand = len(demand), self.usage.shape[0], self.network.path_demand
        free = free & (demand > 0)
        matrix, path = np.nonzero(free[:, path_demand] & self.network.path_works)
        flows, width = np.arange(len(path)), len(path) + count
        used, rows = self.usage[:, path].tocoo(), np.arange(count * n_links)
        link_rows = sparse.coo_array(
            (
                np.r_[used.data, -np.ones(len(rows))],
                (
                    np.r_[matrix[used.col] * n_links + used.row, rows],
                    np.r_[used.col, len(path) + rows // n_links],
                ),
            )
        )
        owner = (free.cumsum().reshape(free.shape) - 1)[matrix, path_demand[path]]
        demand_rows = sparse.coo_array((np.ones(len(path)), (owner, flows)), (free.sum(), width))
        result = minimise(
            np.r_[np.zeros(len(path)), np.ones(count)],
            (link_rows, -self.loads(self.base, demand * ~free).ravel()),
            (demand_rows, demand[free]),
            options={"presolve": False},
        )
        # The floor serves demands so small that the solver's tolerance swallows them.
        flow = result.x[flows].clip(0) + 1e-30 * self.base[path]
        shares = np.tile(self.base, (count, 1))
        shares[matrix, path] = flow / np.bincount(owner, flow)[owner]
        return shares, -result.ineqlin.marginals.reshape(count, n_links)


def _digest(matrices: Matrices) -> bytes:
    return hashlib.sha256(matrices.tobytes()).digest()


def _most_promising(saving: Array, free: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The fixed demands [M, D] to free next: those that save most, in growing numbers."""
    if free.shape[1] <= FEW_DEMANDS:
        return ~free
    saving = np.where(free, 0, saving)
    rank = (-saving).argsort(axis=1, kind="stable").argsort(axis=1)
    room = ENTERING_DEMANDS + free.sum(axis=1, keepdims=True)
    return np.asarray((rank < room) & (saving > 0))


@lru_cache(maxsize=2)
def _optimiser(network: Network, typical: bytes) -> Optimiser:
    return Optimiser(network, np.frombuffer(typical))


def optimiser_for(scenario: Scenario) -> Optimiser:
    return _optimiser(scenario.network, scenario.typical_matrix.tobytes())


def solve_episodes(solver: Callable[[Matrices], NDArray[Any]], episodes: Episodes) -> Tensor:
    """[B, T + 1, ...] on the CPU: for each episode's matrix `before`, then for its T steps.

    Each episode is solved alone, so that ties break the same way at any batch size.
    """
    rows = torch.cat([episodes.before[:, None], episodes.demand[:, :-1]], dim=1).cpu().numpy()
    return torch.from_numpy(np.stack([solver(matrices) for matrices in rows]))
