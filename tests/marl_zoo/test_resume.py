import errno
import os
import random
import shlex
import signal
import stat
import subprocess
import sys
import time

import pytest
import torch

from marl_zoo import Callback, Trainer, UserError, load, train
from marl_zoo.run_folder import RunFolder
from marl_zoo.storage import read_tensors
from tests.marl_zoo import doomed
from tests.tiny import BUILT_IN_AGENTS, is_ours, small_arguments, small_trainer


@pytest.fixture(autouse=True)
def skip_drawing(monkeypatch):
    monkeypatch.setattr("marl_zoo.recorder.draw_curves", lambda rows, summary: b"")


def untimed(rows):
    return [{name: cell for name, cell in row.items() if "seconds" not in name} for row in rows]


def assert_same_run(resumed, straight):
    folder = resumed.folder
    torch.testing.assert_close(
        resumed.learner.state_dict(), straight.learner.state_dict(), rtol=0, atol=0, equal_nan=True
    )
    torch.testing.assert_close(
        load(folder.path).state_dict(), straight.policy.state_dict(), rtol=0, atol=0
    )
    on_disk = [{k: v for k, v in row.items() if v is not None} for row in folder.read_metrics()]
    assert untimed(on_disk) == untimed(straight.history.rows)
    assert untimed([folder.read_summary()]) == untimed([straight.summary])
    assert straight.summary["updates"] > 3


RUNS = [(agent, "cooperative_navigation") for agent in BUILT_IN_AGENTS if is_ours(agent)] + [
    ("att_maddpg", "packet_routing_large"),
    ("mappo", "predator_prey"),
    ("qmix", "smac_sim_3m"),
    ("vdn", "two_step_game"),
]


@pytest.mark.parametrize(("agent", "env"), RUNS)
def test_a_run_killed_at_random_moments_ends_bit_identical(agent, env, tmp_path):
    straight = small_trainer(agent, env).learn()
    chance = random.Random(agent + env)
    for step in sorted(chance.sample(range(1, 700), 2)):
        process, progress = doomed.start(agent, env, tmp_path)
        while progress.value < step and process.is_alive():
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.01))
        process.kill()
        process.join()
        assert process.exitcode in (-signal.SIGKILL, 0)
    assert_same_run(doomed.open_run(agent, env, tmp_path).learn(), straight)


def test_a_kill_in_the_middle_of_any_write_loses_nothing(tmp_path):
    run = "att_maddpg", "packet_routing_small"
    straight = small_trainer(*run).learn()
    # The first writes are the policy, the config, and two checkpoints of two files each.
    for write in range(6):
        process, _ = doomed.start(*run, tmp_path / str(write), die_at_write=write)
        process.join()
        assert process.exitcode == -signal.SIGKILL
        assert_same_run(doomed.open_run(*run, tmp_path / str(write)).learn(), straight)


def test_sigterm_saves_and_prints_a_command_that_finishes_the_run(tmp_path):
    out = tmp_path / "my run"
    arguments = [*small_arguments(n_timesteps=6000), "--no-baselines", "--out", str(out)]
    command = [sys.executable, "-m", "marl_zoo.train", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("step"))
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(UserError, match="Another process is training"):
            Trainer.resume(out)
        process.terminate()
        process.send_signal(signal.SIGCONT)
        said = process.stderr.read()
    assert process.returncode == 128 + signal.SIGTERM
    assert "Traceback" not in said
    state, _ = read_tensors(out / "checkpoint" / "state.safetensors")
    assert state["learner/steps"] >= 200
    printed = shlex.split(said.partition("Continue with:")[2])
    assert train.main([*printed[3:], "--no-baselines"]) == 0
    assert RunFolder(out).read_summary()["steps"] == 6000


class At(Callback):
    def __init__(self, step, act):
        self.step, self.act = step, act

    def on_step(self, trainer):
        if trainer.learner.steps == self.step:
            self.act(trainer)


def press_ctrl_c(_trainer):
    signal.raise_signal(signal.SIGINT)


def test_ctrl_c_saves_the_very_step_it_stops_at(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        small_trainer(out=tmp_path).learn(callbacks=[At(332, press_ctrl_c)])
    resumed = Trainer.resume(tmp_path)
    assert resumed.learner.steps == 332
    assert_same_run(resumed.learn(), small_trainer().learn())


def test_extending_a_finished_run_survives_an_interruption(tmp_path):
    small_trainer(out=tmp_path).learn()
    with pytest.raises(KeyboardInterrupt):
        Trainer.resume(tmp_path).learn(400, callbacks=[At(900, press_ctrl_c)])
    assert RunFolder(tmp_path).read_summary() is None
    resumed = Trainer.resume(tmp_path).learn()
    assert resumed.summary["steps"] == 1200
    assert_same_run(resumed, small_trainer().learn().learn(400))


@pytest.mark.parametrize("writes_that_fit", [0, 1])
def test_a_full_disk_leaves_the_last_checkpoint_whole(writes_that_fit, tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        small_trainer(out=tmp_path).learn(callbacks=[At(240, press_ctrl_c)])
    before = sorted(tmp_path.rglob("*.safetensors*"))
    room = iter(range(writes_that_fit))

    def fsync(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode) and next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", fsync)
        with pytest.raises(UserError, match=r"No space left on device.*checkpoint is whole"):
            Trainer.resume(tmp_path).learn(checkpoint_seconds=0)
    assert sorted(tmp_path.rglob("*.safetensors*")) == before
    assert_same_run(Trainer.resume(tmp_path).learn(), small_trainer().learn())


def test_a_nan_stops_the_run_names_the_step_and_keeps_the_last_good_policy(tmp_path):
    def poison(trainer):
        trainer.learner.replay.rows["reward"].fill_(torch.nan)

    trainer = small_trainer(out=tmp_path, changes={"updates_per_step": 0.25})
    with pytest.raises(UserError, match="not finite at step 304"):
        trainer.learn(callbacks=[At(300, poison)], checkpoint_seconds=0)
    assert [row["step"] for row in trainer.folder.read_metrics()] == [200]
    torch.testing.assert_close(load(tmp_path).state_dict(), trainer.policy.state_dict())
    assert all(weight.isfinite().all() for weight in load(tmp_path).parameters())
    assert all(w.isfinite().all() for w in Trainer.resume(tmp_path).learner.policy.parameters())


def test_checkpoints_write_only_new_rows_and_drop_overwritten_ones(tmp_path, monkeypatch):
    monkeypatch.setattr("marl_zoo.trainer.CHECKPOINT_TIME_SHARE", 1e9)
    trainer = small_trainer(out=tmp_path).learn(checkpoint_seconds=0)
    sizes = [len(read_tensors(path)[0]["index"]) for path in tmp_path.glob("checkpoint/replay-*")]
    assert max(sizes) <= 3 * trainer.env.num_envs
    assert len(sizes) <= trainer.learner.replay.capacity


def test_a_damaged_checkpoint_is_named(tmp_path):
    small_trainer(out=tmp_path).learn()
    part = next(tmp_path.glob("checkpoint/replay-*"))
    part.write_bytes(part.read_bytes()[:-9])
    with pytest.raises(UserError, match=f"{part.name} is truncated"):
        Trainer.resume(tmp_path)


@pytest.mark.cuda
@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
@pytest.mark.parametrize(
    ("agent", "env"),
    [
        ("att_maddpg", "packet_routing_small"),
        ("qmix", "smac_sim_3m"),
        ("mappo", "cooperative_navigation"),
    ],
)
def test_a_checkpoint_moves_between_devices(agent, env, first, second, tmp_path):
    before = small_trainer(agent, env, out=tmp_path, device=first).learn()
    moved = Trainer.resume(tmp_path, device=second)
    torch.testing.assert_close(
        moved.learner.state_dict(), before.learner.state_dict(), check_device=False, rtol=0, atol=0
    )
    assert moved.learn(200).summary["steps"] == 1000
