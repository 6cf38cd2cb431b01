from itertools import product

import pytest
import torch

from marl_zoo.agents.catalog import find_agent
from marl_zoo.agents.value.config import ValueConfig
from marl_zoo.agents.value.mixers import MIXERS, Mixer, chosen, register_mixer
from marl_zoo.envs.errors import UserError
from tests.agents.synthetic import make_algorithm, make_spec, random_step, train

SPEC = make_spec()


def situation(count):
    torch.manual_seed(0)
    now = random_step(SPEC, torch.rand(count, 3) < 0.9, torch.default_generator)
    q = (3 * torch.randn(count, 3, 5)).requires_grad_()
    return q, now.action_mask, now.state


@pytest.mark.parametrize("name", list(MIXERS))
@pytest.mark.parametrize("layers", [1, 3])
def test_greedy_local_actions_maximise_the_mixed_value(name, layers):
    q, mask, state = situation(40)
    mixer = MIXERS[name](SPEC, ValueConfig(qplex_head_layers=layers))
    best = mixer(q, q.masked_fill(~mask, -torch.inf).argmax(-1), mask, state)
    for joint in product(range(5), repeat=3):
        action = torch.tensor(joint).expand(40, 3)
        available = chosen(mask, action).all(-1)
        assert (mixer(q, action, mask, state) <= best + 1e-5)[available].all()


@pytest.mark.parametrize(("count", "hypernet", "mixing"), [(4, 64, 32), (131, 21, 9), (2, 1, 1)])
def test_qmix_is_the_papers_two_layer_network(count, hypernet, mixing, route):
    q, mask, state = situation(count)
    mixer = MIXERS["qmix"](SPEC, ValueConfig(hypernet_size=hypernet, mixing_size=mixing))
    action = torch.randint(5, (count, 3))

    def value(row):
        a, b1, b, c = mixer.first_layers(state[row]).split([hypernet, mixing] * 2)
        hidden = q[row, range(3), action[row]] @ mixer.w1(a.relu()).abs().view(3, mixing) + b1
        return torch.nn.functional.elu(hidden) @ mixer.w2(b.relu()).abs() + mixer.b2(c.relu())

    values = mixer(q, action, mask, state), torch.stack([value(row) for row in range(count)])
    torch.testing.assert_close(*values)
    leaves, direction = [q, *mixer.parameters()], torch.randn(count, 1)
    gradients = (torch.autograd.grad(each, leaves, direction) for each in values)
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("name", "floor"), [("qplex", 0), ("floored_qplex", 1)])
def test_qplex_has_the_papers_value_and_the_authors_gradient(name, floor):
    q, mask, state = situation(30)
    mixer = MIXERS[name](SPEC, ValueConfig())
    action = (torch.rand(mask.shape) * mask).argmax(-1)
    taken = torch.eye(5)[action]
    weight, best = mixer.weight(state).abs(), q.masked_fill(~mask, -torch.inf).amax(-1)
    gates = mixer.agent_gate(state), mixer.action_gate(torch.cat([state, taken.flatten(1)], 1))
    importance = (mixer.head_scale(state).abs() * gates[0].sigmoid() * gates[1].sigmoid()).sum(1)
    importance += floor
    duelling = weight * best + mixer.bias(state) + importance * weight * (chosen(q, action) - best)
    value = mixer(q, action, mask, state)
    torch.testing.assert_close(value, duelling.sum(1, keepdim=True))
    # Both the utilities and their weights are trained as if Q_tot were Σ w Q.
    leaves = [q, *mixer.weight.parameters()]
    torch.testing.assert_close(
        torch.autograd.grad(value.sum(), leaves),
        torch.autograd.grad((weight * chosen(q, action)).sum(), leaves),
    )


@pytest.mark.parametrize("agent", ["qplex", "s2rl_qplex"])
@pytest.mark.parametrize("env", ["smac_sim_3s_vs_5z", "cooperative_navigation", "predator_prey"])
@pytest.mark.parametrize(("preset", "settles"), [("tuned", True), ("paper", False)])
def test_a_bad_actions_utility_settles_though_the_gates_are_shut(agent, env, preset, settles):
    config = find_agent(agent).configure(env, preset)
    q, mask, state = situation(30)
    mixer = MIXERS[config.mixer](SPEC, config).requires_grad_(False)
    mixer.agent_gate.register_forward_hook(lambda _, __, logits: logits - 100)
    mask = torch.ones_like(mask)
    action = q.argmin(-1)
    target = mixer(q, action, mask, state).detach() - 1
    optimizer = torch.optim.Adam([q], lr=0.1)
    for _ in range(300):
        optimizer.zero_grad()
        (loss := (mixer(q, action, mask, state) - target).square().mean()).backward()
        optimizer.step()
    assert loss.item() == pytest.approx(0 if settles else 1, abs=0.01)


@pytest.mark.parametrize("agent", ["qmix", "s2rl_qmix"])
def test_a_mixer_from_outside_is_trained(agent, monkeypatch):
    class Scaled(Mixer):
        def __init__(self, spec, config):
            super().__init__(spec, config)
            self.log_scale = torch.nn.Parameter(torch.zeros(spec.n_agents))

        def forward(self, q, action, action_mask, state):
            return (chosen(q, action) * self.log_scale.exp()).sum(-1, keepdim=True)

    monkeypatch.setattr(MIXERS, "_parts", dict(MIXERS._parts))
    register_mixer("scaled", Scaled)
    algorithm = make_algorithm(agent, mixer="scaled")
    train(algorithm)
    assert algorithm.mixer.log_scale.all()


def test_a_misspelt_mixer_is_refused():
    with pytest.raises(UserError, match="Did you mean qmix"):
        make_algorithm("qmix", mixer="qmx")
