import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium.spaces import flatten
from gymnasium.wrappers import RescaleAction
from safetensors.torch import load, save

import marl_zoo
from marl_zoo.agents.sb3.algorithms import PPO, SAC
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.views.team import TeamEnv

pytest.importorskip("stable_baselines3")

from marl_zoo.agents.sb3.vec_env import TeamVecEnv

ROUTING = "packet_routing_small"
SMALL = {
    PPO: {"n_steps": 8, "batch_size": 16, "n_epochs": 2},
    SAC: {"buffer_size": 40, "learning_starts": 8, "batch_size": 8},
}


def make_learner(algorithm, seed=0, **hyperparams):
    usual = {"num_envs": 4, "net_arch": [8], "normalize": True, "lr_decay": True}
    config = algorithm.Config.parse(usual | SMALL[algorithm] | hyperparams)
    return algorithm(marl_zoo.make_batched(ROUTING, config.num_envs, seed=seed), config, seed)


def advance_to(learner, steps):
    while learner.steps < steps:
        learner.advance(128)
    return learner


@pytest.mark.parametrize("name", [ROUTING, "two_step_game"])
def test_sb3_sees_the_gymnasium_view(name):
    ours = TeamVecEnv(marl_zoo.make_batched(name, 1), shaped_reward=False)
    view = TeamEnv(marl_zoo.make_batched(name, 1))
    if name == ROUTING:
        view = RescaleAction(view, np.float32(-1), np.float32(1))
    assert ours.action_space == view.action_space
    view.action_space.seed(0)
    seen, (expected, _) = ours.reset(), view.reset()
    endings = 0
    for _ in range(45):
        np.testing.assert_allclose(seen[0], flatten(view.observation_space, expected), atol=1e-5)
        action = view.action_space.sample()
        seen, reward, done, infos = ours.step(action[None])
        expected, expected_reward, terminated, truncated, _ = view.step(action)
        assert reward[0] == pytest.approx(expected_reward, abs=1e-5)
        assert done[0] == (terminated or truncated)
        if done[0]:
            endings += 1
            final = flatten(view.observation_space, expected)
            np.testing.assert_allclose(infos[0]["terminal_observation"], final, atol=1e-5)
            assert infos[0]["TimeLimit.truncated"] == (not terminated)
            expected, _ = view.reset()
    assert endings >= 2


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_a_rebuilt_policy_acts_as_the_sb3_model_does(algorithm, normalize):
    learner = advance_to(make_learner(algorithm, normalize=normalize), 32)
    policy = algorithm.build_policy(learner.env.spec, learner.config)
    policy.load_state_dict(load(save(learner.policy.state_dict())))
    view = TeamEnv(ROUTING)
    observation, _ = view.reset(seed=5)
    seen = learner.normaliser.normalize_obs(flatten(view.observation_space, observation))
    weights = (learner.model.predict(seen, deterministic=True)[0].reshape(2, 2) + 1) / 2
    shares = weights / weights.sum(-1, keepdims=True)
    np.testing.assert_allclose(policy.predict(observation)[0], shares.ravel(), atol=1e-6)


@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_resuming_from_tensors_alone_is_exact(algorithm):
    whole = advance_to(make_learner(algorithm), 64)
    resumed = make_learner(algorithm)
    resumed.load_state_dict(load(save({k: v.contiguous() for k, v in whole.state_dict().items()})))
    expected = advance_to(whole, 128).state_dict()
    torch.testing.assert_close(advance_to(resumed, 128).state_dict(), expected, rtol=0, atol=0)


def test_the_callers_random_numbers_are_left_alone():
    def draw():
        return torch.rand(()).item(), np.random.rand()

    def reseed():
        torch.manual_seed(1)
        np.random.seed(1)

    reseed()
    expected = draw()
    reseed()
    advance_to(make_learner(SAC), 16)
    assert draw() == expected


def test_sac_refuses_discrete_actions():
    with pytest.raises(UserError, match="splits or box actions, not discrete"):
        marl_zoo.Trainer("sb3_sac", "two_step_game", out=None)


def test_a_centralised_policy_asks_for_the_state():
    observations, _ = marl_zoo.make(ROUTING).reset(seed=0)
    with pytest.raises(UserError, match="Gymnasium view"):
        make_learner(PPO).policy.predict(observations)


def test_without_the_extra_agents_are_listed_and_training_says_what_to_install():
    script = f"""
import sys
sys.modules["stable_baselines3"] = None
from marl_zoo.__main__ import main
sys.argv = ["marl-zoo", "list"]
main()
import marl_zoo
marl_zoo.Trainer("sb3_ppo", "{ROUTING}", out=None)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "sb3_sac" in result.stdout
    assert 'pip install ".[sb3]"' in result.stderr.splitlines()[-1]
