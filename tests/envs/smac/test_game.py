import sys
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
import torch

from marl_zoo.envs.catalog import make_batched
from marl_zoo.envs.errors import UserError
from marl_zoo.envs.smac.battle import map_names
from marl_zoo.envs.smac.game_process import GameProcess

UNIT = 20 / (3 * 30 + 200)  # the stand-in's reward for one point of damage on 3m


@pytest.fixture
def forget_smac():
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "smac"]:
        del sys.modules[name]


@pytest.fixture
def folder(tmp_path, monkeypatch, forget_smac):
    """The stand-in's game folder."""
    monkeypatch.syspath_prepend(Path(__file__).parent / "stand_in")
    monkeypatch.setenv("SC2PATH", str(tmp_path))
    return tmp_path


@pytest.fixture
def process(folder):
    with closing(GameProcess("3m", {})) as process:
        yield process


def launches(folder):
    """The process id and seed of every game launched."""
    return [
        tuple(map(int, line.split())) for line in (folder / "launches").read_text().splitlines()
    ]


def running(folder):
    return sum(psutil.pid_exists(pid) for pid, _ in launches(folder))


def test_games_in_workers_from_launch_to_close(folder):
    attack, stop = [6, 7, 8], [1, 1, 1]
    with closing(make_batched("smac_3m", 2, continuing_episode=True, difficulty=7)) as env:
        assert not (folder / "launches").exists()
        first = env.reset()
        assert first.obs.shape == (2, 3, 30) and first.alive.all() and not first.done.any()
        assert len({seed for _, seed in launches(folder)}) == running(folder) == 2

        steps = [env.step(torch.tensor([attack, stop])) for _ in range(7)]
        assert [bool(now.terminated[0]) for now in steps] == [False] + [True] * 6
        assert [bool(now.truncated[1]) for now in steps] == [False] * 5 + [True] * 2
        assert not steps[-1].terminated[1] and not steps[-1].discarded.any()
        assert sum(now.reward for now in steps)[:, 0].tolist() == pytest.approx([20, 0])
        assert steps[-1].obs[:, 0, 0].tolist() == [2, 6]
        metrics = env.episode_metrics()
        assert metrics["win_rate"].tolist() == [1, 0] and metrics["dead_enemies"].tolist() == [3, 0]

        assert env.reset(torch.tensor([True, False])).done.tolist() == [False, True]
        assert len(launches(folder)) == 2
        (folder / "crash_step").touch()
        crashed = env.step(env.sample_action())
        assert crashed.discarded.tolist() == [True, False]
        assert crashed.truncated[0] and not crashed.terminated[0]
        assert not env.reset().discarded.any()
    assert running(folder) == 0


def test_the_time_limit_terminates_by_default(folder):
    with closing(make_batched("smac_3m", 1)) as env:
        env.reset()
        *_, last = (env.step(torch.ones(1, 3, dtype=torch.long)) for _ in range(6))
    assert last.terminated.item() and not last.truncated.item()


def test_resets_before_the_first_episode_ends_leak_no_game_and_shrink_no_reward(process, folder):
    for _ in range(3):
        process.reset(0)
        assert process.step([6, 1, 1]).reward == pytest.approx(10 * UNIT)
        assert running(folder) == 1


@pytest.mark.parametrize("during", ["step", "reset"])
@pytest.mark.parametrize("episodes_before", [0, 1])
def test_play_goes_on_unchanged_after_a_crash(process, folder, during, episodes_before):
    for _ in range(episodes_before):
        process.reset(0)
        assert [process.step([6, 7, 8]).over for _ in range(2)] == [False, True]
    (folder / f"crash_{during}").touch()
    if during == "step":
        process.reset(0)
        assert process.step([1, 1, 1]).crashed
    assert process.reset(1).state.tolist() == [20, 20, 20]
    assert process.step([6, 1, 1]).reward == pytest.approx(10 * UNIT)
    assert running(folder) == 1


def test_a_game_that_always_crashes_is_an_error(process, folder):
    (folder / "keep_crashing").touch()
    with pytest.raises(UserError, match="crashed in 5 episodes in a row"):
        process.reset(0)
    assert running(folder) == 0


def test_regrowth_pays_only_the_reported_reward(process):
    process.reset(0)
    reports = [process.step(actions) for actions in ([6, 1, 1], [1, 1, 1], [6, 1, 1])]
    assert [each.reward / UNIT for each in reports] == pytest.approx([10, 5, 10])
    assert [each.shaped_reward / UNIT for each in reports] == pytest.approx([10, 0, 5])


def test_unavailable_actions_count_as_stop(process):
    process.reset(0)
    assert process.step([0, 5, 99]).state.tolist() == [20, 20, 20]


def test_the_packages_heuristic_leaves_our_actions_alone(folder):
    with closing(GameProcess("3m", {"heuristic_ai": True})) as process:
        process.reset(0)
        actions = [1, 1, 1]
        assert process.step(actions).dead_enemies == 1 and actions == [1, 1, 1]


def test_the_time_step_feature_is_counted(folder):
    with closing(GameProcess("3m", {"obs_timestep_number": True})) as process:
        spec = make_batched("smac_3m", 1, obs_timestep_number=True).spec
        assert process.reset(0).obs.shape[1] == spec.obs_size == 32


def test_5s10z_is_registered_once(folder):
    assert make_batched("smac_5s10z", 1).spec.horizon == 200
    with closing(GameProcess("5s10z", {})) as process:
        assert process.reset(0).action_mask.shape == (15, 21)


def test_entities_come_from_the_package(folder):
    assert make_batched("smac_3m", 1).spec.entities == make_batched("smac_sim_3m", 1).spec.entities
    assert make_batched("smac_MMM", 1).spec.entities[0].first_action is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"heuristic_ia": True}, "Did you mean heuristic_ai"), ({"difficulty": 0}, "difficulty")],
)
def test_bad_settings_are_refused(folder, settings, message):
    with pytest.raises(UserError, match=message):
        make_batched("smac_3m", 1, **settings)


def test_a_missing_game_is_explained(process, folder, monkeypatch):
    monkeypatch.setenv("SC2PATH", str(folder / "nowhere"))
    with pytest.raises(UserError, match=r"(?s)did not start.*SC2PATH.*smac_sim_3m"):
        process.reset(0)


def test_a_missing_package_is_explained():
    if find_spec("smac"):
        pytest.skip("a package named smac is installed")
    with pytest.raises(UserError, match=r"(?s)not installed.*oxwhirl/smac.git.*smac_sim_3s5z"):
        make_batched("smac_3s5z", 1)


@pytest.mark.parametrize(
    ("module", "source", "message"),
    [
        ("facade", "", "SMAC3.*pip uninstall smac"),
        ("env", "raise TypeError('Descriptors cannot be created')", "Descriptors.*protobuf<3.21"),
    ],
)
def test_an_unusable_package_is_explained(
    tmp_path, monkeypatch, forget_smac, module, source, message
):
    (tmp_path / "smac").mkdir()
    (tmp_path / "smac" / "__init__.py").touch()
    (tmp_path / "smac" / f"{module}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match=message):
        make_batched("smac_3m", 1)


@pytest.mark.starcraft
@pytest.mark.parametrize("map_name", map_names())
def test_the_real_package_has_the_simulators_layout(map_name):
    real, simulated = (
        make_batched(prefix + map_name, 1).spec.model_dump(exclude={"name", "note", "version"})
        for prefix in ("smac_", "smac_sim_")
    )
    assert real == simulated


@pytest.mark.starcraft
def test_the_real_game_plays_whole_episodes():
    with closing(make_batched("smac_3m", 2)) as env:
        for _ in range(2):
            now, total = env.reset(), 0
            assert now.alive.all() and now.obs.shape == (2, 3, 30)
            for _ in range(env.spec.horizon):
                now = env.step(env.sample_action())
                total = total + now.reward
            assert now.done.all() and (total >= 0).all() and (total <= 20.001).all()
