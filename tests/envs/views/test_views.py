import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import marl_zoo
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.views.team import TeamEnv, TeamVectorEnv
from tests.envs.built_ins import every_env
from tests.envs.policies import RandomWeights, batched_returns

pytestmark = pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")


@every_env
def test_pettingzoo_accepts_it(name, settings):
    parallel_api_test(marl_zoo.make(name, **settings), num_cycles=30)
    parallel_seed_test(lambda: marl_zoo.make(name, **settings), num_cycles=5)


@every_env
def test_gymnasium_accepts_it(name, settings):
    check_env(gymnasium.make(f"marl_zoo/{name}-v0", **settings).unwrapped, skip_render_check=True)
    vector = gymnasium.make_vec(f"marl_zoo/{name}-v0", 3, **settings)
    assert vector.batched.num_envs == 3
    assert vector.reset(seed=0)[0] in vector.observation_space
    assert vector.step(vector.action_space.sample())[0] in vector.observation_space


@every_env
def test_a_policy_earns_the_same_through_stable_baselines3(name, settings):
    batched = marl_zoo.make_batched(name, 1, seed=3, **settings)
    policy = RandomWeights(batched.spec)
    view = Monitor(gymnasium.make(f"marl_zoo/{name}-v0", seed=3, **settings))
    mean, _ = evaluate_policy(policy, view, n_eval_episodes=1)
    assert mean == pytest.approx(batched_returns(policy, batched).mean(), rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("name", ["cooperative_navigation", "stag_hunt", "packet_routing_small"])
def test_a_policy_earns_the_same_through_pettingzoo(name):
    batched, view = marl_zoo.make_batched(name, 1, seed=3), marl_zoo.make(name)
    policy = RandomWeights(batched.spec)
    (obs, _), memory, returns = view.reset(seed=3), None, 0
    while view.agents:
        actions, memory = policy.predict(obs, memory)
        assert all(actions[agent] in view.action_space(agent) for agent in view.agents)
        obs, rewards, *_ = view.step(actions)
        returns += np.array(list(rewards.values()))
    np.testing.assert_allclose(returns, batched_returns(policy, batched)[0], rtol=1e-4)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_vector_resets_as_gymnasiums_own_does(mode):
    settings = {"seed": 4, "horizon": 3, "size": 5}
    ours = TeamVectorEnv("stag_hunt", 1, autoreset_mode=mode, **settings)
    theirs = gymnasium.vector.SyncVectorEnv(
        [lambda: TeamEnv("stag_hunt", **settings)], autoreset_mode=mode
    )
    np.testing.assert_equal(ours.reset()[0], theirs.reset()[0])
    ours.action_space.seed(0)
    for _ in range(10):
        action = ours.action_space.sample()
        (*actual, info), (*expected, their_info) = ours.step(action), theirs.step(action)
        np.testing.assert_equal(actual, expected)
        assert ("final_obs" in info) == ("final_obs" in their_info)
        if "final_obs" in info:
            np.testing.assert_equal(info["final_obs"][0], their_info["final_obs"][0])


def test_an_unavailable_action_becomes_the_first_available_one():
    view = TeamEnv("stag_hunt")
    mask = view.reset(seed=0)[0]["action_mask"].reshape(8, 6)
    assert 0 < mask[:, 5].sum() < 8
    view.step(np.full(8, 5))
    assert view.batched.tensors.action[0].tolist() == (5 * mask[:, 5]).tolist()


def test_dead_agents_keep_sharing_the_reward_and_need_no_action():
    view = marl_zoo.make("stag_hunt", size=5, n_agents=6, n_prey=6, punishment=0)
    (obs, infos), returns, random = view.reset(seed=0), 0, np.random.default_rng(0)
    while view.agents:
        living = [agent for agent in view.agents if infos[agent]["alive"]]
        actions = {a: random.choice(np.flatnonzero(obs[a]["action_mask"])) for a in living}
        obs, rewards, _, _, infos = view.step(actions)
        returns += np.array(list(rewards.values()))
    captures = view.batched.episode_metrics()["captures"].item()
    assert captures > 1
    assert len(living) < 6
    assert returns.tolist() == [10 * captures] * 6


def test_unseeded_views_differ_and_rendering_works():
    views = [gymnasium.make("marl_zoo/predator_prey-v0", render_mode="rgb_array") for _ in range(2)]
    first, second = (view.reset()[0]["state"] for view in views)
    assert (first != second).any()
    assert views[0].render().shape == (480, 480, 3)


def test_misuse_is_explained():
    view = marl_zoo.make("matrix_game")
    with pytest.raises(UserError, match="reset"):
        view.step({})
    view.reset()
    with pytest.raises(UserError, match="No action was given for agent_1"):
        view.step({"agent_0": 0})
    with pytest.raises(UserError, match="agent_1 has the actions 0 to 2, not 3"):
        view.step({"agent_0": 0, "agent_1": 3})
    with pytest.raises(UserError, match="render_mode"):
        view.render()
    assert view.step({"agent_0": torch.tensor(0), "agent_1": np.array([0])})[1]["agent_0"] == 8
