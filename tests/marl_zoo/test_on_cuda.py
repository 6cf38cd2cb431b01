"""What users do with a policy that was trained on a GPU."""

import csv
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from marl_zoo import Evaluator, compare, evaluate, load, make
from marl_zoo.envs.catalog import baselines_for
from marl_zoo.exporting.files import export_policy
from tests.tiny import small_hyperparams, small_trainer

pytestmark = pytest.mark.cuda
PAIRS = [("att_maddpg", "packet_routing_small"), ("s2rl_qmix", "smac_sim_3m")]


@pytest.mark.parametrize("env", ["packet_routing_small", "smac_sim_3m", "predator_prey"])
def test_rules_score_as_on_the_cpu(env):
    cpu, gpu = (Evaluator(env, episodes=8, device=device) for device in ("cpu", "cuda"))
    for rule in set(baselines_for(env)) - {"random"}:
        assert gpu.score(rule)["return"] == pytest.approx(cpu.score(rule)["return"], rel=1e-2)


@pytest.mark.parametrize(("agent", "env"), PAIRS)
def test_scoring_or_exporting_leaves_a_policy_on_its_gpu(agent, env):
    trainer = small_trainer(agent, env, device="cuda").learn(400)
    policy = trainer.learner.policy
    addresses = [weight.data_ptr() for weight in policy.parameters()]
    Evaluator(env, episodes=2, device="cpu").score(policy)
    export_policy(policy, "exported")
    assert list(Path("exported").glob("*.onnx"))
    assert [weight.data_ptr() for weight in policy.parameters()] == addresses


@pytest.mark.parametrize(("agent", "env"), PAIRS)
def test_a_run_is_drawn_and_acts_alike_on_both_devices(agent, env):
    trainer = small_trainer(agent, env, device="cuda", out="run").learn()
    line = "--run run --device cuda --episodes 2 --attention a.png --video a.gif"
    assert evaluate.main(line.split()) == 0
    assert Image.open("a.png").width > 1000
    assert Image.open("a.gif").n_frames > 1
    obs, _ = make(env).reset(seed=0)
    gpu, cpu = (policy.predict(obs)[0] for policy in (trainer.policy, load("run")))
    for name in cpu:
        np.testing.assert_allclose(gpu[name], cpu[name], atol=1e-4)


def test_compare_shares_the_gpu_among_its_jobs():
    settings = [f"{name}={value}" for name, value in small_hyperparams("qmix").items()]
    line = "--agents qmix attack_closest --envs smac_sim_3m --seeds 2 --device cuda --out study"
    assert compare.main([*line.split(), "--hyperparams", *settings]) == 0
    rows = list(csv.DictReader(Path("study/results.csv").read_text().splitlines()))
    assert [row["agent"] for row in rows] == ["qmix", "qmix", "attack_closest"]
    configs = list(Path("study/runs").rglob("config.yaml"))
    assert ["device: cuda" in file.read_text() for file in configs] == [True, True]
