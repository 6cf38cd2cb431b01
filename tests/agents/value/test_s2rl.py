import copy

import entmax
import pytest
import torch

from marl_zoo import Trainer
from marl_zoo.agents.nested import map_tensors
from marl_zoo.agents.value.s2rl.sparsemax import sparsemax
from marl_zoo.envs.errors import UserError
from tests.agents.synthetic import make_algorithm, train, transitions


def test_sparsemax_of_a_worked_example():
    found = sparsemax(torch.tensor([[0.1, 1, 0.8, -1], [2, 2, 2, 2], [1e9, 0, -1e9, 0]]))
    expected = torch.tensor([[0, 0.6, 0.4, 0], [0.25] * 4, [1, 0, 0, 0]])
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("size", [1, 2, 16, 57])
@pytest.mark.parametrize("spread", [0.01, 1, 100])
def test_sparsemax_equals_the_entmax_package(size, spread):
    torch.manual_seed(0)
    logits = (spread * torch.randn(3, 67, size)).requires_grad_()
    direction = torch.randn_like(logits)
    ours, theirs = sparsemax(logits), entmax.sparsemax(logits, dim=-1)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(p, logits, direction) for p in (ours, theirs)))


def papers_equations(network, features, state, sparse_scale):
    """One agent's utilities and weights, with absent entities simply left out."""
    encoder = network.entities
    tokens = {0: encoder.own(torch.cat([features[:1], features[14:]]))}
    for slot, (kind, start, end) in enumerate(
        [(0, 1, 4), (0, 4, 7), (0, 7, 10), (1, 10, 12), (1, 12, 14)], start=1
    ):
        if features[start:end].any():
            tokens[slot] = encoder.others[kind](features[start:end])
    x = torch.stack(list(tokens.values())).relu()

    def flat(rows):
        return torch.zeros(6, 32).index_put((torch.tensor(list(tokens)),), rows).flatten()

    z = network.query(x) @ network.key(x).T
    weights = (z / 32**0.5).softmax(-1), entmax.sparsemax(z * sparse_scale, dim=-1)
    hidden = network.trunk.gru(network.trunk.encoder(flat(x)).relu()[None], state[None])[0][0]
    q = [network.head(torch.cat([flat(p @ network.value(x)), hidden])) for p in weights]
    return torch.stack(q), weights


@pytest.mark.parametrize("scaled", [False, True])
def test_the_network_equals_the_papers_equations(scaled, route):
    policy = make_algorithm("s2rl_qmix", "paper", scale_sparse_logits=scaled).policy
    network, memory = policy.network, torch.rand_like(policy.initial_memory(8))
    *_, (now, _) = transitions(policy.spec, 8, 3)
    assert not now.alive.all()
    inputs, states = policy.recall(now.obs, memory)
    q, *_, sparse_q = network(inputs, lambda gru, x: gru.step(x, states), auxiliary=True)
    rows = [
        papers_equations(network, *row, 32**-0.5 if scaled else 1)
        for row in zip(inputs.features, states, strict=True)
    ]
    found, expected = torch.stack([q, sparse_q], dim=1), torch.stack([row[0] for row in rows])
    torch.testing.assert_close(found, expected)
    direction, leaves = torch.randn_like(found), list(network.parameters())
    torch.testing.assert_close(
        *(torch.autograd.grad(each, leaves, direction) for each in (found, expected)),
        rtol=1e-4,
        atol=1e-4,
    )

    attention = policy.attention(now.obs, memory)
    assert attention.names == ("self", "foes 0", "foes 1", "foes 2", "friends 0", "friends 1")
    for branch, weights in enumerate([attention.dense, attention.sparse]):
        for shown, present, row in zip(
            weights.flatten(0, 1), attention.present.flatten(0, 1), rows, strict=True
        ):
            torch.testing.assert_close(shown[present][:, present], row[1][branch])
            assert not shown[~present].any() and not shown[:, ~present].any()


@pytest.mark.parametrize("env", ["cooperative_navigation", "smac_sim_corridor"])
@pytest.mark.parametrize("sharpness", [1, 30])
def test_the_kernels_equal_torch_on_real_observations(env, sharpness, route):
    learner = Trainer("s2rl_vdn", env, device="cpu", hyperparams={"num_envs": 11}, out=None).learner
    for _ in range(20):
        learner.collect()
    network = learner.policy.network
    network.query.weight.data *= sharpness
    inputs, state = learner.policy.recall(learner.now.obs, learner.memory)

    def values_and_gradients(network, inputs, state):
        found = network(inputs, lambda gru, x: gru.step(x, state), auxiliary=True)
        both = torch.stack([found.q, found.auxiliary_q])
        gradients = torch.autograd.grad(both.sin().mean(), network.parameters())
        return map_tensors(torch.Tensor.float, (both, gradients))

    exact = copy.deepcopy(network).double(), *map_tensors(torch.Tensor.double, (inputs, state))
    torch.testing.assert_close(
        values_and_gradients(network, inputs, state),
        values_and_gradients(*exact),
        rtol=1e-3,
        atol=2e-5,
    )


def test_observations_get_their_gradient_at_any_batch_size():
    policy = make_algorithm("s2rl_vdn").policy
    obs = next(transitions(policy.spec, 300, 1))[0].obs.requires_grad_()
    values = (policy.utilities(obs[:n], policy.initial_memory(n))[0][0].sum() for n in (1, 300))
    torch.testing.assert_close(*(torch.autograd.grad(value, obs) for value in values))


def test_the_ablations_each_keep_one_branch(route):
    full, dense, sparse = (
        make_algorithm("s2rl_vdn", **changes)
        for changes in ({}, {"aux_weight": 0}, {"sparse_only": True})
    )
    obs, memory = next(transitions(full.spec, 4, 1))[0].obs, full.policy.initial_memory(4)
    inputs, state = full.policy.recall(obs, memory)
    both = full.policy.network(inputs, lambda gru, x: gru.step(x, state), auxiliary=True)
    assert not torch.allclose(both.q, both.auxiliary_q)
    for algorithm, acting in ((full, both.q), (dense, both.q), (sparse, both.auxiliary_q)):
        torch.testing.assert_close(algorithm.policy.utilities(obs, memory)[0].flatten(0, 1), acting)
        assert ("aux_loss" in train(algorithm)[0]) == (algorithm is full)


def test_an_environment_without_entities_is_refused_with_the_remedy():
    with pytest.raises(UserError, match="entities=") as refusal:
        Trainer("s2rl_qmix", "two_step_game", out=None)
    assert "s2rl_qmix" in str(refusal.value)
