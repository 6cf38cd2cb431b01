"""Runs with known answers."""

import pytest
import torch

from marl_zoo import Trainer
from marl_zoo.agents.catalog import PRESETS, find_agent
from marl_zoo.agents.learner import AlgorithmLearner
from marl_zoo.agents.maddpg.algorithm import Maddpg
from marl_zoo.agents.maddpg.inputs import CriticInput
from marl_zoo.envs.catalog import make_batched
from marl_zoo.evaluation import Evaluator
from tests.agents.maddpg.teams import SPECS, build, random_batch
from tests.agents.synthetic import collect, random_step

FAMILY = ["maddpg", "ps_maddpg", "att_maddpg", "khead_maddpg"]


def trained(agent, env, steps, hyperparams=None, **env_kwargs):
    config = find_agent(agent).configure(env, "tuned", hyperparams)
    learner = AlgorithmLearner(Maddpg, make_batched(env, config.num_envs, **env_kwargs), config, 0)
    while learner.steps < steps:
        learner.advance(steps)
    return learner.policy


def score(policy, env, metric, **env_kwargs):
    return Evaluator(env, env_kwargs, episodes=32).score(policy)[metric]


@pytest.mark.parametrize("agent", ["maddpg", "att_maddpg"])
@pytest.mark.parametrize("terminal", [True, False])
def test_a_constant_reward_converges_to_its_discounted_sum(agent, terminal):
    spec, reward, gamma, updates = SPECS["box"], torch.tensor([1.0, -0.5, 2.0]), 0.5, 150
    algorithm = build(
        agent, spec, gamma=gamma, tau=0.5, num_envs=16, batch_size=32, buffer_size=500,
        learning_starts=0, updates_per_step=1 / 16, critic_lr=0.04, final_lr_share=0,
    )  # fmt: skip
    step = random_step(spec, torch.ones(16, 3, dtype=torch.bool), algorithm.generator)
    done = torch.ones(16, dtype=torch.bool)
    after = step._replace(
        reward=reward.expand(16, 3), terminated=done & terminal, truncated=done & (not terminal)
    )
    replay = algorithm.make_replay()
    for count, _ in enumerate(collect(algorithm, replay, [(step, after)] * updates)):
        algorithm.schedule(count, count / updates)
        (batch,) = replay.due(algorithm.generator)
        algorithm.update(batch)
    value = algorithm.critic(CriticInput(algorithm.reader, batch.now, *[batch.action] * 3))
    expected = reward if terminal else reward / (1 - gamma)
    torch.testing.assert_close(value.mean(1), expected, rtol=0.03, atol=0)


def test_tuned_updates_do_not_depend_on_the_units_of_rewards():
    def gradients(unit):
        algorithm = build("att_maddpg", SPECS["box"], "tuned")
        batch = random_batch(algorithm.spec)
        algorithm.update(batch._replace(reward=unit * batch.reward))
        return [weight.grad for weight in algorithm.parameters() if weight.requires_grad]

    torch.testing.assert_close(gradients(1e4), gradients(1e-4))


def test_routing_is_learnt_alike_at_any_load():
    def splits(load):
        env, hyperparams = "packet_routing_abilene", {"learning_starts": 160, "batch_size": 16}
        policy = trained("att_maddpg", env, 256, hyperparams, load=load)
        now = make_batched(env, 4, load=load).reset()
        return policy(now.obs, now.action_mask, None)[0]

    torch.testing.assert_close(splits(1e-4), splits(1e3), rtol=0, atol=1e-3)


def test_routers_soon_beat_the_best_fixed_split():
    policy = trained("att_maddpg", "packet_routing_small", 5_000)
    assert score(policy, "packet_routing_small", "mlu_ratio") < 1.13


@pytest.mark.parametrize("agent", FAMILY)
def test_discrete_agents_find_the_best_joint_action(agent):
    payoff = [[0, 1, 2], [2, 3, 8], [1, 2, 3]]
    hyperparams = {"learning_starts": 128, "batch_size": 64}
    policy = trained(agent, "matrix_game", 10_000, hyperparams, payoff=payoff)
    assert score(policy, "matrix_game", "return", payoff=payoff) == 8


@pytest.mark.parametrize("env", ["packet_routing", "packet_routing_small", "predator_prey"])
def test_the_family_is_tuned_alike(env):
    tuned = [find_agent(agent).configure(env).model_dump() for agent in FAMILY]
    assert {name for each in tuned for name in each if each[name] != tuned[0][name]} == {
        "critic",
        "sharing",
    }


@pytest.mark.parametrize("preset", PRESETS)
def test_the_ablation_differs_only_in_its_critic(preset):
    full, ablated = (find_agent(agent).configure("any", preset) for agent in FAMILY[2:])
    assert ablated == full.model_copy(update={"critic": "k_head"})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "metric", "sign", "target"),
    [
        ("packet_routing_small", "mlu_ratio", -1, 1.08),
        ("packet_routing_large", "mlu_ratio", -1, 1.08),
        ("cooperative_navigation", "return", 1, -11),
    ],
)
def test_the_defaults_reach_their_targets(env, metric, sign, target):
    policy = Trainer("att_maddpg", env, device="cpu", out=None).learn().policy
    assert sign * Evaluator(env).score(policy)[metric] >= sign * target
