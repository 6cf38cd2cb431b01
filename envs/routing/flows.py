"""From splits to link utilisations, as differentiable tensor operations."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from marl_zoo.envs.routing.network import Array, Index, Network

TINY = 1e-20
# Up to this many entries, a dense product is faster than a sparse one.
DENSE_ENTRIES = 50_000


class Tables(nn.Module):
    """A module of constants. They move between devices with it, and are never saved."""

    def keep(self, **tables: Any) -> None:
        for name, table in tables.items():
            tensor = torch.as_tensor(table)
            tensor = tensor.float() if tensor.is_floating_point() else tensor
            self.register_buffer(name, tensor, persistent=False)


class _SparseRows(Tables):
    columns: Tensor
    offsets: Tensor
    values: Tensor

    def __init__(self, rows: Index, columns: Index, values: Array, height: int) -> None:
        super().__init__()
        order = np.argsort(rows, kind="stable")
        offsets = np.searchsorted(rows[order], np.arange(height))
        self.keep(columns=columns[order], offsets=offsets, values=values[order])

    def forward(self, vectors: Tensor) -> Tensor:
        table = vectors.reshape(-1, vectors.shape[-1]).T.contiguous()
        sums = functional.embedding_bag(
            self.columns, table, self.offsets, mode="sum", per_sample_weights=self.values
        )
        return sums.T.reshape(*vectors.shape[:-1], -1)


class _SparseProduct(torch.autograd.Function):
    """Its gradient is the product with the transpose, which beats embedding_bag's own."""

    @staticmethod
    def forward(ctx: Any, vectors: Tensor, matrix: _SparseRows, transpose: _SparseRows) -> Tensor:
        ctx.transpose = transpose
        return matrix.forward(vectors)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transpose(gradients[0]), None, None


class LinearMap(Tables):
    """Multiplies the last axis by a constant matrix, which is given by its non-zero entries."""

    dense: Tensor

    def __init__(self, inputs: Index, outputs: Index, values: Array, shape: tuple[int, int]):
        super().__init__()
        self.is_dense = shape[0] * shape[1] <= DENSE_ENTRIES
        if self.is_dense:
            dense = np.zeros(shape)
            dense[inputs, outputs] = values
            self.keep(dense=dense)
        else:
            self.matrix = _SparseRows(outputs, inputs, values, shape[1])
            self.transpose = _SparseRows(inputs, outputs, values, shape[0])

    def forward(self, vectors: Tensor) -> Tensor:
        if self.is_dense:
            return vectors @ self.dense
        apply: Callable[..., Tensor] = _SparseProduct.apply
        return apply(vectors, self.matrix, self.transpose)


class Flows(Tables):
    """Joint action [..., N, A] -> path shares [..., P] -> link utilisations [..., L]."""

    columns: Tensor
    path_demand: Tensor
    works: Tensor
    equal_action: Tensor
    equal_shares: Tensor

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.n_demands = len(network.demands)
        self.has_failures = bool(network.failed)
        self.has_forced_hops = bool((network.path_columns < 0).any())
        equal = network.equal_action()
        self.keep(
            columns=network.path_columns.T % (equal.size + 1),
            path_demand=network.path_demand,
            works=network.path_works.astype(float),
            equal_action=equal,
        )
        self.keep(equal_shares=self.normalised(self.products(self.equal_action)))
        self.to_links = LinearMap(
            network.hop_path,
            network.hop_link,
            1 / network.capacity[network.hop_link],
            (len(network.paths), len(network.capacity)),
        )

    def products(self, action: Tensor) -> Tensor:
        """The product of the splits along each path."""
        flat = action.flatten(-2)
        if self.has_forced_hops:
            flat = functional.pad(flat, (0, 1), value=1.0)
        return reduce(torch.mul, (take(flat, columns) for columns in self.columns))

    def normalised(self, weights: Tensor) -> Tensor:
        """Each demand's shares over its working paths, in proportion to `weights`."""
        weights = weights.clamp_min(TINY)
        if self.has_failures:
            weights = weights * self.works
        totals = weights.new_zeros(*weights.shape[:-1], self.n_demands)
        totals = totals.scatter_add(-1, self.path_demand.expand_as(weights), weights)
        return weights / take(totals, self.path_demand)

    def shares(self, action: Tensor) -> Tensor:
        """Path shares from an action whose splits each sum to one."""
        products = self.products(action)
        return self.normalised(products) if self.has_failures else products

    def per_path(self, demand: Tensor) -> Tensor:
        return take(demand, self.path_demand)

    def utilisation(self, shares: Tensor, demand: Tensor) -> Tensor:
        return self.to_links.forward(shares * self.per_path(demand))


def take(values: Tensor, columns: Tensor) -> Tensor:
    """`values[..., columns]`, with a faster gradient."""
    return values.gather(-1, columns.expand(*values.shape[:-1], -1))


def queue(utilisation: Tensor, buffer: float) -> Tensor:
    """What waits at each link for the next step, in steps' worth of its capacity."""
    return (utilisation - 1).clamp(0, buffer)
