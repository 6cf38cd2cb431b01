"""Run folders saved by earlier releases open, whole. Never regenerate these fixtures."""

import shutil
from pathlib import Path

import pytest

import marl_zoo
from marl_zoo import Evaluator, Trainer
from marl_zoo.run_folder import RunFolder

FIXTURES = sorted(Path(__file__).with_name("formats").glob("*/*"))


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_an_old_run_scores_as_it_did_and_can_be_extended(fixture, tmp_path):
    folder = RunFolder(shutil.copytree(fixture, tmp_path / "run"))
    config, summary, rows = folder.read_config(), folder.read_summary(), folder.read_metrics()
    env, env_kwargs = folder.environment(config, None, {})
    evaluator = Evaluator(env, env_kwargs, episodes=summary["test"]["episodes"])
    score = evaluator.score(marl_zoo.load(folder.path))["return"]
    assert score == pytest.approx(summary["test"]["return"], rel=1e-3)

    trainer = Trainer.resume(folder.path)
    assert trainer.learner.steps == summary["steps"]
    assert trainer.learn(200).summary["updates"] > summary["updates"]
    assert [row["return"] for row in folder.read_metrics()][: len(rows)] == [
        row["return"] for row in rows
    ]
