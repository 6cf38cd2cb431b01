"""Every route gives the product and the gradients that float64 does."""

import numpy as np
import pytest
import torch

from marl_zoo.agents.networks import products
from marl_zoo.agents.networks.compiling import tanh
from marl_zoo.envs.devices import torch_threads


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("stack", [(), (3,)])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(1, 1, 1), (7, 5, 17), (6, 128, 64), (131, 300, 33), (13, 9, 150)],
)
def test_products_and_gradients(route, relu, stack, rows, depth, columns):
    generator = torch.Generator().manual_seed(0)

    def random(*shape):
        return torch.randn(*stack, *shape, generator=generator)

    biases = [random(1, columns) if stack else random(columns), random(rows, columns), None]
    lefts = [random(rows, depth), random(depth, rows).mT, random(rows, 2 * depth)[..., ::2]]
    rights = [random(depth, columns), random(columns, depth).mT, random(depth, columns)]
    for left, right, bias in zip(lefts, rights, biases, strict=True):
        inputs = [each.requires_grad_() for each in (left, right, bias) if each is not None]
        found = products.affine(left, right, bias, relu=relu)
        expected = (left.double() @ right.double() + (0 if bias is None else bias)).float()
        if relu:  # Within rounding of the kink, either side is right.
            expected = expected.where((found > 0) | (expected > 1e-4), 0)
        weights = random(rows, columns)
        torch.testing.assert_close(
            (found, torch.autograd.grad(found, inputs, weights)),
            (expected, torch.autograd.grad(expected, inputs, weights)),
            rtol=1e-4,
            atol=1e-4,
        )


def test_threads_do_not_change_the_kernels_sums(monkeypatch):
    monkeypatch.setattr(products, "_SHORTEST_SIDE", np.inf)
    left, right = torch.randn(3, 301, 140), torch.randn(3, 140, 70)
    alone = products.multiply(left, right)
    for threads in (2, 5):
        with torch_threads(threads):
            assert torch.equal(products.multiply(left, right), alone)


def test_rectifying_keeps_a_nan_so_that_divergence_is_noticed(route):
    left = torch.ones(8, 200)
    left[3, 150] = torch.nan
    found = products.multiply(left, torch.ones(200, 20), relu=True)
    assert found.isnan().all(1).tolist() == [row == 3 for row in range(8)]


def test_the_kernels_tanh_is_as_close_as_it_says():
    points = np.linspace(-12, 12, 4001, dtype=np.float32)
    assert np.abs(np.array([tanh(x) for x in points]) - np.tanh(points.astype(float))).max() < 3e-7
