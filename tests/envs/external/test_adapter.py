import logging
from contextlib import closing
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
from mpe2 import simple_speaker_listener_v4, simple_spread_v4
from pettingzoo.test import parallel_api_test

import marl_zoo
from marl_zoo.envs.catalog import find_env, make_batched
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.external import adapter
from marl_zoo.envs.randomness import episode_seeds
from marl_zoo.envs.spec import EnvSpec
from marl_zoo.envs.workers import WorkerError
from tests.envs.external import awkward
from tests.envs.external.awkward import Awkward
from tests.envs.policies import RandomWeights, batched_returns

FORAGING = "lbforaging:Foraging-5x5-2p-2f-v3"


def shipped(policy):
    """The policy as a run folder would rebuild it, knowing only the spec."""
    return RandomWeights(EnvSpec.model_validate_json(policy.spec.model_dump_json()))


def pettingzoo_returns(policy, raw, seed):
    (obs, infos), memory = raw.reset(seed=int(seed)), None
    returns = dict.fromkeys(raw.possible_agents, 0)
    while raw.agents:
        seen = {
            agent: {"observation": obs[agent], **infos[agent]} if infos[agent] else obs[agent]
            for agent in raw.agents
        }
        actions, memory = policy.predict(seen, memory)
        obs, rewards, _, _, infos = raw.step(actions)
        for agent, reward in rewards.items():
            returns[agent] += reward
    return list(returns.values())


@pytest.mark.parametrize(
    ("source", "make_raw", "settings"),
    [
        ("mpe2:simple_speaker_listener_v4", simple_speaker_listener_v4.parallel_env, {}),
        ("mpe2.simple_spread_v4:env", simple_spread_v4.parallel_env, {"continuous_actions": True}),
        ("mpe2:mpe/simple_spread-v4", simple_spread_v4.parallel_env, {"N": 2}),
        (Awkward, Awkward, {}),
        (Awkward, Awkward, {"masks": "info", "ending": "terminated"}),
        (Awkward, Awkward, {"masks": None, "actions": "box"}),
        (f"{awkward.__file__}:Awkward", Awkward, {"masks": None, "actions": "multi"}),
    ],
)
def test_returns_equal_those_of_the_raw_pettingzoo_environment(source, make_raw, settings):
    env = make_batched(source, 3, workers=0, **settings)
    policy = RandomWeights(env.spec)
    returns = batched_returns(policy, env)
    for actual, seed in zip(returns, episode_seeds(env.episode_key.numpy()), strict=True):
        expected = pettingzoo_returns(shipped(policy), make_raw(**settings), seed)
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("source", "settings"), [(FORAGING, {}), ("rware:rware-tiny-2ag-v2", {"max_steps": 20})]
)
def test_every_step_equals_that_of_the_raw_gymnasium_environment(source, settings):
    env, raw = make_batched(source, 1, **settings), gymnasium.make(source, **settings)
    policy, earned = RandomWeights(env.spec), 0
    for _ in range(6):
        now = env.reset()
        obs, _ = raw.reset(seed=int(episode_seeds(env.episode_key.numpy())[0]))
        assert policy.predict(obs)[0] in raw.action_space
        while not now.done:
            action = env.sample_action()
            now = env.step(action)
            obs, rewards, terminated, truncated, _ = raw.step(tuple(action[0].tolist()))
            np.testing.assert_allclose(now.obs[0], obs)
            np.testing.assert_allclose(now.reward[0], rewards, rtol=1e-6)
            assert now.done == (terminated or truncated)
            earned += sum(rewards)
    assert source != FORAGING or earned > 0


@pytest.mark.parametrize("ending", ["truncated", "terminated"])
def test_agents_come_and_go(ending):
    env = make_batched(Awkward, 1, length=3, ending=ending)
    assert (env.spec.obs_sizes, env.spec.action_sizes) == ((7, 4, 7), (3, 2, 4))
    steps = [env.reset(), *(env.step(env.sample_action()) for _ in range(4))]
    alive = [step.alive[0].int().tolist() for step in steps]
    assert alive == [[1, 1, 0], [1, 1, 1], [1, 0, 1], [1, 0, 1], [1, 0, 1]]
    assert steps[2].reward[0, 1] > 0
    assert not steps[2].obs[0, 1].any()
    assert steps[2].action_mask[0, 1].tolist() == [True, False, False, False]
    assert [bool(getattr(step, ending)) for step in steps] == [False] * 3 + [True] * 2
    assert steps[3].terminated != steps[3].truncated
    assert not steps[4].reward.any()
    assert steps[4].obs.equal(steps[3].obs)
    assert steps[1].state[0].equal(steps[1].obs[0].flatten()[[*range(11), *range(14, 21)]])
    assert steps[1].obs.max() == 1


def test_slow_environments_go_to_workers_with_the_same_results(monkeypatch):
    monkeypatch.setattr(adapter, "SLOW_BATCH_SECONDS", 0)
    monkeypatch.setattr(adapter, "available_cores", lambda: 2)
    source = f"{awkward.__file__}:Awkward"
    here, apart = make_batched(source, 5, workers=0), make_batched(source, 5)
    with closing(apart):
        assert (here.n_workers, apart.n_workers) == (0, 2)
        torch.testing.assert_close(apart.reset()[:7], here.reset()[:7])
        for step in range(12):
            action, mask = here.sample_action(), torch.arange(5) == step % 7
            torch.testing.assert_close(apart.step(action)[:7], here.step(action)[:7])
            torch.testing.assert_close(apart.reset(mask)[:7], here.reset(mask)[:7])
        with pytest.raises(WorkerError, match=r"(?s)awkward\.py.*in step.*AssertionError"):
            apart.reset()
            apart.step(torch.full((5, 3), 9))


class Limited(Awkward):
    def __init__(self, max_steps, length):
        super().__init__(length)
        self.max_steps = max_steps


@pytest.mark.parametrize(
    ("max_steps", "length", "horizon"), [(6, 6, 6), (6, 7, 7), (200, 201, 201), (3, 9, 1000)]
)
def test_the_inferred_horizon_never_cuts_an_episode(max_steps, length, horizon):
    assert make_batched(Limited, 1, max_steps=max_steps, length=length).spec.horizon == horizon


def test_the_horizon_truncates_and_warns_unless_it_was_declared(monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("marl_zoo"), "handlers", [caplog.handler])
    monkeypatch.setattr(logging.getLogger("marl_zoo"), "propagate", False)
    monkeypatch.setattr("marl_zoo.envs.external.description.DEFAULT_HORIZON", 4)
    for settings, warnings in [({"horizon": 4}, 0), ({}, 1)]:
        env = make_batched(Awkward, 1, length=50, **settings)
        env.reset()
        flags = [bool(env.step(env.sample_action()).truncated) for _ in range(5)]
        assert flags == [False, False, False, True, True]
        assert caplog.text.count("horizon=N") == warnings


def test_an_entity_layout_can_be_declared():
    layout = [{"name": "landmarks", "start": 4, "count": 3, "width": 2}]
    assert make_batched("mpe2:simple_spread_v4", 1, entities=layout).spec.entities[0].count == 3


def test_a_callable_is_named_as_an_external_environment():
    assert find_env(partial(Awkward, 3))[0] == "tests.envs.external.awkward:Awkward"
    assert ":" in find_env(lambda: Awkward())[0]


@pytest.mark.parametrize("settings", [{}, {"masks": None, "actions": "box"}])
def test_an_external_environment_has_a_view_too(settings):
    parallel_api_test(marl_zoo.make(Awkward, **settings), num_cycles=10)


def turn_based():
    env = simple_spread_v4.env()
    env.metadata = {"is_parallelizable": False}
    return env


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        (Awkward, {"masks": None, "actions": "mixed"}, "no agent supports a mixture"),
        (Awkward, {"masks": None, "actions": "unbounded"}, "finite bounds"),
        (Awkward, {"masks": None, "actions": "text"}, "no agent supports"),
        (Awkward, {"lenght": 3}, "Did you mean length"),
        (Awkward, {"entities": [{"name": "x", "start": 2, "count": 3, "width": 2}]}, "8 columns"),
        (Limited, {}, "missing a required argument: 'max_steps'"),
        (turn_based, {}, "turn-based"),
        (lambda: 3, {}, "returned a int"),
        ("mpe2:simple_spread_v4", {"n": 3}, "Unknown environment setting 'n'"),
        ("mpe2.simple_spread_v4:paralel_env", {}, "Did you mean parallel_env"),
        ("lbforaging:Foraging-8x8-2p-2f-v9", {}, "Did you mean Foraging"),
        ("gymnasium:CartPole-v1", {}, "needs Tuple"),
        ("no_such_module:make", {}, "Cannot import no_such_module"),
        ("no/such/file.py:make", {}, "Cannot find"),
        ("math:pi", {}, "not a function or class"),
    ],
)
def test_what_cannot_work_is_refused_at_once(source, settings, message):
    with pytest.raises(UserError, match=message):
        make_batched(source, 1, **settings)
