import math

import pytest

from marl_zoo.agents.networks import products
from marl_zoo.envs.devices import torch_threads


@pytest.fixture(params=["torch", "kernels", "kernels in threads"])
def route(request, monkeypatch):
    """Send work of any size by one route."""
    monkeypatch.setattr(products, "_SHORTEST_SIDE", math.inf)
    for size in ("_KERNEL_SIZE", "_GRADIENT_SIZE"):
        monkeypatch.setattr(products, size, math.inf if request.param == "torch" else 1)
    with torch_threads(3 if request.param.endswith("threads") else 1):
        yield
