import numpy as np
import pytest
import torch
from scipy import stats

from marl_zoo import Evaluator
from marl_zoo.agents.catalog import find_agent
from marl_zoo.envs.catalog import baselines_for
from marl_zoo.evaluation import mean_with_interval


def test_the_interval_is_students():
    samples = np.random.default_rng(0).normal(size=9)
    low, high = stats.ttest_1samp(samples, 0).confidence_interval()
    expected = ((low + high) / 2, (high - low) / 2)
    assert mean_with_interval(torch.tensor(samples)) == pytest.approx(expected)
    assert mean_with_interval(torch.tensor([2.0])) == (2.0, None)


def test_a_short_episode_counts_by_its_steps():
    steps = torch.tensor([[1.0, 2.0, 3.0], [10.0, torch.nan, torch.nan]])
    assert mean_with_interval(steps)[0] == 4


def test_the_optimum_scores_one():
    scores = Evaluator("packet_routing_small", {"buffer": 0}, episodes=3).score("optimal_lp")
    assert scores["mlu_ratio"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("env", "rule"),
    [
        (env, rule)
        for env in ("packet_routing_small", "cooperative_navigation", "smac_sim_3m")
        for rule in baselines_for(env)
    ],
)
def test_a_rules_score_depends_on_neither_batches_nor_earlier_play(env, rule, monkeypatch):
    used = Evaluator(env, episodes=5)
    used.score("random")
    monkeypatch.setattr("marl_zoo.evaluation.MAX_BATCH", 2)
    assert Evaluator(env, episodes=5).score(rule) == pytest.approx(
        used.score(rule), rel=1e-4, abs=1e-6
    )


def test_scores_do_not_depend_on_how_episodes_are_batched(monkeypatch):
    whole = Evaluator("packet_routing_small", episodes=7).score("wcmp")
    monkeypatch.setattr("marl_zoo.evaluation.MAX_BATCH", 3)
    assert Evaluator("packet_routing_small", episodes=7).score("wcmp") == pytest.approx(whole)
    assert whole["mlu"] < whole["mlu_p95"] < whole["mlu_worst"]
    assert whole["return"] == pytest.approx(20 * (1 - whole["mlu"]), rel=1e-5)


def test_random_play_scores_the_mean_payoff():
    game = Evaluator("matrix_game", {"payoff": [[8, -12], [-12, 0]]}, episodes=4000)
    scores = game.score("random")
    assert scores["return"] == pytest.approx(-4, abs=2 * scores["return_ci95"])
    assert scores["return_ci95"] == pytest.approx(1.96 * (72 / 4000) ** 0.5, rel=0.05)
    assert game.score("random") == scores


@pytest.mark.parametrize("name", ["packet_routing_env.py:make", "smac_sim_mine:make", "smac_x:y"])
def test_an_environment_of_ones_own_is_not_taken_for_a_namesake(name):
    assert baselines_for(name) == ["random"]
    for agent in map(find_agent, ("qmix", "mappo", "maddpg")):
        assert agent.configure(name) == agent.configure("mine:make")
