import numpy as np
import pytest
import torch
from mpe2 import simple_spread_v4, simple_tag_v4

from marl_zoo.envs.catalog import ENVS, make_batched
from marl_zoo.envs.mpe.baselines import GreedyPursuit
from marl_zoo.envs.mpe.predator_prey import prey_move
from marl_zoo.envs.random_baseline import RandomBaseline
from tests.envs.policies import RandomWeights, batched_returns


def start_alike(ours, theirs):
    theirs.reset(seed=0)
    positions = ours.tensors.position[0].numpy()
    for entity, position in zip(theirs.unwrapped.world.entities, positions, strict=True):
        entity.state.p_pos = position.copy()
    return {agent: theirs.unwrapped.observe(agent) for agent in theirs.agents}


def replay_in_mpe2(ours, theirs, episodes, choose):
    """Play the same actions from the same start in both, and compare every step.

    This goes on beyond `episodes` until a collision or a catch has been compared.
    """
    continuous = ours.spec.action_kind == "box"
    contacts = 0
    for episode in range(100):
        if episode >= episodes and (contacts or ours.spec.n_agents == 1):
            break
        now = ours.reset()
        start_alike(ours, theirs)
        while theirs.agents:
            prey = {}
            if "adversary_0" in theirs.agents:
                move = prey_move(0, ours.kernels["step"].arrays)
                prey = {"agent_0": np.eye(5, dtype=np.float32)[move] if continuous else move}
            now = choose(now)
            actions = dict(zip(ours.spec.agents, ours.tensors.action[0].numpy(), strict=True))
            obs, reward, terminated, truncated, _ = theirs.step(actions | prey)
            for i, agent in enumerate(ours.spec.agents):
                np.testing.assert_allclose(now.obs[0, i], obs[agent], atol=1e-4, rtol=0)
                assert now.reward[0, i] == pytest.approx(reward[agent], abs=1e-4)
                assert (now.terminated, now.truncated) == (terminated[agent], truncated[agent])
        contacts += ours.tensors.contacts.item()
    return contacts


def jostle(env):
    """Pursuit brings particles into contact, and random steps use every action."""
    controllers, random = [GreedyPursuit(env), RandomBaseline(env)], np.random.default_rng(0)
    return lambda now: controllers[int(random.random() < 0.25)].step(now)


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(("n", "local_ratio", "episodes"), [(1, 0.5, 1), (3, 0.5, 6), (7, 0.2, 2)])
def test_navigation_equals_simple_spread(n, local_ratio, episodes, continuous):
    shared = {"local_ratio": local_ratio, "continuous_actions": continuous}
    ours = make_batched("cooperative_navigation", 1, n_agents=n, **shared)
    theirs = simple_spread_v4.parallel_env(N=n, **shared)
    assert (replay_in_mpe2(ours, theirs, episodes, jostle(ours)) > 0) == (n > 1)


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize(("n", "obstacles", "episodes"), [(3, 2, 10), (8, 0, 3)])
def test_predator_prey_equals_simple_tag(n, obstacles, episodes, continuous):
    mode = {"continuous_actions": continuous}
    ours = make_batched("predator_prey", 1, n_agents=n, n_obstacles=obstacles, **mode)
    theirs = simple_tag_v4.parallel_env(num_adversaries=n, num_obstacles=obstacles, **mode)
    assert replay_in_mpe2(ours, theirs, episodes, jostle(ours)) > 0


@pytest.mark.parametrize("continuous", [False, True])
def test_a_policy_earns_the_same_in_mpe2_through_predict(continuous):
    ours = make_batched("cooperative_navigation", 1, continuous_actions=continuous)
    theirs = simple_spread_v4.parallel_env(continuous_actions=continuous)
    ours.reset()
    policy, obs, memory, returns = RandomWeights(ours.spec), start_alike(ours, theirs), None, 0
    while theirs.agents:
        actions, memory = policy.predict(obs, memory)
        obs, rewards, *_ = theirs.step(actions)
        returns += np.array(list(rewards.values()))
    ours.seed(0)
    np.testing.assert_allclose(returns, batched_returns(policy, ours)[0], atol=1e-3)


def test_particles_start_uniformly_and_independently():
    env = make_batched("predator_prey", 20_000)
    env.reset()
    places = env.tensors.position.flatten(1)
    extents = torch.tensor([1.0] * 8 + [0.9] * 4, dtype=torch.float64)
    torch.testing.assert_close(places.abs().amax(0), extents, atol=1e-3, rtol=0)
    torch.testing.assert_close(places.T.cov(), (extents**2 / 3).diag(), atol=0.01, rtol=0)


@pytest.mark.parametrize("name", ["cooperative_navigation", "predator_prey"])
def test_entities_are_the_offsets_to_the_other_particles(name):
    env = make_batched(name, 1, n_agents=4)
    obs = env.reset().obs[0, 0]
    offsets = (env.tensors.position[0] - env.tensors.position[0, 0]).float()
    rows = {"teammates": offsets[1:4], "landmarks": offsets[4:], "obstacles": offsets[5:]}
    rows["prey"] = torch.cat([offsets[4], torch.zeros(2)])
    for group in env.spec.entities:
        columns = obs[group.start : group.start + group.count * group.width]
        torch.testing.assert_close(columns, rows[group.name].flatten())


def test_the_prey_leaves_the_arena_only_when_it_is_shoved():
    env = make_batched("predator_prey", 500, horizon=50)
    now, pursuit = env.reset(), GreedyPursuit(env)
    untouched = torch.ones(500, dtype=torch.bool)
    for _ in range(50):
        position, radius = env.tensors.position, env.tensors.radius
        gaps = (position - position[:, 3:4]).norm(dim=-1) - radius - radius[3]
        untouched &= (gaps < 0.03).sum(-1) == 1
        now = pursuit.step(now)
        assert (position[untouched, 3].abs() <= 1 + 1e-9).all()
    assert untouched.sum() > 20
    assert (position[:, 3].abs() < 1).float().mean() > 0.99


def mean_return(name, controller, **settings):
    env = make_batched(name, 1000, **settings)
    now, player, total = env.reset(), controller(env), 0
    for _ in range(env.spec.horizon):
        now = player.step(now)
        total += now.reward.mean().item()
    return total


@pytest.mark.parametrize("continuous", [False, True])
def test_greedy_pursuit_beats_random_but_seldom_catches_the_prey(continuous):
    for name, margin in [("cooperative_navigation", 5), ("predator_prey", 1)]:
        random = mean_return(name, RandomBaseline, continuous_actions=continuous)
        greedy = mean_return(name, GreedyPursuit, continuous_actions=continuous)
        assert random + margin < greedy < 8


def test_the_shaped_reward_subtracts_the_predators_distances():
    env = make_batched("predator_prey", 3, horizon=1)
    env.reset()
    now = env.step(env.sample_action())
    distance = now.obs[..., -4:-2].norm(dim=-1).sum(-1, keepdim=True)
    torch.testing.assert_close(now.shaped_reward, now.reward - 0.1 * distance)
    assert not env.step(env.sample_action()).shaped_reward.any()


@pytest.mark.parametrize(
    ("kinds", "continuous"),
    [(["discrete"], False), (["discrete", "box"], False), (["splits", "box", "discrete"], True)],
)
def test_actions_suit_the_agent(kinds, continuous):
    config = ENVS["cooperative_navigation"].env_class.Config
    assert config.suiting(kinds) == {"continuous_actions": continuous}
