"""The tuned presets, at their full length."""

import numpy as np
import pytest

import marl_zoo

pytestmark = pytest.mark.slow


def final_scores(agent, env):
    with marl_zoo.Trainer(agent, env, out=None) as trainer:
        return trainer.learn().summary["test"]


def play_simple_spread(policy, seed):
    env = pytest.importorskip("mpe2.simple_spread_v4").parallel_env()
    observations, _ = env.reset(seed=seed)
    total = 0.0
    while env.agents:
        observations, rewards, *_ = env.step(policy.predict(observations)[0])
        total += np.mean(list(rewards.values()))
    return total


def test_mappo_navigates_as_well_in_mpe2_as_in_the_simulator():
    trainer = marl_zoo.Trainer("mappo", "cooperative_navigation", out=None).learn()
    ours = trainer.summary["test"]
    assert ours["return"] > -11
    returns = [play_simple_spread(trainer.policy, seed) for seed in range(256)]
    assert np.mean(returns) == pytest.approx(ours["return"], abs=2 * ours["return_ci95"])


@pytest.mark.parametrize(
    ("env", "least"),
    [("mpe2:simple_speaker_listener_v4", -15), ("lbforaging:Foraging-5x5-2p-1f-coop-v3", 0.4)],
)
def test_mappo_learns_external_environments(env, least):
    pytest.importorskip(env.partition(":")[0])
    assert final_scores("mappo", env)["return"] > least


@pytest.mark.parametrize("agent", ["mappo", "ippo", "sb3_ppo", "sb3_sac"])
def test_routing_beats_the_best_fixed_split(agent):
    assert final_scores(agent, "packet_routing_small")["mlu_ratio"] < 1.1


@pytest.mark.parametrize("agent", ["mappo", "ippo"])
def test_three_marines_win(agent):
    assert final_scores(agent, "smac_sim_3m")["win_rate"] > 0.8
