import subprocess
import sys

import pytest
import torch
from torch import nn

from marl_zoo.agents.learner import load_optimizer_state, optimizer_state
from marl_zoo.agents.networks.layers import StackedLinear, group_equal, mlp, stacked_mlp
from marl_zoo.agents.networks.normaliser import RunningNormaliser
from marl_zoo.agents.networks.optimizers import (
    clip_gradients,
    clip_gradients_per_agent,
    make_optimizer,
    set_learning_rate,
)
from marl_zoo.agents.networks.targets import soft_update, target_copy


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("groups", [None, [0, 1, 0], [0, 0, 0], [2, 0, 1]])
def test_a_stack_computes_what_separate_networks_do(groups):
    stack = stacked_mlp(3, 4, 8, 2, groups=groups)
    inputs = torch.randn(3, 5, 4)
    for agent, group in enumerate(groups or range(3)):
        alone = mlp(4, 8, 2)
        for plain, stacked in zip(alone[::2], stack[::2], strict=True):
            plain.load_state_dict(
                {"weight": stacked.weight[group].T, "bias": stacked.bias[group, 0]}
            )
        torch.testing.assert_close(stack(inputs)[agent], alone(inputs[agent]))


def test_each_agent_starts_by_its_own_fan_in():
    layer = StackedLinear(2, 100, 200, fan_in=[4, 100])
    for weights, fan_in in zip(layer.weight.detach(), [4, 100], strict=True):
        expected = nn.Linear(fan_in, 5000).weight.detach()
        torch.testing.assert_close(weights.std(), expected.std(), rtol=0.02, atol=0)


def test_equal_keys_share_a_group():
    assert group_equal([(3, 2), (5, 2), (3, 2)]) == [0, 1, 0]


def test_targets_follow_and_take_no_gradient():
    network = mlp(2, 3)
    target = target_copy(network)
    before = target[0].weight.clone()
    nn.init.normal_(network[0].weight)
    soft_update(target.parameters(), network.parameters(), 0.25)
    torch.testing.assert_close(target[0].weight, 0.75 * before + 0.25 * network[0].weight)
    soft_update(target.parameters(), network.parameters(), 1.0)
    assert torch.equal(target[0].weight, network[0].weight)
    assert not target[0].weight.requires_grad


def test_the_normaliser_matches_the_statistics_of_the_unmasked_samples():
    samples = torch.randn(6, 20, 3) * 5 + 100
    mask = torch.rand(6, 20, 1) < 0.7
    mask[0] = mask[3] = False
    normaliser = RunningNormaliser(3)
    for batch, kept in zip(samples.where(mask, torch.nan), mask, strict=True):
        normaliser.update(batch, kept)
    kept = samples[mask.squeeze(-1)]
    expected = (kept - kept.mean(0)) / kept.std(0, correction=0)
    torch.testing.assert_close(normaliser(kept), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(normaliser.restore(expected), kept)


def descend(network, optimizer, inputs):
    for batch in inputs:
        optimizer.zero_grad()
        network(batch).square().mean().backward()
        optimizer.step()


@pytest.mark.parametrize(
    ("name", "reference"), [("adam", torch.optim.Adam), ("rmsprop", torch.optim.RMSprop)]
)
def test_optimizers_match_torch_across_a_checkpoint(name, reference):
    ours, inputs = mlp(3, 4, 2), torch.randn(6, 5, 3)
    theirs = target_copy(ours).requires_grad_()
    descend(theirs, reference(theirs.parameters(), lr=0.01, eps=1e-5), inputs)
    first = make_optimizer(ours.parameters(), 0.01, name=name, eps=1e-5)
    descend(ours, first, inputs[:3])
    second = make_optimizer(ours.parameters(), 1.0, name=name, eps=1e-5)
    load_optimizer_state(second, optimizer_state(first))
    set_learning_rate(second, 0.01)
    descend(ours, second, inputs[3:])
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("name", ["adam", "rmsprop"])
def test_a_step_stays_on_the_device(name):
    network = stacked_mlp(2, 3, 4).to("meta")
    optimizer = make_optimizer(network.parameters(), 0.01, name=name)
    descend(network, optimizer, torch.zeros(2, 2, 5, 3, device="meta"))
    assert clip_gradients(network.parameters(), 1.0).is_meta
    assert clip_gradients_per_agent(network.parameters(), 1.0).is_meta
    assert all(tensor.is_meta for tensor in optimizer_state(optimizer).values())


def test_a_step_does_not_import_the_compiler():
    script = """
import sys, torch
from marl_zoo.agents.networks.optimizers import make_optimizer
weight = torch.ones(2, requires_grad=True)
optimizer = make_optimizer([weight], 0.1)
optimizer.zero_grad(); weight.sum().backward(); optimizer.step()
sys.exit("torch._dynamo" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def with_gradients(gradients):
    parameters = [torch.zeros_like(gradient) for gradient in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.clone()
    return parameters


def test_clipping_matches_torch_for_the_team_and_for_each_agent():
    size = torch.tensor([0.01, 10.0]).view(2, 1, 1)
    gradients = [torch.randn(2, 3, 4) * size, torch.randn(2, 1, 4) * size]
    ours, theirs = with_gradients(gradients), with_gradients(gradients)
    torch.testing.assert_close(clip_gradients(ours, 1.0), nn.utils.clip_grad_norm_(theirs, 1.0))
    torch.testing.assert_close([each.grad for each in ours], [each.grad for each in theirs])
    ours = with_gradients(gradients)
    norms = clip_gradients_per_agent(ours, 1.0)
    for agent in range(2):
        alone = with_gradients([gradient[agent] for gradient in gradients])
        torch.testing.assert_close(norms[agent], nn.utils.clip_grad_norm_(alone, 1.0))
        torch.testing.assert_close([p.grad[agent] for p in ours], [p.grad for p in alone])
