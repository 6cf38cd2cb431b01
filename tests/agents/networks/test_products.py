"""Every route gives the product and the gradients that float64 does."""

import pytest
import torch

from marl_zoo.agents.networks import products
from marl_zoo.envs.devices import torch_threads


@pytest.fixture(params=["kernel", "onednn", "torch"])
def route(request, monkeypatch):
    for name, flag in (("kernel", "_HAS_AVX512"), ("onednn", "_HAS_ONEDNN")):
        if name == request.param and not getattr(products, flag):
            pytest.skip(f"this processor cannot use {name}")
        monkeypatch.setattr(products, flag, name == request.param)
    for size in ("_KERNEL_SIZE", "_GRADIENT_SIZE", "_ONEDNN_SIZE"):
        monkeypatch.setattr(products, size, 1)


@pytest.mark.parametrize("stack", [(), (3,)])
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(1, 1, 1), (7, 5, 17), (6, 128, 64), (131, 300, 33), (13, 9, 150)],
)
def test_products_and_gradients(route, stack, rows, depth, columns):
    generator = torch.Generator().manual_seed(0)

    def random(*shape):
        return torch.randn(*stack, *shape, generator=generator)

    biases = [random(1, columns) if stack else random(columns), random(rows, columns), None]
    lefts = [random(rows, depth), random(depth, rows).mT, random(rows, 2 * depth)[..., ::2]]
    rights = [random(depth, columns), random(columns, depth).mT, random(depth, columns)]
    for left, right, bias in zip(lefts, rights, biases, strict=True):
        inputs = [each.requires_grad_() for each in (left, right, bias) if each is not None]
        found = products.affine(left, right, bias)
        expected = (left.double() @ right.double() + (0 if bias is None else bias)).float()
        weights = random(rows, columns)
        torch.testing.assert_close(
            (found, torch.autograd.grad(found, inputs, weights)),
            (expected, torch.autograd.grad(expected, inputs, weights)),
            rtol=1e-4,
            atol=1e-4,
        )


@pytest.mark.skipif(not products._HAS_AVX512, reason="needs AVX-512")
def test_threads_do_not_change_the_kernels_sums():
    left, right = torch.randn(3, 301, 140), torch.randn(3, 140, 70)
    alone = products.multiply(left, right)
    for threads in (2, 5):
        with torch_threads(threads):
            assert torch.equal(products.multiply(left, right), alone)
