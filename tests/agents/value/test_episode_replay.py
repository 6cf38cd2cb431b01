from collections import Counter

import pytest
import torch

from marl_zoo.agents.catalog import find_agent
from marl_zoo.agents.replay import Decision
from marl_zoo.agents.value.config import ValueConfig
from marl_zoo.agents.value.replay import EpisodeReplay
from marl_zoo.envs.catalog import make_batched
from marl_zoo.envs.errors import UserError
from tests.agents.synthetic import make_spec, transitions

SPEC = make_spec()
CPU = torch.device("cpu")


def filling(replay, steps, crashes=False):
    """After each step, yield the finished episodes so far, each as its first state features."""
    finished, running = [], [[] for _ in range(replay.num_envs)]
    decision = Decision(torch.zeros(replay.num_envs, 3, dtype=torch.long), torch.empty(0))
    for now, after in transitions(SPEC, replay.num_envs, steps):
        if crashes:
            after = after._replace(discarded=after.truncated)
        replay.add(now, decision, after)
        for env, states in enumerate(running):
            states.append(float(now.state[env, 0]))
            if after.done[env]:
                if not (crashes and after.truncated[env]):
                    finished.append((*states, float(after.state[env, 0])))
                states.clear()
        yield finished


def episodes_in(batch):
    found, states = [], []
    for state, valid in zip(batch.state[:, 0].tolist(), batch.valid.tolist(), strict=True):
        if valid:
            states.append(state)
        elif states:
            found.append((*states, state))
            states = []
    return found


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("crashes", [True, False])
@pytest.mark.parametrize(("size", "count"), [(1, 50), (70, 50), (None, 6)])
def test_batches_hold_distinct_whole_recent_episodes(size, count, crashes, packed):
    config = ValueConfig(num_envs=3, batch_size=6, buffer_size=size, buffer_episodes=count)
    replay, generator = EpisodeReplay(SPEC, config, CPU), torch.Generator().manual_seed(0)
    replay.packed = packed
    for finished in filling(replay, 100, crashes):
        drawn = episodes_in(replay.sample(generator))
        assert len(set(drawn)) == len(drawn)
        assert set(drawn) <= set(finished[-count:])
        assert crashes or bool(drawn) == bool(finished)


def test_episodes_are_drawn_uniformly_whatever_their_length():
    replay = EpisodeReplay(SPEC, ValueConfig(batch_size=3, buffer_episodes=10), CPU)
    *_, finished = filling(replay, 150)
    generator = torch.Generator().manual_seed(0)
    counts = Counter(each for _ in range(500) for each in episodes_in(replay.sample(generator)))
    assert set(counts) == set(finished[-10:])
    assert all(110 < count < 190 for count in counts.values())


def test_the_paper_makes_one_update_per_episode_once_a_batch_is_stored():
    config = find_agent("qmix").configure("synthetic", "paper")
    replay, updates = EpisodeReplay(SPEC, config, CPU), 0
    for finished in filling(replay, 200):
        updates += len(list(replay.due(torch.Generator())))
        assert updates == max(len(finished) - 31, 0)
    assert updates


@pytest.mark.parametrize("num_envs", [1, 4, 20])
def test_more_environments_do_not_mean_fewer_updates(num_envs):
    config = ValueConfig(num_envs=num_envs, batch_size=2, update_unit="steps", update_interval=10)
    replay = EpisodeReplay(SPEC, config, CPU)
    due = [len(list(replay.due(torch.Generator()))) for _ in filling(replay, 400 // num_envs)]
    assert sum(due[len(due) // 2 :]) == 20


def test_the_default_replay_stays_under_two_gigabytes():
    spec = make_batched("smac_sim_3s5z", 1).spec
    replay = EpisodeReplay(spec, find_agent("qmix").configure(spec.name, "paper"), CPU)
    assert 1.5e9 < sum(rows.nbytes for rows in replay.rows.values()) < 2e9


def test_a_batch_larger_than_the_replay_is_refused():
    with pytest.raises(UserError, match="raise buffer_episodes"):
        ValueConfig.parse({"batch_size": 64, "buffer_episodes": 32})
