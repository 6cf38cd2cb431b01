"""What `BatchedEnv` promises, held against every registered environment."""

import numpy as np
import pytest
import torch

from marl_zoo.envs.catalog import make_batched
from marl_zoo.envs.errors import UserError
from tests.envs.built_ins import every_env


def fields(step, index=slice(None)):
    return {key: value[index].clone() for key, value in step._asdict().items() if value is not None}


def assert_same(first, second):
    torch.testing.assert_close(first, second, atol=0, rtol=0)


@every_env
def test_an_episode_keeps_to_the_spec_and_then_stays_frozen(name, settings):
    env = make_batched(name, 3, **settings)
    spec, steps = env.spec, [env.reset()]
    assert not steps[0].done.any()
    assert not steps[0].reward.any()
    while not steps[-1].done.all():
        assert len(steps) <= spec.horizon
        steps.append(env.step(env.sample_action()))
    steps.append(env.step(env.sample_action()))
    all_steps = {key: torch.stack([getattr(s, key) for s in steps]) for key in fields(steps[0])}
    team = (len(steps), 3, spec.n_agents)
    for key, shape, dtype in [
        ("obs", (*team, spec.obs_size), torch.float32),
        ("state", (*team[:2], spec.state_size), torch.float32),
        ("action_mask", (*team, spec.action_size), torch.bool),
        ("alive", team, torch.bool),
        ("reward", team, torch.float32),
        ("terminated", team[:2], torch.bool),
        ("truncated", team[:2], torch.bool),
    ]:
        assert (all_steps[key].shape, all_steps[key].dtype) == (shape, dtype), key
        assert all_steps[key].isfinite().all(), key
    mask, reward = all_steps["action_mask"], all_steps["reward"]
    assert mask.any(-1).all()
    assert not (mask & ~spec.real_actions()).any()
    assert spec.has_masks or (mask == spec.real_actions()).all()
    padding = torch.arange(spec.obs_size) >= torch.tensor(spec.obs_sizes).unsqueeze(-1)
    assert not all_steps["obs"][..., padding].any()
    assert not (all_steps["terminated"] & all_steps["truncated"]).any()
    assert not spec.shared_reward or (reward == reward[..., :1]).all()
    was_done = (all_steps["terminated"] | all_steps["truncated"])[:-1]
    for key, values in all_steps.items():
        expected = torch.zeros_like(values[1:]) if "reward" in key else values[:-1]
        assert_same(values[1:][was_done], expected[was_done])
    for metric in env.episode_metrics().values():
        assert metric.shape in [(3,), (3, spec.horizon)]


@every_env
def test_later_calls_leave_a_time_step_alone(name, settings):
    env = make_batched(name, 2, **settings)
    kept = []
    for _ in range(2):
        for call in (env.reset, lambda: env.step(env.sample_action())):
            step = call()
            kept.append((step, fields(step)))
    for step, copy in kept:
        assert_same(fields(step), copy)


@every_env
def test_an_episode_is_the_same_at_any_batch_size(name, settings):
    batch, alone = (make_batched(name, size, seed=5, **settings) for size in (3, 1))
    for _ in range(2):
        alone.reset()
        alone.step(alone.sample_action())
    torch.testing.assert_close(fields(batch.reset(), 2), fields(alone.reset(), 0))
    for _ in range(8):
        action = batch.sample_action()
        torch.testing.assert_close(fields(batch.step(action), 2), fields(alone.step(action[2:]), 0))


@every_env
def test_a_masked_reset_starts_the_next_episode_and_spares_the_others(name, settings):
    env, reference = (make_batched(name, size, **settings) for size in (2, 3))
    env.reset()
    before = fields(env.step(env.sample_action()), 0)
    after = env.reset(torch.tensor([False, True]))
    spared = [key for key in before if "reward" not in key]
    assert_same([fields(after, 0)[key] for key in spared], [before[key] for key in spared])
    torch.testing.assert_close(fields(after, 1), fields(reference.reset(), 2))


@every_env
def test_a_saved_state_continues_exactly(name, settings):
    env, other = (make_batched(name, 2, seed=seed, **settings) for seed in (1, 2))
    env.reset()
    env.step(env.sample_action())
    other.load_state_dict({key: value.clone() for key, value in env.state_dict().items()})
    assert_same(other.current_action_mask(), env.current_action_mask())
    for step in range(6):
        action = env.sample_action()
        assert_same(fields(other.step(action)), fields(env.step(action)))
        if step == 3:
            mask = torch.tensor([True, False])
            assert_same(fields(other.reset(mask)), fields(env.reset(mask)))


@every_env
def test_it_can_be_drawn(name, settings):
    env = make_batched(name, 2, **settings)
    env.reset()
    first = env.render(1)
    for _ in range(3):
        env.step(env.sample_action())
    later = env.render(1)
    assert (first.dtype, first.shape[2:], first.shape) == (np.uint8, (3,), later.shape)
    assert (first != later).any()


@every_env
def test_an_action_for_one_environment_is_not_broadcast(name, settings):
    env = make_batched(name, 2, **settings)
    env.reset()
    with pytest.raises(UserError, match="shape"):
        env.step(env.sample_action()[0])


def test_sampled_actions_are_uniform_over_those_available():
    env = make_batched("stag_hunt", 6000)
    env.reset()
    env.tensors.action_mask[:] = torch.tensor([False, True, False, True, False, True])
    first, second = env.sample_action(), env.sample_action()
    shares = first.flatten().bincount() / first.numel()
    assert shares.tolist() == pytest.approx([0, 1 / 3, 0, 1 / 3, 0, 1 / 3], abs=0.01)
    assert (first == second).float().mean() == pytest.approx(1 / 3, abs=0.01)
