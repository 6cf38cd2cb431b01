import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_sequence

from marl_zoo.agents.networks.layers import mlp
from marl_zoo.agents.networks.products import Linear
from marl_zoo.agents.networks.recurrent import Gru


def assert_same_with_gradients(found, expected, leaves):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=2e-5)
    direction = torch.randn_like(expected)
    pairs = (torch.autograd.grad(each, leaves, direction) for each in (found, expected))
    for ours, theirs in zip(*pairs, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=2e-5 * float(theirs.abs().max()))


@pytest.mark.parametrize(
    ("size", "lengths", "spread"),
    [
        (5, [1], 1),
        (17, [9, 9, 4, 1, 1], 1),
        (64, [6] * 4, 30),  # saturates the gates
        (64, [1 + i % 7 for i in range(400)], 1),  # many blocks, which end at different steps
    ],
)
def test_the_unroll_equals_torchs_gru(size, lengths, spread, route):
    torch.manual_seed(0)
    gru = Gru(24, size)
    packed = pack_sequence([spread * torch.randn(n, 24) for n in lengths], enforce_sorted=False)
    inputs = packed.data.requires_grad_()
    states, expected = gru.unroll(inputs, packed.batch_sizes.tolist()), gru(packed)[0].data
    assert_same_with_gradients(states, expected, [inputs, *gru.parameters()])
    with torch.no_grad():
        assert torch.equal(gru.unroll(inputs, packed.batch_sizes.tolist()), states)


def test_a_step_equals_torchs_gru(route):
    torch.manual_seed(0)
    gru, given = Gru(7, 20), [torch.randn(53, size, requires_grad=True) for size in (7, 20)]
    expected = gru(*(each[None] for each in given))[0][0]
    assert_same_with_gradients(gru.step(*given), expected, [*given, *gru.parameters()])


def test_steps_equal_the_unroll():
    torch.manual_seed(0)
    gru, inputs, state = Gru(3, 8), torch.randn(5, 2, 3), torch.zeros(2, 8)
    for step in inputs:
        state = gru.step(step, state)
    torch.testing.assert_close(gru.unroll(inputs.flatten(0, 1), [2] * 5)[-2:], state)


@pytest.mark.parametrize("rows", [(), (3,), (2000,), (50, 40)])
@pytest.mark.parametrize(("inputs", "outputs", "bias"), [(150, 64, True), (33, 192, False)])
def test_linear_equals_torchs(rows, inputs, outputs, bias):
    torch.manual_seed(0)
    layer = Linear(inputs, outputs, bias=bias)
    wide = torch.randn(*rows, inputs + 2, requires_grad=True)
    expected = nn.functional.linear(wide[..., 2:], layer.weight, layer.bias)
    found = layer(wide[..., 2:]).mul_(1)
    assert_same_with_gradients(found, expected, [wide, *layer.parameters()])


def test_wrong_sizes_are_refused_on_every_route(route):
    gru, rows = Gru(7, 20), torch.zeros(53, 7)
    for mistake in (
        lambda: Linear(6, 4)(rows),
        lambda: Linear(8, 4)(rows),
        lambda: gru.step(rows, torch.zeros(52, 20)),
        lambda: gru.step(rows, torch.zeros(53, 21)),
        lambda: gru.step(rows[:, :6], torch.zeros(53, 20)),
    ):
        with pytest.raises(RuntimeError):
            mistake()


def test_the_unroll_takes_float64(route):
    gru, inputs = Gru(3, 8), torch.randn(5, 3)
    single = gru.unroll(inputs, [3, 2])
    torch.testing.assert_close(gru.double().unroll(inputs.double(), [3, 2]).float(), single)


def test_a_perceptron_runs_whatever_is_put_in_it(route):
    layers, inputs = mlp(4, 8, 8, 2).extend([nn.Tanh(), nn.LayerNorm(2)]), torch.randn(9, 4)
    layers[1] = nn.GELU()
    torch.testing.assert_close(layers(inputs), nn.Sequential(*layers)(inputs))
