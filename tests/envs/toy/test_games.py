import itertools

import pytest
import torch

from marl_zoo.envs.catalog import make_batched
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.toy.stag_hunt import CATCH, DOWN, FREE, GONE, LEFT, RIGHT, SIGHT, STAY, UP


@pytest.mark.parametrize(
    "payoff", [[[8, -12], [-12, 0]], [[1, 2, 3], [4, 5, 6]], [[[1, 2], [3, 4]], [[5, 6], [7, 8.5]]]]
)
def test_a_matrix_game_pays_every_cell_of_any_table(payoff):
    table = torch.tensor(payoff, dtype=torch.float32)
    joint = torch.tensor(list(itertools.product(*map(range, table.shape))))
    env = make_batched("matrix_game", len(joint), payoff=payoff)
    assert env.reset().action_mask[0].sum(-1).tolist() == list(table.shape)
    now = env.step(joint)
    assert (now.reward == table.reshape(-1, 1)).all()
    assert now.terminated.all()
    assert not now.truncated.any()


@pytest.mark.parametrize("payoff", [[[1, 2], [3]], [], [["a", 1]], [[float("nan"), 1]], 3, [1e99]])
def test_a_bad_payoff_is_refused(payoff):
    with pytest.raises(UserError, match="equally long rows"):
        make_batched("matrix_game", 1, payoff=payoff)


def test_the_two_step_game_is_that_of_the_qmix_paper():
    plans = torch.tensor(list(itertools.product([0, 1], repeat=4)))
    env = make_batched("two_step_game", 16)
    assert (env.reset().state.argmax(-1) == 0).all()
    middle = env.step(plans[:, :2])
    assert not middle.reward.any()
    assert not middle.done.any()
    assert (middle.obs.argmax(-1) == 1 + plans[:, :1]).all()
    last = env.step(plans[:, 2:])
    assert last.reward[:, 0].tolist() == [7] * 8 + [0, 1, 1, 8] * 2
    assert last.terminated.all()


def hunt(predators, prey, num_envs=1, **settings):
    """A stag hunt with its animals on the given (row, column) cells."""
    env = make_batched("stag_hunt", num_envs, n_agents=len(predators), n_prey=len(prey), **settings)
    env.reset()
    grid = env.tensors.grid[:, SIGHT:-SIGHT, SIGHT:-SIGHT]
    grid[:] = FREE
    for animal, cell in enumerate(predators + prey):
        grid[:, *cell] = animal
    env.tensors.place[:] = torch.tensor(predators + prey) + SIGHT
    env.tensors.action_mask[:] = True
    return env


def play(env, *actions):
    return env.step(torch.tensor(actions).expand(env.num_envs, -1))


def test_two_catchers_capture_and_leave():
    env = hunt([(4, 3), (4, 5), (0, 0)], [(4, 4), (9, 9)])
    now = play(env, CATCH, CATCH, STAY)
    assert now.reward.tolist() == [[10] * 3]
    assert now.alive.tolist() == [[False, False, True]]
    assert not now.obs[0, :2].any()
    assert now.action_mask[0, 0].nonzero().tolist() == [[STAY]]
    assert now.state.sum() == 2
    assert not now.done


@pytest.mark.parametrize("punishment", [-2, 0, -0.5])
def test_a_lone_catcher_is_punished_for_each_prey_beside_it(punishment):
    env = hunt([(4, 4), (5, 5)], [(4, 5), (3, 4)], punishment=punishment)
    assert play(env, CATCH, STAY).reward.tolist() == [[2 * punishment] * 2]


def test_the_last_capture_terminates_even_at_the_horizon():
    now = play(hunt([(0, 1), (1, 0), (5, 5)], [(0, 0)], horizon=1), CATCH, CATCH, STAY)
    assert (now.terminated, now.truncated) == (True, False)
    now = play(hunt([(0, 1), (1, 0), (5, 5)], [(0, 0)], horizon=1), STAY, STAY, STAY)
    assert (now.terminated, now.truncated) == (False, True)


def test_a_cornered_prey_shows_in_windows_and_masks():
    now = play(hunt([(0, 1), (1, 0)], [(0, 0)]), STAY, STAY)
    assert now.obs[0, 0].view(5, 5, 3).nonzero().tolist() == [[2, 1, 1], [2, 2, 0], [3, 1, 0]]
    assert now.state[0].view(10, 10, 3).nonzero().tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 0]]
    assert (~now.action_mask[0]).nonzero().tolist() == [[0, UP], [1, LEFT]]


def test_a_contested_cell_and_the_preys_flight_are_fair():
    env = hunt([(0, 0), (0, 2), (2, 2)], [(6, 6)], num_envs=4000)
    now = play(env, RIGHT, LEFT, DOWN)
    places = env.tensors.place - SIGHT
    first_won = places[:, 0, 1] == 1
    assert (first_won != (places[:, 1, 1] == 1)).all()
    assert first_won.float().mean() == pytest.approx(0.5, abs=0.03)
    assert (places[:, 2] == torch.tensor([3, 2])).all()
    cells, counts = places[:, 3].unique(dim=0, return_counts=True)
    assert cells.tolist() == [[5, 6], [6, 5], [6, 7], [7, 6]]
    assert counts.tolist() == pytest.approx([1000] * 4, abs=100)
    assert not now.action_mask[..., CATCH].any()


def test_animals_are_conserved_under_random_play():
    env = make_batched("stag_hunt", 64, size=5, punishment=0)
    env.reset()
    total = sum(env.step(env.sample_action()).reward[:, 0] for _ in range(200))
    state = env.tensors.state.view(64, 25, 3)
    captures = env.episode_metrics()["captures"]
    assert (total == 10 * captures).all()
    assert total.max() == 40
    assert (state[..., 1].sum(-1) == 8 - captures).all()
    assert (state.sum((1, 2)) == (env.tensors.place[..., 0] != GONE).sum(-1)).all()
    assert state.sum(-1).max() == 1


def test_too_many_animals_are_refused():
    with pytest.raises(UserError, match="do not fit"):
        make_batched("stag_hunt", 1, size=3)
