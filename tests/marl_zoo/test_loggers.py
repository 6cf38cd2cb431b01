import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from marl_zoo import Callback, Trainer, UserError
from marl_zoo.loggers import TensorBoardLogger
from tests.tiny import small_trainer


class Crash(Callback):
    def on_validation(self, trainer, row):
        if row["step"] == 600:
            raise ZeroDivisionError


def logged(tag):
    events = EventAccumulator("run/tensorboard", purge_orphaned_data=False).Reload()
    return [(event.step, pytest.approx(event.value)) for event in events.Scalars(tag)]


def test_the_log_matches_the_metrics_once_each_after_a_crash_and_an_extension():
    with small_trainer(out="run") as trainer, pytest.raises(ZeroDivisionError):
        trainer.learn(callbacks=[TensorBoardLogger(), Crash()])
    assert [step for step, _ in logged("validation/return")] == [200, 400, 600]
    for more in (None, 200):
        with Trainer.resume("run") as trainer:
            trainer.learn(more, callbacks=[TensorBoardLogger()])
        rows = trainer.folder.read_metrics()
        assert logged("validation/mlu_ratio") == [(row["step"], row["mlu_ratio"]) for row in rows]
        assert logged("test/return") == [(rows[-1]["step"], trainer.summary["test"]["return"])]
    loss = next(name for name in rows[-1] if name.startswith("train/"))
    assert logged(loss)[-1] == (1000, rows[-1][loss])


def test_a_run_without_a_folder_has_nowhere_to_log():
    with pytest.raises(UserError, match="run folder"):
        small_trainer().learn(callbacks=[TensorBoardLogger()])
