"""Which transitions are drawn, what they hold, and when updates fall due."""

import pytest
import torch

from marl_zoo.agents.maddpg.config import MaddpgConfig
from marl_zoo.agents.maddpg.replay import TransitionReplay
from marl_zoo.agents.replay import Decision
from marl_zoo.envs.base import TimeStep
from marl_zoo.envs.errors import UserError
from tests.agents.synthetic import make_spec

SPEC = make_spec(agents=("a",), obs_sizes=(2,), action_sizes=(1,), entities=())


def play(lengths, steps, *, terminal=False, **settings):
    """Yields the replay after each step. An observation is (environment, time), a reward 1."""
    settings = {"num_envs": len(lengths), "batch_size": 1, "buffer_size": 1000} | settings
    replay = TransitionReplay(SPEC, MaddpgConfig(**settings), torch.device("cpu"))
    count, lengths = len(lengths), torch.tensor(lengths)

    def step(time, done):
        obs = torch.stack([torch.arange(count), torch.full((count,), time)], -1).float()
        ones = torch.ones(count, 1)
        return TimeStep(
            obs[:, None], torch.zeros(count, 7), ones[..., None].bool(), ones.bool(), ones,
            terminated=done & terminal, truncated=done & (not terminal),
        )  # fmt: skip

    for time in range(steps):
        done = (time + 1) % lengths == 0
        decision = Decision(torch.zeros(count, 1, dtype=torch.long), None)
        replay.add(step(time, torch.zeros_like(done)), decision, step(time + 1, done))
        yield replay


def draw(replay, count):
    return replay.read(replay.draw(count, torch.Generator().manual_seed(0)))


@pytest.mark.parametrize("lengths", [[1, 1], [1, 3, 50]])
def test_every_transition_is_equally_likely(lengths):
    *_, replay = play(lengths, 10)
    batch = draw(replay, 60_000)
    seen, counts = batch.now.obs[:, 0].unique(dim=0, return_counts=True)
    assert seen.tolist() == [[env, time] for env in range(len(lengths)) for time in range(10)]
    expected = 60_000 / len(seen)
    assert (counts - expected).abs().max() < 4.5 * expected**0.5


@pytest.mark.parametrize("terminal", [True, False])
@pytest.mark.parametrize("n_step", [1, 3])
def test_returns_stop_at_episode_ends_and_at_the_newest_row(n_step, terminal):
    lengths = [1, 4, 50]
    replays = play(lengths, 30, terminal=terminal, n_step=n_step, gamma=0.5, buffer_size=21)
    for played, replay in enumerate(replays, start=1):
        batch = draw(replay, 100)
        env, time = batch.now.obs[:, 0].long().T
        length = torch.tensor(lengths)[env]
        span = torch.minimum(length - time % length, played - time).clamp(max=n_step)
        assert torch.equal(batch.after.obs[:, 0].long(), torch.stack([env, time + span], -1))
        assert torch.equal(batch.reward[:, 0], 2 - 2 * 0.5**span)
        over = ((time + span) % length == 0) & terminal
        assert torch.equal(batch.discount, 0.5**span * ~over)


@pytest.mark.parametrize("num_envs", [1, 4, 20])
def test_updates_are_set_per_environment_step(num_envs):
    replays = play([5] * num_envs, 200 // num_envs, learning_starts=50, updates_per_step=0.3)
    assert sum(len(list(replay.due(torch.Generator()))) for replay in replays) == 45


def test_a_buffer_smaller_than_a_batch_is_refused():
    with pytest.raises(UserError, match="Raise buffer_size or lower batch_size"):
        MaddpgConfig.parse({"buffer_size": 100})
