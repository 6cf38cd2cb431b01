import json
import sys

import numpy as np
import pytest
import torch

import marl_zoo
from marl_zoo import Callback, Evaluator, Trainer, UserError
from marl_zoo.envs.settings import read_yaml
from tests.tiny import small_trainer


def weights(trainer):
    return torch.cat([weight.flatten() for weight in trainer.learner.policy.parameters()])


def test_the_seed_alone_decides_the_result():
    torch.manual_seed(1)
    first = small_trainer(seed=3).learn()
    torch.manual_seed(2)
    untouched = torch.get_rng_state()
    assert torch.equal(weights(first), weights(small_trainer(seed=3).learn()))
    assert torch.equal(torch.get_rng_state(), untouched)
    assert not torch.equal(weights(first), weights(small_trainer(seed=4).learn()))


def test_evaluation_never_changes_training():
    often = small_trainer(changes={"eval_interval": 40, "eval_episodes": 5}).learn()
    assert len(often.history.rows) == 20
    assert torch.equal(weights(often), weights(small_trainer().learn()))


def test_training_validation_and_test_episodes_differ():
    firsts = [
        marl_zoo.make_batched("packet_routing_small", 50, split=split).reset().obs.flatten(1)
        for split in ("train", "validation", "test")
    ]
    assert len(torch.cat(firsts).unique(dim=0)) == 150


def test_the_folder_holds_the_policy_that_validated_best(tmp_path):
    class Snapshots(Callback):
        def on_validation(self, trainer, row):
            seen[row["return"]] = weights(trainer).detach().clone()
            # Spoil the policy, so that the last one is not the best.
            if row["step"] == 400:
                for weight in trainer.learner.policy.parameters():
                    weight.data.normal_(generator=torch.Generator().manual_seed(0))

    seen = {}
    trainer = small_trainer(out=tmp_path).learn(callbacks=[Snapshots()], baselines=True)
    saved = marl_zoo.load(tmp_path)
    assert trainer.summary["best_step"] <= 400
    assert torch.equal(torch.cat([w.flatten() for w in saved.parameters()]), seen[max(seen)])
    assert Evaluator("packet_routing_small", episodes=3).score(saved) == trainer.summary["test"]
    assert json.loads((tmp_path / "summary.json").read_text()) == trainer.summary
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")
    config = read_yaml(tmp_path / "config.yaml")
    assert config["hyperparams"]["heads"] == 4
    assert config["versions"]["torch"] == torch.__version__


def test_predict_plays_the_pettingzoo_view_as_evaluation_does():
    policy = small_trainer("qmix", "cooperative_navigation").learn().policy
    env = marl_zoo.make("cooperative_navigation", continuous_actions=False, split="test")
    observation, _ = env.reset(seed=0)
    memory, total = None, 0.0
    while env.agents:
        action, memory = policy.predict(observation, memory)
        observation, rewards, *_ = env.step(action)
        total += np.mean(list(rewards.values()))
    evaluator = Evaluator("cooperative_navigation", {"continuous_actions": False}, episodes=1)
    assert total == pytest.approx(evaluator.score(policy)["return"], rel=1e-5)


def test_default_folders_never_collide():
    folders = [small_trainer(out="auto").learn(8).folder.path.as_posix() for _ in range(2)]
    assert folders == [f"runs/packet_routing_small/att_maddpg-seed0{end}" for end in ("", "-2")]


def test_init_from_starts_at_a_trained_policy(tmp_path):
    trained = small_trainer(out=tmp_path).learn().policy
    follower = small_trainer(seed=1, init_from=tmp_path)
    torch.testing.assert_close(follower.learner.policy.state_dict(), trained.state_dict())
    with pytest.raises(UserError, match="another network"):
        small_trainer(init_from=tmp_path, changes={"actor_layers": [7]})


def test_a_replay_that_cannot_fit_is_refused_with_the_setting_to_change():
    with pytest.raises(UserError, match=r"needs [\d,.]+ GB.*buffer_size"):
        Trainer("maddpg", "packet_routing_small", hyperparams={"buffer_size": 1e12})


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_text("100000000\n")
    monkeypatch.setattr("marl_zoo.envs.devices.CGROUPS", tmp_path)
    with pytest.raises(UserError, match=r"but 0.1 GB are free"):
        Trainer("maddpg", "packet_routing_small", device="cpu", hyperparams={"buffer_size": 1e7})


def test_a_run_too_short_to_update_says_so(caplog):
    small_trainer().learn(8)
    assert "untrained" in caplog.text
