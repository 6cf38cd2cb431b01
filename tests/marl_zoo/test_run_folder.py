"""A run folder stands alone, and one from a stranger can do no harm."""

import json
import shutil

import networkx as nx
import pytest
import safetensors.torch
import torch

import marl_zoo
from marl_zoo import Evaluator, Trainer, UserError, evaluate, train
from marl_zoo.envs.settings import dump_yaml, read_yaml
from marl_zoo.storage import read_tensors, write_tensors
from tests.tiny import small_trainer

LINKS = [("a", "b"), ("b", "c"), ("a", "c")]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("finished")
    rows = "".join(f"{1 + row % 7},{1 + row % 5}\n" for row in range(200))
    (home / "traffic.csv").write_text(f"a>c,b>c\n{rows}")
    graph = nx.Graph()
    graph.add_edges_from(LINKS, capacity=10)
    env_kwargs = {"topology": graph, "traffic": home / "traffic.csv"}
    small_trainer(env="packet_routing", env_kwargs=env_kwargs, out=home / "run").learn()
    (home / "traffic.csv").unlink()
    return home / "run"


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved")


def edit_config(run, **changes):
    (run / "config.yaml").write_text(dump_yaml(read_yaml(run / "config.yaml") | changes))


def edit_policy(run, change):
    weights, header = read_tensors(run / "policy.safetensors")
    change(header)
    write_tensors(run / "policy.safetensors", weights, header)


def test_a_moved_folder_needs_none_of_the_original_inputs(run, capsys):
    assert evaluate.main(["--run", str(run), "--device", "cpu", "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    assert json.loads((run / "summary.json").read_text())["test"].items() <= scores.items()
    assert Trainer.resume(run).learn(40).summary["steps"] == 840


def test_a_runs_config_repeats_the_run(run, tmp_path):
    again = tmp_path / "again"
    assert train.main(["--config", str(run / "config.yaml"), "--out", str(again)]) == 0
    first, second = (marl_zoo.load(folder).state_dict() for folder in (run, again))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_splits_cover_each_test_row_once(run, tmp_path):
    import pandas as pd

    rows = "".join(f"{1 + row % 3},2\n" for row in range(37))
    (tmp_path / "later.csv").write_text(f"a>c,b>c\n{rows}")
    arguments = ["--run", str(run), "--env-kwargs", f"test_traffic={tmp_path / 'later.csv'}"]
    assert evaluate.main([*arguments, "--splits", "splits.csv"]) == 0
    totals = pd.read_csv("splits.csv").groupby(["episode", "step", "source", "target"]).share.sum()
    assert totals.tolist() == pytest.approx([1] * 37 * 2, abs=1e-5)


def test_an_environment_named_by_the_folder_is_not_imported(run, tmp_path, capsys):
    (run / "trap.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')\nmake = None")
    edit_config(run, env=f"{run / 'trap.py'}:make")
    assert evaluate.main(["--run", str(run)]) == 2
    assert train.main(["--resume", str(run)]) == 2
    assert train.main(["--config", str(run / "config.yaml")]) == 2
    assert capsys.readouterr().err.count("pass it yourself with --env") == 3
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("path", ["../traffic.csv", "{outside}"])
def test_a_path_outside_the_folder_is_refused(run, tmp_path, path):
    outside = shutil.copy(run / "inputs/traffic/traffic.csv", tmp_path)
    env_kwargs = read_yaml(run / "config.yaml")["env_kwargs"]
    edit_config(run, env_kwargs=env_kwargs | {"traffic": path.format(outside=outside)})
    with pytest.raises(UserError, match="outside the folder"):
        Trainer.resume(run)


def test_a_link_out_of_the_folder_is_refused(run, tmp_path):
    (run / "checkpoint").rename(tmp_path / "elsewhere")
    (run / "checkpoint").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(UserError, match="outside the folder"):
        Trainer.resume(run)


def test_yaml_tags_are_not_run(run, tmp_path):
    trap = f"agent: !!python/object/apply:os.mkdir [{tmp_path / 'sprung'}]"
    (run / "config.yaml").write_text(trap)
    with pytest.raises(UserError, match="line 1: not valid YAML"):
        marl_zoo.load(run)
    assert not (tmp_path / "sprung").exists()


def test_an_agent_named_by_the_file_is_only_looked_up(run):
    edit_policy(run, lambda header: header.update(agent="os:getcwd"))
    with pytest.raises(UserError, match="not registered"):
        marl_zoo.load(run)


@pytest.mark.parametrize("kept", [0, 5, 200, -1])
def test_a_truncated_policy_is_refused(run, kept):
    file = run / "policy.safetensors"
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(UserError, match="truncated or damaged"):
        marl_zoo.load(run)


def test_other_programs_files_are_refused(tmp_path):
    safetensors.torch.save_file({"weight": torch.ones(1)}, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="not written by marl_zoo"):
        marl_zoo.load(tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="not a run folder"):
        marl_zoo.load(tmp_path)


def test_a_newer_format_is_refused(run):
    edit_policy(run, lambda header: header.update(format=2, novelty=True))
    with pytest.raises(UserError, match=r"policy.safetensors has format 2.*Upgrade"):
        marl_zoo.load(run)
    edit_config(run, format=2, novelty=True)
    with pytest.raises(UserError, match=r"config.yaml has format 2.*Upgrade"):
        Trainer.resume(run)


def test_a_policy_for_other_spaces_is_refused(run):
    with pytest.raises(UserError, match=r"for other spaces.*packet_routing_large has n_agents=7"):
        Evaluator("packet_routing_large", episodes=1).score(marl_zoo.load(run))


def test_a_policy_from_another_version_of_its_environment_plays_and_says_so(run, caplog):
    edit_policy(run, lambda header: header["spec"].update(version=77))
    assert evaluate.main(["--run", str(run)]) == 0
    assert "trained on version 77 of packet_routing" in caplog.text


def test_a_run_without_its_checkpoint_is_not_silently_restarted(run):
    shutil.rmtree(run / "checkpoint")
    with pytest.raises(UserError, match="--init-from"):
        Trainer.resume(run)


def test_resuming_on_another_version_of_the_environment_says_so(run, caplog):
    edit_policy(run, lambda header: header["spec"].update(version=77))
    Trainer.resume(run).close()
    assert "trained on version 77" in caplog.text


def test_a_config_cut_at_any_line_is_refused(run):
    lines = (run / "config.yaml").read_text().splitlines(keepends=True)
    for kept in range(next(n for n, line in enumerate(lines) if line.startswith("command")) + 1):
        (run / "config.yaml").write_text("".join(lines[:kept]))
        with pytest.raises(UserError):
            marl_zoo.load(run)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, "--agent maddpg", "leave out --agent"),
        ({}, "--preset paper", "leave out --preset"),
        ({"init_from": "/elsewhere"}, "", "Pass it with --init-from"),
        ({"extra_steps": 40}, "", "extended by 40 steps"),
        ({"format": 2}, "", "has format 2"),
    ],
)
def test_a_runs_config_is_never_half_repeated(run, changes, options, message, capsys):
    edit_config(run, **changes)
    assert train.main(["--config", str(run / "config.yaml"), *options.split()]) == 2
    assert message in capsys.readouterr().err


WORLD = """
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv


class World(ParallelEnv):
    possible_agents = ["solo"]

    def __init__(self, pay=None, cap=0):
        self.pay = min((pay or {}).get(0, 1), cap)

    def observation_space(self, agent):
        return Discrete(2)

    action_space = observation_space

    def reset(self, seed=None, options=None):
        self.agents = ["solo"]
        return {"solo": 0}, {"solo": {}}

    def step(self, actions):
        self.agents = []
        return {"solo": 0}, {"solo": self.pay}, {"solo": True}, {"solo": False}, {"solo": {}}
"""


def test_an_external_environment_keeps_its_settings_however_it_is_spelt(tmp_path, capsys):
    (tmp_path / "world.py").write_text(WORLD)
    shutil.copy(tmp_path / "world.py", ".")
    env_kwargs = {"pay": {0: 7}, "cap": float("inf")}
    small_trainer("ippo", "world.py:World", env_kwargs=env_kwargs, out="run").learn(64)
    moved = f"{tmp_path / 'world.py'}:World"
    assert evaluate.main(["--run", "run", "--env", moved, "--episodes", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["return"] == 7
    assert Trainer.resume("run", env=moved).learn(64).summary["test"]["return"] == 7


def test_a_reward_that_is_no_number_is_never_averaged_away(tmp_path):
    (tmp_path / "world.py").write_text(WORLD)
    evaluator = Evaluator(f"{tmp_path / 'world.py'}:World", {"pay": {0: float("nan")}}, episodes=2)
    with pytest.raises(UserError, match="NaN or infinite"):
        evaluator.score("random")
