"""The simulator against recordings of the real game, and against published win rates."""

import pytest
import torch

from benchmarks import smac_fidelity as fidelity
from marl_zoo.envs.catalog import make_batched
from marl_zoo.envs.kernels import Kernel
from marl_zoo.envs.smac import columns as c
from marl_zoo.envs.smac.kernel import report


@pytest.fixture(scope="module")
def recordings(real_data):
    return fidelity.read_recordings(real_data("smac_3m/episodes.npz"))


def test_recorded_states_give_the_recorded_time_steps(recordings):
    length = recordings["length"]
    env = make_batched("smac_sim_3m", len(length))
    env.reset()
    observe = Kernel(report, env.tensors, len(length))
    for step in range(int(length.max()) + 1):
        fidelity.impose(env, recordings["state"][:, step], step)
        observe()
        now, played = env.time_step(), step <= length
        for name in ("obs", "state", "action_mask"):
            error = getattr(now, name).float() - recordings[name][:, step].float()
            assert error[played].abs().max() < 1e-5, (name, step)
        assert torch.equal(now.terminated[played], (step == length)[played])
        if step > 0:
            assert (now.reward[:, 0] - recordings["reward"][:, step - 1])[played].abs().max() < 1e-5


def test_battles_start_where_most_recorded_ones_do(recordings):
    _, real = fidelity.decode(recordings["state"][:, 0])
    _, ours = fidelity.decode(make_batched("smac_sim_3m", 1).reset().state)
    assert (torch.cdist(real, ours).amin(-1).amax(-1) < 0.02).double().mean() > 0.95


def test_one_step_is_close_to_the_recorded_one(recordings):
    errors = fidelity.one_step_errors(recordings)
    assert errors["ally position, mean error"] < 0.02
    assert errors["enemy position, mean error"] < 0.06
    assert errors["enemy health, share exact"] > 0.98
    for side in ("ally", "enemy"):
        assert errors[f"{side} damage, simulated / real"] == pytest.approx(1, abs=0.03)


@pytest.mark.slow
def test_a_cloned_policy_does_as_well_as_in_the_game(recordings):
    scores = fidelity.play_clone(fidelity.train_clone(recordings, seed=0), 1200, seed=0)
    assert scores["win rate"] == pytest.approx(0.532, abs=0.15)
    assert scores["length"] == pytest.approx(25.4, abs=2)


@pytest.mark.parametrize(
    "map_name", ["2s3z", "3s5z", "10m_vs_11m", "5m_vs_6m", "3s_vs_5z", "6h_vs_8z", "corridor"]
)
def test_the_heuristic_wins_about_as_often_as_in_the_game(map_name):
    published = fidelity.PUBLISHED_WIN_PERCENT[map_name] / 100
    win_rate = fidelity.heuristic_win_rate(map_name, 1000 if published else 100)
    assert win_rate == pytest.approx(published, abs=0.2)


def test_stalkers_beat_zealots_by_kiting():
    env = make_batched("smac_sim_3s_vs_5z", 40)
    now, units = env.reset(), env.tensors.units
    compass = torch.tensor([[0, 1], [0, -1], [1, 0], [-1, 0]]).double()
    while not now.done.all():
        # Shoot the weakest when ready and safe; otherwise flee along a circle round the centre.
        stalkers, zealots = units[:, :3, :2] - 16, units[:, 3:, :2] - 16
        zealots = zealots + 99 * (units[:, 3:, c.HEALTH, None] == 0)
        closest = torch.cdist(stalkers, zealots).amin(-1)
        ahead = stalkers[:, :, None] + 1.5 * compass
        safety = torch.cdist(ahead, zealots[:, None]).amin(-1).clamp(max=5.5)
        tangent = torch.nn.functional.normalize(stalkers.flip(-1) * torch.tensor([-1, 1]), dim=-1)
        score = safety - 0.6 * (ahead.norm(dim=-1) - 9).abs() + 0.8 * tangent @ compass.T
        flee = 2 + score.masked_fill(~now.action_mask[..., 2:6], -99).argmax(-1)
        in_range = now.action_mask[..., 6:]
        weakest = 6 + torch.where(in_range, units[:, None, 3:, c.WORTH], 999).argmin(-1)
        ready = now.state[:, 1:15:5] <= 4 / 35
        shoot = in_range.any(-1) & ready & (closest > 2.3)
        now = env.step(torch.where(shoot, weakest, torch.where(closest > 6, 1, flee)))
    assert env.episode_metrics()["win_rate"].mean() > 0.8
