import json
from pathlib import Path

import pytest
import torch

from marl_zoo import evaluate, train
from marl_zoo import list as listing
from marl_zoo.command_line import count, key_value
from marl_zoo.envs.catalog import baselines_for
from marl_zoo.envs.settings import read_yaml
from tests.tiny import small_arguments

MAIN_JOB = "--agent att_maddpg --env packet_routing_small"
OWN_NETWORK = "--agent att_maddpg --env packet_routing --env-kwargs"


def test_train_ends_with_every_baseline_and_the_run_folder(capsys):
    assert train.main([*small_arguments(), "--out", "[bold]run"]) == 0
    printed = capsys.readouterr().out
    rows = [line.split() for line in printed.splitlines() if "±" in line][1:]
    assert {row[0] for row in rows} == {"att_maddpg", *baselines_for("packet_routing_small")}
    assert rows[0][:3] == ["optimal_lp", "centralised", rows[0][2]]
    assert printed.endswith("Run folder: [bold]run\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--agent att_madpg --env packet_routing_small", "Did you mean att_maddpg"),
        ("--agent maddpg --env packet_routing_smal", "Did you mean packet_routing_small"),
        ("--agent wcmp --env packet_routing_small", "rule baseline"),
        ("--agent qmix --env packet_routing_small", "These agents can: att_maddpg"),
        ("--env packet_routing_small", "--agent is required"),
        (f"{MAIN_JOB} --hyperparams gama=0.5", "Did you mean gamma"),
        (f"{MAIN_JOB} --hyperparams gamma=1.5", "gamma=1.5: Input should be less than or equal"),
        (f"{MAIN_JOB} --hyperparams gamma=nan", "gamma='nan'"),
        (f"{MAIN_JOB} --hyperparams num_envs=true", "num_envs=True"),
        (f"{MAIN_JOB} --hyperparams gamma", "expected key=value"),
        (f"{MAIN_JOB} --env-kwargs bufer=1", "Did you mean buffer"),
        (f"{MAIN_JOB} --env-kwargs seed=1", "Unknown environment setting 'seed'"),
        (f"{MAIN_JOB} --preset papr", "Did you mean paper"),
        (f"{MAIN_JOB} --device gpu", "Unknown device"),
        (f"{MAIN_JOB} --seed -1", "seed=-1"),
        (f"{MAIN_JOB} --sede 1", "Did you mean --seed"),
        (f"{MAIN_JOB} -n 0", "whole number above 0"),
        (f"{MAIN_JOB} --config absent.yaml", "Cannot read absent.yaml"),
        (f"{OWN_NETWORK} topology=negative.csv", "negative.csv, line 3"),
        (f"{OWN_NETWORK} topology=apart.csv traffic=traffic.csv", "d is unreachable from a"),
        ("--resume nowhere", "not a run folder"),
        ("--resume nowhere --seed 0", "leave out --seed"),
        pytest.param(
            f"{MAIN_JOB} --device cuda",
            "Use --device cpu",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="needs no CUDA"),
        ),
    ],
)
def test_bad_input_ends_before_training_in_a_line_or_two(arguments, message, capsys):
    Path("negative.csv").write_text("source,target,capacity\na,b,1\nb,c,-1\n")
    Path("apart.csv").write_text("source,target,capacity\na,b,1\nb,a,1\nc,d,1\nd,c,1\n")
    Path("traffic.csv").write_text("a>d\n" + "1\n" * 100)
    assert train.main(arguments.split()) == 2
    said = capsys.readouterr().err
    assert message in said
    assert len(said.splitlines()) <= 2
    assert not Path("runs").exists()


@pytest.mark.parametrize("name", ["config.yaml", "notes.txt"])
def test_an_existing_folder_is_never_overwritten(name, tmp_path, capsys):
    (tmp_path / name).write_text("precious")
    assert train.main([*small_arguments(), "--out", str(tmp_path)]) == 2
    assert "another --out" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize("text", ["2000000", "2_000_000", "2e6", "2E+6"])
def test_counts_mean_what_they_say(text):
    assert count(text) == key_value(f"n={text}")[1] == 2_000_000


@pytest.mark.parametrize(
    ("text", "pair"),
    [
        ("lr:5e-4", ("lr", 0.0005)),
        ("lr=.5", ("lr", 0.5)),
        ("flag=False", ("flag", False)),
        ("payoff=[[8,-12],[-12,0]]", ("payoff", [[8, -12], [-12, 0]])),
        (r"traffic=C:\my data #2: week=1.csv", ("traffic", r"C:\my data #2: week=1.csv")),
        ("traffic=2004-03-01", ("traffic", "2004-03-01")),
        ("sharing=none", ("sharing", "none")),
    ],
)
def test_values_are_typed_and_text_stays_text(text, pair):
    assert key_value(text) == pair


def test_a_config_file_is_read_as_people_save_it_and_options_win():
    text = (
        "# Réglages\nagent: maddpg\nenv: packet_routing_small\nseed: 5\nn_timesteps: 1e2\n"
        "hyperparams:\n  actor_lr: 5e-4\n  buffer_size: 2_000\n  test_episodes: 2\n"
        "  eval_interval: 1e3\nenv_kwargs:\n"
    )
    Path("job.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert train.main(["--config", "job.yaml", "--seed", "6", "--out", "run"]) == 0
    saved = read_yaml(Path("run/config.yaml"))
    assert saved["seed"] == 6
    expected = {"actor_lr": 0.0005, "buffer_size": 2000, "n_timesteps": 100}
    assert expected.items() <= saved["hyperparams"].items()


BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agnt: maddpg", "Did you mean agent"),
        ("seed: 1\nseed: 2", "line 2"),
        ("hyperparams:\n\tgamma: 1", "line 2"),
        ("- maddpg", "key: value"),
        pytest.param(BOMB, "expands to more than", id="expansion"),
        pytest.param("#" * 1_000_001, "larger than the limit", id="size"),
    ],
)
def test_a_bad_config_file_is_refused(text, message, capsys):
    Path("job.yaml").write_text(text)
    assert train.main(["--config", "job.yaml"]) == 2
    assert message in capsys.readouterr().err


def test_train_labels_a_centralised_agent(capsys):
    assert train.main([*small_arguments("sb3_ppo", num_envs=4, n_steps=8), "--no-baselines"]) == 0
    assert "learned, centralised" in capsys.readouterr().out


def test_evaluate_prints_one_json_object(capsys):
    arguments = "--agent optimal_lp --env packet_routing_small --episodes 5 --json"
    assert evaluate.main(arguments.split()) == 0
    scores = json.loads(capsys.readouterr().out)
    assert scores["episodes"] == 5
    assert scores["mlu_ratio"] == pytest.approx(1, abs=0.01)
    assert {"return", "return_ci95", "mlu_ratio", "mlu_ratio_ci95", "mlu_p95"} <= set(scores)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--agent wcmp --env matrix_game", "cannot play matrix_game"),
        ("--agent wcpm --env packet_routing_small", "Did you mean wcmp"),
        ("--agent qmix --env smac_sim_2c_vs_64zg", "no pretrained qmix"),
        ("--agent random --env matrix_game --splits x.csv", "for packet routing"),
        ("--agent random --env matrix_game --env-kwargs seed=1", "Unknown environment setting"),
    ],
)
def test_evaluate_refuses_bad_input(arguments, message, capsys):
    assert evaluate.main(arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_list_names_agents_and_environments(capsys):
    assert listing.main(["--json"]) == 0
    names = json.loads(capsys.readouterr().out)
    assert {"att_maddpg", "s2rl_qplex", "wcmp"} <= set(names["agents"])
    assert {"packet_routing", "smac_3s5z", "smac_sim_3s5z"} <= set(names["envs"])
    assert listing.main([]) == 0
    assert "att_maddpg" in capsys.readouterr().out


def test_a_lock_file_does_not_make_a_folder_ours(tmp_path):
    for name in (".lock", "metrics.csv"):
        (tmp_path / name).write_text("precious")
    assert train.main([*small_arguments(), "--out", str(tmp_path)]) == 2
    assert (tmp_path / "metrics.csv").read_text() == "precious"


def test_a_plugin_runs_once_and_finds_its_neighbours(tmp_path, capsys):
    (tmp_path / "neighbour_of_plugin.py").write_text("WORD = 'loaded'")
    (tmp_path / "plug.py").write_text("from neighbour_of_plugin import WORD\nprint(WORD)")
    assert listing.main(["--json", *["--plugin", str(tmp_path / "plug.py")] * 2]) == 0
    assert capsys.readouterr().out.count("loaded") == 1


def test_a_routers_name_is_no_formula_in_the_splits():
    links = "source,target,capacity\n=a,b,1\nb,c,1\n=a,c,1\n"
    Path("links.csv").write_text(links)
    arguments = "--agent ecmp --env packet_routing --episodes 1 --splits splits.csv --env-kwargs"
    assert evaluate.main([*arguments.split(), "topology=links.csv", "bidirectional=true"]) == 0
    splits = Path("splits.csv").read_text()
    assert ",'=a," in splits
    assert ",=a" not in splits
