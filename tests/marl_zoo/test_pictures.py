import shutil
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import pytest
import torch
from PIL import Image

from marl_zoo import Evaluator, evaluate
from marl_zoo.attention import attention_figure, play
from marl_zoo.envs.catalog import ENVS
from marl_zoo.pictures import record_video
from tests.tiny import small_trainer

SHORT = {"horizon": 4}


@pytest.mark.parametrize("suffix", ["gif", "mp4"])
def test_a_video_shows_each_step_of_the_first_test_episode(suffix):
    drawn = []
    Evaluator("packet_routing_small", SHORT, episodes=1, seed=3).score(
        "ecmp", lambda env, _: drawn.append(env.render())
    )
    record_video(Path(f"new/a.{suffix}"), "ecmp", "packet_routing_small", SHORT, seed=3)
    frames = imageio.mimread(f"new/a.{suffix}")
    assert len(frames) == len(drawn) == 5
    height, width, _ = frames[0].shape
    for step, frame in enumerate(frames):
        errors = [np.abs(frame[..., :3] - 1.0 * each[:height, :width]).mean() for each in drawn]
        assert np.argmin(errors) == step
        assert errors[step] < 4


@pytest.mark.slow
@pytest.mark.parametrize("env", [name for name in ENVS if ENVS[name].standalone])
def test_every_built_in_environment_can_be_filmed(env):
    record_video(Path("a.gif"), "random", env, {})
    with Image.open("a.gif") as video:
        assert video.n_frames > 1


def test_the_heads_figure_shows_the_trained_critic_and_leaves_the_run_alone():
    trainer = small_trainer(out="run", changes={"heads": 3}).learn(200)
    before = {file: file.stat().st_mtime_ns for file in Path("run").rglob("*")}
    evaluator = Evaluator("packet_routing_small", episodes=1)
    trainer.folder.lock()
    left, right, *_ = attention_figure(trainer.policy, evaluator, "run").axes
    trainer.close()
    algorithm = trainer.learner.algorithm
    first = play(algorithm.policy, evaluator)[0]
    values, weights = algorithm.attention(first.now, first.action)
    assert [line.get_ydata()[0] for line in left.lines] == pytest.approx(values[0, 0].tolist())
    heights = [bars[0].get_height() for bars in right.containers]
    assert heights == pytest.approx(weights[0, 0].tolist(), abs=1e-6)
    assert evaluate.main(["--run", "run", "--attention", "a.png", "--episodes", "2"]) == 0
    assert Image.open("a.png").width > 1000
    del before[Path("run/.lock")]
    assert before == {file: file.stat().st_mtime_ns for file in before}


def test_the_entity_figure_sets_sparse_weights_beside_dense_ones():
    policy = small_trainer("s2rl_vdn", "smac_sim_3m").policy
    with torch.no_grad():
        policy.network.query.weight.mul_(30)
    scene, dense, sparse = attention_figure(policy, Evaluator("smac_sim_3m", episodes=1), None).axes
    assert scene.images[0].get_array().shape[-1] == 3
    shown = {label.get_text() for label in dense.get_yticklabels()}
    [viewer] = set(policy.spec.agents) - shown
    assert f"as {viewer} sees it" in dense.figure.get_supxlabel()
    dense, sparse = (axes.images[0].get_array().filled(0) for axes in (dense, sparse))
    assert np.allclose(dense.sum(1), 1, atol=1e-5)
    assert np.allclose(sparse.sum(1), 1, atol=1e-5)
    assert (sparse == 0).sum() > (dense == 0).sum()


def test_what_cannot_be_drawn_is_explained(capsys):
    small_trainer(out="dropped").learn(8)
    shutil.rmtree("dropped/checkpoint")
    small_trainer("maddpg", out="plain").learn(8)
    for arguments, message in {
        "--run dropped --attention a.png": "--keep-replay",
        "--run plain --attention a.png": "has no attention",
        "--agent ecmp --env packet_routing_small --attention a.png": "has no attention",
        "--run dropped --attention a.bmp": ".png or .pdf",
        "--run plain --video a.avi": ".gif or .mp4",
    }.items():
        assert evaluate.main(arguments.split()) == 2
        assert message in capsys.readouterr().err
