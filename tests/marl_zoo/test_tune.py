import csv
import shlex
import sys
from pathlib import Path

import optuna
import pytest

from marl_zoo import Evaluator, train, tune
from marl_zoo.agents.catalog import find_agent
from marl_zoo.comparison.jobs import Planner
from marl_zoo.comparison.plan import Plan
from marl_zoo.comparison.work import Setup
from marl_zoo.envs.settings import read_yaml
from marl_zoo.tuning.space import default_space, parse_space
from marl_zoo.tuning.trial import Slot, merit, open_study, run_trial
from tests.marl_zoo.comparison.support import LINKS
from tests.tiny import BUILT_IN_AGENTS, small_hyperparams

STUDY = shlex.split(
    "--agent maddpg --env packet_routing --env-kwargs topology=links.csv --space space.yaml "
    "--out 'my study?' --device cpu --jobs 1 -n 240 "
    "--hyperparams num_envs=4 learning_starts=40 batch_size=8 eval_interval=80 eval_episodes=2"
)


@pytest.fixture(autouse=True)
def inputs(scratch_working_directory):
    Path("links.csv").write_text(LINKS.format(last=5))
    space = "actor_lr: {low: 1e-3, high: 1e-1, log: true}\nactor_layers: [[8], [4, 4]]"
    Path("space.yaml").write_text(space)


def trials():
    return list(csv.DictReader(Path("my study?/trials.csv").read_text().splitlines()))


def test_a_study_resumes_and_its_best_settings_train(capsys):
    assert tune.main([*STUDY, "--trials", "2"]) == 0
    first = trials()
    killed = open_study(Path("my study?")).ask()
    assert tune.main([*STUDY, "--trials", "3"]) == 0
    assert "Trials to do: 1. Already finished: 2." in capsys.readouterr().err
    assert trials()[:2] == first
    assert open_study(Path("my study?")).trials[killed.number].state.name == "FAIL"
    assert len({row["actor_lr"] for row in trials()}) == 3

    assert tune.main([*STUDY, "tau=0.5"]) == 2
    assert "a study with other settings" in capsys.readouterr().err

    Path("links.csv").unlink()
    line = ["--config", "my study?/best.yaml", "--seed", "1000", "--out", "run", "--no-baselines"]
    assert train.main([*line, "--device", "cpu", "--hyperparams", "test_episodes=2"]) == 0
    best = min(trials(), key=lambda row: float(row["outcome"].split()[1]))
    assert read_yaml(Path("run/config.yaml"))["hyperparams"]["actor_lr"] == float(best["actor_lr"])
    *_, last = csv.DictReader(Path("run/metrics.csv").read_text().splitlines())
    assert float(last["mlu_ratio"]) == -float(best["objective"])


def one_trial():
    hyperparams = small_hyperparams("maddpg", n_timesteps=240, eval_interval=40)
    plan = {"agents": ["maddpg"], "envs": ["packet_routing_small"], "hyperparams": hyperparams}
    runs = Planner(Plan.parse(plan | {"seeds": 2})).jobs
    run_trial(Slot(0, runs, {}), Setup(Path(), device="cpu"), [])
    return open_study(Path()).trials[-1]


def test_a_trial_never_plays_a_test_episode(monkeypatch):
    splits, score = [], Evaluator.score
    monkeypatch.setattr(
        Evaluator,
        "score",
        lambda self, player: splits.append(self.env.split) or score(self, player),
    )
    assert one_trial().state.name == "COMPLETE"
    assert splits == ["validation"] * 12


def test_a_trial_that_lags_is_pruned_after_a_third_of_its_run():
    perfect = dict.fromkeys(range(1, 7), -1.0)
    trial = optuna.trial.create_trial(value=-1.0, intermediate_values=perfect)
    open_study(Path()).add_trials([trial] * 5)
    lagging = one_trial()
    assert (lagging.state.name, lagging.last_step) == ("PRUNED", 2)


def test_merit_follows_the_headline_score():
    assert merit([{"mlu_ratio": 1.1, "return": 0}]) > merit([{"mlu_ratio": 1.2, "return": 9}])
    assert merit([{"win_rate": 0.5, "return": 1}]) > merit([{"win_rate": 0.4, "return": 20}])
    assert merit([{"win_rate": 0.0, "return": 9}]) > merit([{"win_rate": 0.0, "return": 8}])


@pytest.mark.parametrize("agent", BUILT_IN_AGENTS)
def test_every_agent_has_a_valid_default_space(agent):
    config = find_agent(agent).configure("cooperative_navigation")
    first, *rest = parse_space(default_space(config, []), config)
    assert rest
    assert list(default_space(config, [first])) == rest


def test_whole_bounds_of_a_real_hyperparameter_still_give_real_values():
    config = find_agent("maddpg").configure("packet_routing_small")
    space = parse_space({"gamma": {"low": 0, "high": 1}, "heads": {"low": 2, "high": 8}}, config)
    assert [type(each).__name__ for each in space.values()] == [
        "FloatDistribution",
        "IntDistribution",
    ]


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ("actor_rl: [1]", "Did you mean actor_lr"),
        ("tau: {low: 0.1, high: 2}", "tau=2"),
        ("tau: {low: 0.5, high: 0.1}", "Bad range for tau"),
        ("tau: {low: 0.1, hihg: 0.5}", "Did you mean high"),
        ("tau: 0.1", "a list of choices"),
        ("n_timesteps: [1, 2]", "cannot be searched"),
        ("batch_size: [4, 8]", "both searched and fixed"),
    ],
)
def test_a_bad_space_is_refused_at_once(space, message, capsys):
    Path("space.yaml").write_text(space)
    assert tune.main(STUDY) == 2
    assert message in capsys.readouterr().err
    assert not Path("my study?").exists()


def test_a_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert tune.main(STUDY) == 2
    assert 'pip install ".[tune]"' in capsys.readouterr().err
