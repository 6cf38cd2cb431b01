"""Games small enough to solve by hand. With ε = 1, every joint action is equally frequent."""

from itertools import product

import pytest
import torch

from marl_zoo import Trainer
from marl_zoo.envs.catalog import make_batched

PAYOFF = torch.tensor([[8.0, -12, -12], [-12, 0, 0], [-12, 0, 0]])
UNRESTRICTED = ["qtran", "qplex", "cw_qmix", "ow_qmix"]


def trained(agent, env, payoff=None, seed=0, **hyperparams):
    kwargs = {} if payoff is None else {"payoff": payoff.tolist()}
    return Trainer(
        agent, env, seed=seed, device="cpu", out=None, hyperparams=hyperparams, env_kwargs=kwargs
    ).learn()


def final_return(trainer):
    """Of the last policy: the best of many could be right by luck."""
    env = make_batched(trainer.config.env, 1, **trainer.config.env_kwargs)
    policy = trainer.learner.policy
    now, memory, total = env.reset(), policy.initial_memory(1), 0
    while not now.done:
        action, memory = policy(now.obs, now.action_mask, memory)
        now = env.step(action)
        total += float(now.reward.mean())
    return total


@torch.no_grad()
def first_values(trainer):
    """The mixer's output [A, A, K] for every joint action in the first state."""
    algorithm = trainer.learner.algorithm
    size = algorithm.spec.action_size
    now = make_batched(trainer.config.env, size**2).reset()
    q = algorithm.policy.utilities(now.obs, algorithm.policy.initial_memory(size**2))[0]
    actions = torch.tensor(list(product(range(size), repeat=2)))
    values = algorithm.mixer(q, actions, now.action_mask, algorithm.state_scaler(now.state))
    return values.view(size, size, -1)


def test_vdn_learns_the_least_squares_table_and_misses_the_optimum():
    trainer = trained("vdn", "matrix_game")
    additive = PAYOFF.mean(0) + PAYOFF.mean(1, keepdim=True) - PAYOFF.mean()
    assert additive[0].tolist() == pytest.approx([-6.22, -4.89, -4.89], abs=0.01)
    torch.testing.assert_close(first_values(trainer)[..., 0], additive, rtol=0, atol=0.4)
    assert final_return(trainer) == 0


def test_iql_learns_each_actions_mean_and_misses_the_optimum():
    trainer = trained("iql", "matrix_game")
    torch.testing.assert_close(first_values(trainer)[:, 0, 0], PAYOFF.mean(1), rtol=0, atol=0.4)
    assert final_return(trainer) == 0


@pytest.mark.parametrize(
    ("agent", "start", "score"),
    [("qmix", [6.93, 7.92], 8), ("vdn", [6.93, 6.435], 7), ("iql", [6.93, 4.455], 7)],
)
def test_the_two_step_game(agent, start, score):
    trainer = trained(agent, "two_step_game")
    assert first_values(trainer)[:, 0, 0].tolist() == pytest.approx(start, abs=0.25)
    assert final_return(trainer) == score


@pytest.mark.parametrize("agent", UNRESTRICTED)
@pytest.mark.parametrize("corner", [(0, 0), (2, 1)])
def test_the_optimum_of_the_non_monotonic_game_is_found(agent, corner):
    assert final_return(trained(agent, "matrix_game", PAYOFF.roll(corner, (0, 1)))) == 8


@pytest.mark.slow
@pytest.mark.parametrize("agent", UNRESTRICTED)
@pytest.mark.parametrize(("seed", "corner"), list(enumerate(product(range(3), repeat=2), start=1)))
def test_the_optimum_is_found_wherever_it_lies(agent, seed, corner):
    assert final_return(trained(agent, "matrix_game", PAYOFF.roll(corner, (0, 1)), seed)) == 8
